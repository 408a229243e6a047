import assert from "node:assert/strict";
import { connect, createServer } from "node:net";
import { openPostgres } from "../../../db/postgres/database.ts";
import { binaries } from "../../support/cluster.ts";
import { cluster, freshDatabase, Postgres, postgresTest as test, useOwnCluster } from "../../support/postgres.ts";
import { Service } from "../../support/service.ts";
import { test as worldTest } from "../../support/world.ts";
import { ALL, drive, eventually, LIMITS, openEngine, refused, SHOP, value } from "./engine.ts";

useOwnCluster();

const access = { scopes: ALL, hide: [] };

async function ask(login, sql = "SELECT count(*) FROM u") {
  await using database = await openPostgres({ ...login, limits: LIMITS, access });
  return (await drive(database, access).rows(sql))[0][0];
}

/** Stands between the engine and the test's own cluster. `onSend` may take over what the engine sends. */
async function startProxy() {
  const sockets = new Set();
  const server = createServer((near) => {
    const far = connect(cluster().port, "127.0.0.1");
    for (const socket of [near, far]) sockets.add(socket.on("error", () => {}).setNoDelay());
    near.on("data", (data) => proxy.onSend?.(data, near, far) || far.write(data));
    far.on("data", (data) => near.destroyed || near.write(data)).on("close", () => near.destroy());
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const proxy = {
    via: (url) => `${url.replace(/:\d+\//, `:${server.address().port}/`)}?sslmode=disable`,
    onSend: undefined,
    [Symbol.asyncDispose]() {
      for (const socket of sockets) socket.destroy();
      return new Promise((resolve) => server.close(resolve));
    },
  };
  return proxy;
}

test("a password with odd characters works from the URL or beside it, and is in no message", async () => {
  await using db = await freshDatabase(SHOP, { password: "p@/s%s: wö#r?d" });
  const bare = cluster().urlOf(db.role, "", db.name);
  assert.equal(await ask({ url: db.url, password: "the URL wins" }), 3);
  assert.equal(await ask({ url: bare, password: db.password }), 3);
  for (const login of [{ url: bare }, { url: cluster().urlOf(db.role, "wrong-r?d", db.name) }, { url: `${db.url}x` }]) {
    await assert.rejects(
      ask(login),
      ({ message }) => message.startsWith(`Cannot serve ${bare}`) && !/r(\?|%3F)d/.test(message),
    );
  }
});

test("a connection lost at COMMIT is settled by asking the server what became of the transaction", async () => {
  await using proxy = await startProxy();
  await using e = await openEngine(SHOP, { via: proxy.via });
  const cutAtCommit = (forward) => (data, near, far) => {
    if (!data.includes("COMMIT\0")) return false;
    if (forward) {
      far.write(data, () => far.once("data", () => near.destroy()).removeListener("data", far.listeners("data")[0]));
    } else near.destroy();
    return true;
  };
  const sql = "DELETE FROM o WHERE id = 10";
  const rehearsed = value(await e.rehearse(sql));
  proxy.onSend = cutAtCommit(false);
  refused(await e.apply(sql, rehearsed), "database_unavailable", /Nothing was changed/);
  assert.deepEqual(await e.sql("SELECT count(*) FROM o"), [[3]]);
  proxy.onSend = cutAtCommit(true);
  value(await e.apply(sql, rehearsed));
  assert.deepEqual(await e.sql("SELECT count(*) FROM o"), [[2]]);
});

test("a read is one round trip, its settings and the check of the role included", async () => {
  await using proxy = await startProxy();
  await using e = await openEngine(SHOP, { via: proxy.via });
  let syncs = 0;
  proxy.onSend = (data) => void (syncs += data.toString("latin1").split("S\0\0\0\x04").length - 1);
  assert.deepEqual([await e.rows("SELECT name FROM u WHERE id = 9"), syncs], [[], 1]);
});

test("a dropped idle connection and a restart heal by the next call", async () => {
  await using proxy = await startProxy();
  await using e = await openEngine(SHOP, { via: proxy.via });
  // As a firewall does it: nobody is told until the connection is next used.
  proxy.onSend = (_, near) => (proxy.onSend = undefined, near.destroy());
  assert.equal(value(await e.insert("u", ["id"], [[4]])).inserted, 1);
  await e.sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = '$role'");
  const rehearsed = value(await e.rehearse("DELETE FROM u WHERE id = 4"));
  cluster().stop();
  refused(await e.query("SELECT 1"), "database_unavailable", /cannot be reached/);
  cluster().start();
  value(await e.apply("DELETE FROM u WHERE id = 4", rehearsed));
  assert.deepEqual(await e.rows("SELECT count(*) FROM u"), [[3]]);
});

test("a COMMIT that a crash swallowed is never taken for the later transaction that got its id", async () => {
  await using proxy = await startProxy();
  await using e = await openEngine(SHOP, { via: proxy.via });
  const server = cluster();
  const sql = "UPDATE u SET name = 'Al' WHERE id = 1";
  for (const [writes, code] of [[20, "outcome_unknown"], [0, "database_unavailable"]]) {
    const rehearsed = value(await e.rehearse(sql));
    // With the log's writer stopped, nothing of the transaction reaches the disk.
    const [[writer]] = await e.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'");
    await e.sql("CHECKPOINT");
    Deno.kill(writer, "SIGSTOP");
    proxy.onSend = (data, near) => {
      if (!data.includes("COMMIT\0")) return false;
      proxy.onSend = undefined;
      // The postmaster outlives this, so its start time does not tell of the crash.
      Deno.kill(writer, "SIGKILL");
      const wait = `until "$0/psql" -XAtc "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'" "$1" |
        grep -vqx ${writer}; do :; done`;
      server.run("/bin/sh", "-c", wait, binaries, server.urlOf("admin", "", e.name));
      server.psql(e.name, "UPDATE o SET name = name;".repeat(writes));
      near.destroy();
      return true;
    };
    refused(await e.apply(sql, rehearsed), code);
    await e.reconnect();
    assert.deepEqual(await e.sql("SELECT name FROM u WHERE id = 1"), [["Ada"]]);
  }
});

test("the options of a URL apply to every call, and cannot undo the server's own", async () => {
  await using db = await freshDatabase(`${SHOP} CREATE SCHEMA "App"; CREATE TABLE "App".u AS SELECT 1`);
  const url = (options) => ({ url: `${db.url}?${options}` });
  const switches = (text) => `options=${encodeURIComponent(text)}`;
  for (const options of ["schema=App", 'search_path="App",public', switches('-c search_path="App"')]) {
    assert.equal(await ask(url(options)), 1, options);
  }
  assert.equal(await ask(url("application_name=my%20agent"), "SHOW application_name"), "my agent");
  assert.equal(await ask(url(switches("--TimeZone=Asia/Tokyo")), "SHOW TimeZone"), "Asia/Tokyo");
  assert.equal(await ask(url(switches("-c statement_timeout=0")), "SHOW statement_timeout"), "20s");
  assert.equal(await ask(url(switches("-c transaction_read_only=off")), "SHOW transaction_read_only"), "on");
  await assert.rejects(ask(url(switches("-c wrok_mem=1"))), /wrok_mem/);
  const readOnly = url(switches("-c default_transaction_read_only=on"));
  await using database = await openPostgres({ ...readOnly, limits: LIMITS, access });
  refused(await drive(database, access).insert("u", ["id"], [[4]]), "not_permitted", /read-only/);
  assert.deepEqual(await db.sql("SELECT count(*) FROM u"), [[3]]);
});

worldTest("a service starts while one database is down, serves the other, and checks the first once it is back", {
  engine: Postgres,
}, async (world) => {
  const { db } = world.engine;
  await db.sql("ALTER ROLE $role BYPASSRLS");
  cluster().stop();
  let service, agent;
  try {
    const { code, out } = await world.command("doctor");
    assert.equal(code, 1);
    assert.match(out, /FAIL +database.*ECONNREFUSED/);
    agent = await world.grant(await world.spawn());
    assert.match(world.log, /refused until it answers/);
    await agent.refused("database_unavailable", "list_tables", {}, /cannot be reached/);
    service = await Service.start(world, { sources: { down: { database: db.url }, up: { database: "demo.db" } } });
    assert.equal((await (await service.agent(await service.grant({ source: "up" }))).ok("list_tables")).total, 2);
  } finally {
    cluster().start();
    await db.reconnect();
  }
  await agent.refused("database_unavailable", "run_query", { sql: "SELECT 1" }, /doctor/);
  await db.sql("ALTER ROLE $role NOBYPASSRLS");
  await agent.refused("not_permitted", "run_query", { sql: "SELECT pg_notify('a', 'b')" });
  assert.equal((await world.confirmed(agent, "delete_rows", { table: "o", where: "1" })).deleted, 3);
  const other = await service.agent(await service.grant({ source: "down" }));
  assert.deepEqual(await other.rows("SELECT count(*) FROM o"), [[0]]);
});

function openssl(...args) {
  const { success, stderr } = new Deno.Command("openssl", { args, cwd: cluster().dir }).outputSync();
  assert.ok(success, new TextDecoder().decode(stderr));
}

test("each sslmode encrypts and verifies as psql's does", async () => {
  await using db = await freshDatabase(SHOP);
  const server = cluster();
  const encrypted = (options) =>
    ask({ url: `${db.url}?${options}` }, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()");
  assert.equal(await encrypted("sslmode=prefer"), false);
  await assert.rejects(encrypted("sslmode=require"), /does not support SSL/);

  const certify = (name, ...more) =>
    openssl(
      "req",
      "-x509",
      "-newkey",
      "ec",
      "-pkeyopt",
      "ec_paramgen_curve:P-256",
      "-nodes",
      "-subj",
      `/CN=${name}`,
      "-keyout",
      `${name}.key`,
      "-out",
      `${name}.pem`,
      ...more,
    );
  certify("ca");
  certify("stranger");
  const present = async (name, altName) => {
    certify(
      name,
      "-CA",
      "ca.pem",
      "-CAkey",
      "ca.key",
      "-addext",
      `subjectAltName=${altName}`,
      "-addext",
      "basicConstraints=CA:FALSE",
    );
    for (const [setting, file] of [["ssl_key_file", `${name}.key`], ["ssl_cert_file", `${name}.pem`]]) {
      server.give(`${server.dir}/${file}`);
      await db.sql(`ALTER SYSTEM SET ${setting} = '${server.dir}/${file}'`);
    }
    await db.sql("ALTER SYSTEM SET ssl = on");
    await db.sql("SELECT pg_reload_conf()");
    await eventually(async () => (await db.sql("SHOW ssl_cert_file"))[0][0].endsWith(`${name}.pem`));
  };
  const root = (name) => `sslrootcert=${server.dir}/${name}.pem`;
  await present("right", "IP:127.0.0.1");
  assert.equal(await encrypted("sslmode=disable"), false);
  assert.equal(await encrypted("sslmode=require&channel_binding=require"), true);
  await assert.rejects(encrypted("sslmode=disable&channel_binding=require"), /channel_binding=require/);
  await assert.rejects(encrypted("sslrootcert=system"), /certificate/i);
  for (const options of ["", "sslmode=require", `sslmode=verify-full&${root("ca")}`]) {
    assert.equal(await encrypted(options), true);
  }
  for (
    const options of [
      "sslmode=verify-full",
      `sslmode=verify-ca&${root("stranger")}`,
      `sslmode=require&${root("stranger")}`,
    ]
  ) {
    await assert.rejects(encrypted(options), /certificate/i);
  }
  await present("misnamed", "DNS:elsewhere.test");
  await assert.rejects(encrypted(`sslmode=verify-full&${root("ca")}`), /certificate|altnames/i);
  assert.equal(await encrypted(`sslmode=verify-ca&${root("ca")}`), true);
});
