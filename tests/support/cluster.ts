/** A throwaway PostgreSQL cluster on loopback, and the poolers in front of it. Test files share them. */
import { existsSync, readdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";

const DEBIAN = "/usr/lib/postgresql";
const NOBODY = 65534;
const PATH = (Deno.env.get("PATH") ?? "").split(":");
// Neither PostgreSQL nor PgBouncer runs as root.
const USER = Deno.uid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};

function findBinaries() {
  const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => Number(b) - Number(a)) : [];
  const folders = [...PATH, ...versions.map((name) => join(DEBIAN, name, "bin"))];
  return folders.find((folder) => ["initdb", "pg_ctl", "psql"].every((name) => existsSync(join(folder, name))));
}

export const binaries = findBinaries();
export const pgbouncer = [...PATH, "/usr/sbin"].map((folder) => join(folder, "pgbouncer")).find(existsSync);

/** No test file knows that it is the last, so a shell waits for the whole run to end, however it ends. */
const CLEAN_UP = `(while kill -0 "$1" && [ -d "$2" ]; do sleep 0.2; done
  for file in "$2"/*.pid; do kill "$(cat "$file")"; done
  kill -QUIT "$(head -1 "$2/data/postmaster.pid")" && sleep 1; rm -rf "$2") >/dev/null 2>&1 &`;

/** Another test file can take the port between the look and the start. */
function onFreePort(start) {
  for (let attempt = 1;; attempt++) {
    const listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
    listener.close();
    try {
      start(listener.addr.port);
      return listener.addr.port;
    } catch (error) {
      if (attempt === 3) throw error;
    }
  }
}

export class Cluster {
  /** Test files are threads of one process. The first to ask starts the cluster, and the others find it. */
  static shared() {
    return new Cluster(join(tmpdir(), `demo-database-postgres-${Deno.pid}`), []);
  }

  static own(settings) {
    const server = new Cluster(Deno.makeTempDirSync({ prefix: "demo-database-postgres-" }), settings);
    globalThis.addEventListener(
      "unload",
      () => existsSync(`${server.data}/postmaster.pid`) && server.stop("immediate"),
    );
    return server;
  }

  constructor(dir, settings) {
    Deno.mkdirSync(dir, { recursive: true, mode: 0o700 });
    Object.assign(this, { dir, data: join(dir, "data") });
    Object.assign(this, this.#once("cluster", () => this.#create(settings)));
  }

  /** Returns what `make` returned in whichever test file got here first. */
  #once(name, make) {
    const path = join(this.dir, `${name}.json`);
    using lock = Deno.openSync(path, { create: true, write: true });
    lock.lockSync(true);
    if (lock.statSync().size === 0) Deno.writeTextFileSync(path, JSON.stringify(make()));
    return JSON.parse(Deno.readTextFileSync(path));
  }

  #create(more) {
    new Deno.Command("sh", { args: ["-c", CLEAN_UP, "sh", `${Deno.pid}`, this.dir] }).outputSync();
    this.give(this.dir);
    this.password = crypto.randomUUID();
    const login = ["-U", "admin", "--pwfile", this.write("password", this.password), "-A", "scram-sha-256"];
    this.run("initdb", "-D", this.data, ...login, "-E", "UTF8", "--locale=C", "--no-sync");
    const settings = [
      "listen_addresses = '127.0.0.1'",
      `unix_socket_directories = '${this.dir}'`,
      "fsync = off",
      "autovacuum = off",
      "timezone = 'UTC'",
      "shared_buffers = 128MB",
      "max_connections = 500",
      ...more,
    ];
    Deno.writeTextFileSync(join(this.data, "postgresql.conf"), `${settings.join("\n")}\n`, { append: true });
    return { password: this.password, port: onFreePort((port) => (this.port = port, this.start())) };
  }

  /** The port of a PgBouncer in transaction mode, on which each transaction gets another server connection if it can. */
  pooler(name, more = []) {
    if (!pgbouncer) throw new Error("REQUIRE_POSTGRES is set, but pgbouncer was not found.");
    const start = (port) => {
      const settings = [
        "[databases]",
        `* = host=127.0.0.1 port=${this.port} auth_user=admin`,
        "[pgbouncer]",
        "listen_addr = 127.0.0.1",
        `listen_port = ${port}`,
        "unix_socket_dir =",
        "auth_type = scram-sha-256",
        `auth_file = ${this.write(`${name}.users`, `"admin" "${this.password}"\n`)}`,
        `pidfile = ${this.dir}/${name}.pid`,
        `logfile = ${this.dir}/${name}.log`,
        "pool_mode = transaction",
        "server_round_robin = 1",
        "max_client_conn = 500",
        ...more,
      ];
      this.run(pgbouncer, "-d", this.write(`${name}.ini`, settings.join("\n")));
      // It listens only after it has gone to the background.
      const wait = `for _ in $(seq 200); do [ -s "$0" ] && exit; sleep 0.05; done; exit 1`;
      this.run("/bin/sh", "-c", wait, `${this.dir}/${name}.pid`);
    };
    return this.#once(name, () => onFreePort(start));
  }

  give(path) {
    if (USER.uid) Deno.chownSync(path, NOBODY, NOBODY);
  }

  /** A file that only the server can read. */
  write(name, text) {
    const path = join(this.dir, name);
    Deno.writeTextFileSync(path, text, { mode: 0o600 });
    this.give(path);
    return path;
  }

  run(program, ...args) {
    const env = { PGPASSWORD: this.password, PGCLIENTENCODING: "UTF8" };
    const path = program.startsWith("/") ? program : join(binaries, program);
    const { success, stdout, stderr } = new Deno.Command(path, { args, cwd: this.dir, clearEnv: true, env, ...USER })
      .outputSync();
    if (!success) throw new Error(`${program} failed: ${new TextDecoder().decode(stderr)}`);
    return new TextDecoder().decode(stdout);
  }

  start() {
    this.run("pg_ctl", "start", "-w", "-D", this.data, "-l", join(this.dir, "log"), "-o", `-p ${this.port}`);
  }

  stop(mode = "fast") {
    this.run("pg_ctl", "stop", "-w", "-D", this.data, "-m", mode);
  }

  urlOf(user, password, database, port = this.port) {
    return `postgres://${user}${password ? `:${encodeURIComponent(password)}` : ""}@127.0.0.1:${port}/${database}`;
  }

  /** Runs a script as a person would, by default as the administrator. */
  psql(database, script, url = this.urlOf("admin", "", database)) {
    return this.run("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-f", this.write(`${database}.sql`, script), url);
  }

  /** A session, by default of the administrator. Values come as text, but for booleans and small numbers. */
  async connect(database, url = this.urlOf("admin", this.password, database)) {
    const parsers = { 16: (text) => text === "t", 20: Number, 21: Number, 23: Number, 700: Number, 701: Number };
    const types = { getTypeParser: (type) => parsers[type] ?? String };
    const client = new pg.Client({ connectionString: url, types });
    client.on("error", () => {});
    await client.connect();
    return {
      /** The rows of the last statement, as arrays. */
      sql: async (text, ...values) => [await client.query({ text, values, rowMode: "array" })].flat().at(-1).rows,
      [Symbol.asyncDispose]: () => client.end(),
    };
  }
}
