/** A throwaway PostgreSQL cluster on loopback: at most one for a test file, with a fresh database and role for a test. */
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";

const DEBIAN = "/usr/lib/postgresql";
const NOBODY = 65534;

function findBinaries() {
  const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => Number(b) - Number(a)) : [];
  const folders = [...(Deno.env.get("PATH") ?? "").split(":"), ...versions.map((name) => join(DEBIAN, name, "bin"))];
  return folders.find((folder) => ["initdb", "pg_ctl", "psql"].every((name) => existsSync(join(folder, name))));
}

const binaries = findBinaries();

/** Why the PostgreSQL tests are skipped, if they are. */
export const noPostgres = binaries || Deno.env.get("REQUIRE_POSTGRES")
  ? undefined
  : "PostgreSQL's initdb is not on PATH or under /usr/lib/postgresql";

export function postgresTest(name, fn, skip = noPostgres) {
  Deno.test({ name: skip ? `${name} (skipped: ${skip})` : name, ignore: !!skip, fn });
}

class Cluster {
  // PostgreSQL refuses to run as root.
  #user = Deno.uid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  dir = Deno.makeTempDirSync({ prefix: "demo-database-postgres-" });
  data = join(this.dir, "data");
  password = crypto.randomUUID();
  port;

  constructor() {
    this.give(this.dir);
    const passwordFile = this.write("password", this.password);
    this.run(
      "initdb",
      "-D",
      this.data,
      "-U",
      "admin",
      "--pwfile",
      passwordFile,
      "-A",
      "scram-sha-256",
      "-E",
      "UTF8",
      "--locale=C",
      "--no-sync",
    );
    const settings = [
      "listen_addresses = '127.0.0.1'",
      "unix_socket_directories = ''",
      "fsync = off",
      "autovacuum = off",
      "timezone = 'UTC'",
      "shared_buffers = 64MB",
    ];
    Deno.writeTextFileSync(join(this.data, "postgresql.conf"), `${settings.join("\n")}\n`, { append: true });
    globalThis.addEventListener("unload", () => this.destroy());
    // Another test file can take the port between the look and the start.
    for (let attempt = 1;; attempt++) {
      const listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
      this.port = listener.addr.port;
      listener.close();
      try {
        this.start();
        break;
      } catch (error) {
        if (attempt === 3) throw error;
      }
    }
  }

  give(path) {
    if (this.#user.uid) Deno.chownSync(path, NOBODY, NOBODY);
  }

  /** A file that only the server can read. */
  write(name, text) {
    const path = join(this.dir, name);
    Deno.writeTextFileSync(path, text, { mode: 0o600 });
    this.give(path);
    return path;
  }

  run(program, ...args) {
    const options = {
      args,
      cwd: this.dir,
      clearEnv: true,
      env: { PGPASSWORD: this.password, PGCLIENTENCODING: "UTF8" },
      ...this.#user,
    };
    const { success, stdout, stderr } = new Deno.Command(join(binaries, program), options).outputSync();
    if (!success) throw new Error(`${program} failed: ${new TextDecoder().decode(stderr)}`);
    return new TextDecoder().decode(stdout);
  }

  start() {
    this.run("pg_ctl", "start", "-w", "-D", this.data, "-l", join(this.dir, "log"), "-o", `-p ${this.port}`);
  }

  stop(mode = "fast") {
    this.run("pg_ctl", "stop", "-w", "-D", this.data, "-m", mode);
  }

  destroy() {
    if (existsSync(join(this.data, "postmaster.pid"))) this.stop("immediate");
    if (existsSync(this.dir)) Deno.removeSync(this.dir, { recursive: true });
  }

  urlOf(user, password, database) {
    return `postgres://${user}${password ? `:${encodeURIComponent(password)}` : ""}@127.0.0.1:${this.port}/${database}`;
  }

  /** Runs a script as the administrator, as a person would. */
  psql(database, script) {
    const file = this.write("script.sql", script);
    return this.run("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-f", file, this.urlOf("admin", "", database));
  }

  /** A session of the administrator. Values come as text, but for booleans and small numbers. */
  async connect(database) {
    const parsers = { 16: (text) => text === "t", 20: Number, 21: Number, 23: Number, 700: Number, 701: Number };
    const types = { getTypeParser: (type) => parsers[type] ?? String };
    const client = new pg.Client({ connectionString: this.urlOf("admin", this.password, database), types });
    client.on("error", () => {});
    await client.connect();
    return {
      /** The rows of the last statement, as arrays. */
      sql: async (text, ...values) => [await client.query({ text, values, rowMode: "array" })].flat().at(-1).rows,
      [Symbol.asyncDispose]: () => client.end(),
    };
  }
}

let started;
let databases = 0;

export function cluster() {
  if (!binaries) throw new Error("REQUIRE_POSTGRES is set, but PostgreSQL's initdb was not found.");
  return started ??= new Cluster();
}

/**
 * The role owns what `schema` makes, unless `owner` is false: then the administrator does, and the role has only what
 * the schema grants to `$role`.
 */
export async function freshDatabase(schema = "", { owner = true, password = crypto.randomUUID() } = {}) {
  const server = cluster();
  const [name, role] = [`shop${++databases}`, `gate${databases}`];
  {
    await using admin = await server.connect("postgres");
    await admin.sql(`CREATE ROLE ${role} LOGIN PASSWORD ${pg.escapeLiteral(password)}`);
    await admin.sql(`CREATE DATABASE ${name} ${owner ? `OWNER ${role}` : ""}`);
  }
  let admin = await server.connect(name);
  const sql = (text, ...values) => admin.sql(text.replaceAll("$role", role), ...values);
  const asRole = (text) => sql(`SET LOCAL ROLE $role; ${text}`);
  try {
    await (owner ? asRole(schema) : sql(schema));
  } catch (error) {
    await admin[Symbol.asyncDispose]();
    throw error;
  }
  return {
    name,
    role,
    password,
    url: server.urlOf(role, password, name),
    sql,
    asRole,
    connect: () => server.connect(name),
    /** After a restart. */
    reconnect: async () => void (await admin[Symbol.asyncDispose](), admin = await server.connect(name)),
    /** Every row of every table, with its columns by name, in an order that does not depend on where rows are stored. */
    async dump() {
      const tables = await sql(
        `SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND oid >= 16384 ORDER BY 1`,
      );
      const dump = {};
      for (const [table] of tables) {
        dump[table] = (await sql(`SELECT to_jsonb(whole)::text FROM ONLY ${table} AS whole ORDER BY 1`)).flat();
      }
      return dump;
    },
    /** The lines of pg_dump's schema, sorted, since an undo may put a column back in another place. */
    schema: () =>
      server.run("pg_dump", "--schema-only", server.urlOf("admin", "", name)).split("\n")
        .filter((line) => line && !/^(--|\\)/.test(line)).map((line) => line.replace(/,$/, "")).sort(),
    [Symbol.asyncDispose]: () => admin[Symbol.asyncDispose](),
  };
}

const DEFINITIONS = `
  SELECT concat_ws(' ', table_name, column_name, udt_name, column_default, is_nullable, identity_generation,
      generation_expression) FROM information_schema.columns WHERE table_schema = 'public'
  UNION ALL SELECT concat_ws(' ', conrelid::regclass, conname, pg_get_constraintdef(oid)) FROM pg_constraint WHERE oid >= 16384
  UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'
  UNION ALL SELECT viewname || definition FROM pg_views WHERE schemaname = 'public'
  UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal`;

/** The engine of a world. Its role owns the tables, unless the settings hide something: then it has only its grants. */
export class Postgres {
  static engine = "PostgreSQL";
  static skip = noPostgres;
  static SHOP = `
    CREATE TABLE u(id integer PRIMARY KEY GENERATED BY DEFAULT AS IDENTITY (START 4), name text, email text);
    INSERT INTO u VALUES (1,'Ada','a@x.test'),(2,'Bo',NULL),(3,'Cy',NULL);
    CREATE TABLE o(id integer PRIMARY KEY GENERATED BY DEFAULT AS IDENTITY (START 13),
      uid integer REFERENCES u(id) ON DELETE CASCADE, name text);
    INSERT INTO o VALUES (10,1,'kettle'),(11,1,'lamp'),(12,2,'mug');
    CREATE TABLE secret(token text); INSERT INTO secret VALUES ('s1');`;

  static async create(world, { base = Postgres.SHOP, sql = "", settings: { hide = [], only } = {} }) {
    const owner = hide.length === 0 && !only;
    const engine = new Postgres();
    engine.db = world.use(await freshDatabase(base + sql, { owner }));
    engine.exec = owner ? engine.db.asRole : engine.db.sql;
    engine.database = engine.db.url;
    engine.settings = { database: engine.database };
    if (!owner) await grantAsPrinted(engine.db, { scopes: ["db:read", "db:write", "db:delete"], hide, only });
    return engine;
  }

  async column(sql) {
    return (await this.db.sql(sql)).map(([first]) => first);
  }

  async dump() {
    return { schema: (await this.column(DEFINITIONS)).sort(), rows: await this.db.dump() };
  }
}

/** Does what an owner would: starts as the administrator, is refused, and runs the GRANTs of that message. */
async function grantAsPrinted(db, access) {
  const { openPostgres } = await import("../../db/postgres/database.ts");
  const url = cluster().urlOf("admin", cluster().password, db.name);
  const { message } = await openPostgres({ url, limits: { seconds: 20 }, access }).catch((error) => error);
  await db.sql((message.match(/^GRANT .*/gm) ?? []).join("\n").replaceAll("demo_database_mcp", db.role));
}
