import assert from "node:assert/strict";
import { connect, createServer } from "node:net";
import { openPostgres } from "../../../db/postgres/database.ts";
import { filesOfUrl, hostOfUrl, nameOfUrl } from "../../../db/postgres/url.ts";
import { cluster, freshDatabase, postgresTest as test } from "../../support/postgres.ts";
import { ALL, drive, eventually, LIMITS, openEngine, refused, SHOP, value } from "./engine.ts";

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

Deno.test("a URL gives its name, host and files, and a bad one is refused without its password", () => {
  const url = "postgresql://gate:p%40ss@[::1]/my%20shop?sslmode=verify-full&sslrootcert=/a/ca.pem";
  assert.deepEqual([nameOfUrl(url), hostOfUrl(url), filesOfUrl(url)], [
    "postgres://gate@[::1]:5432/my%20shop",
    "[::1]:5432",
    ["/a/ca.pem"],
  ]);
  for (
    const rest of [
      "gate:12/hunter2@h/db",
      "gate:hunter2#@h/db",
      "gate:1?hunter2@h/db",
      "gate:hunter2%@h/db",
      "gate:hunter2@/db",
      "gate:hunter2@a,b/db",
      "gate@h/db?hunter2",
    ]
  ) {
    assert.throws(
      () => nameOfUrl(`postgres://${rest}`),
      ({ message }) => /PostgreSQL URL/.test(message) && !message.includes("hunter2"),
    );
  }
});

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
