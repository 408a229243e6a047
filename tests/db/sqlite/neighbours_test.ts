// The server lives beside the owner's application, and beside its own slow calls.
import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";
import { ENDLESS, test } from "../../support/world.ts";

for (const mode of ["wal", "delete"]) {
  test(`journal mode ${mode} is left as found, and no lock outlasts a call`, {
    sql: `PRAGMA journal_mode = ${mode}`,
    settings: { limits: { max_rows: 1 } },
  }, async (world) => {
    const agent = await world.agent();
    using app = world.open();
    app.exec("PRAGMA busy_timeout = 0");
    const assertFree = () => {
      app.exec("BEGIN EXCLUSIVE; UPDATE secret SET token = random(); COMMIT");
      assert.equal(app.prepare("PRAGMA wal_checkpoint(TRUNCATE)").get().busy, 0);
    };
    assert.ok((await agent.ok("run_query", { sql: "SELECT * FROM u" })).truncated);
    assertFree();
    await agent.refused("sql_error", "insert_row", { table: "u", data: { id: 1 } });
    assertFree();
    const asked = await agent.ask("delete_rows", { table: "u", where: "id = 1" });
    assertFree();
    await world.approve(asked);
    assert.ok((await asked.retry()).value);
    assertFree();
    assert.deepEqual(world.column("PRAGMA journal_mode"), [mode]);
  });
}

test("a short lock is waited out", async (world) => {
  const agent = await world.agent();
  using app = world.open();
  app.exec("BEGIN EXCLUSIVE; DELETE FROM o");
  const [rows] = await Promise.all([agent.rows("SELECT count(*) FROM o"), sleep(300).then(() => app.exec("COMMIT"))]);
  assert.deepEqual(rows, [[0]]);
});

test("a long lock is a refusal, even at start-up", { settings: { limits: { query_seconds: 1 } } }, async (world) => {
  using app = world.open();
  app.exec("BEGIN EXCLUSIVE");
  const agent = await world.agent();
  await agent.refused("busy", "insert_row", { table: "u", data: {} });
  app.exec("COMMIT");
  assert.deepEqual(await agent.rows("SELECT count(*) FROM u"), [[3]]);
});

test("a schema change is noticed", async (world) => {
  const agent = await world.agent();
  await agent.ok("describe_table", { table: "u" });
  world.exec("ALTER TABLE u ADD age; DROP TABLE secret; CREATE TABLE new(x)");
  await agent.ok("insert_row", { table: "u", data: { age: 3 } });
  assert.deepEqual((await agent.ok("list_tables")).tables.map(({ name }) => name), ["new", "o", "u"]);
});

test("a read-only file serves reads, and says why it takes no writes", async (world) => {
  // The mode does not stop root, so the header also says that only a later SQLite may write the file.
  Deno.writeFileSync(world.database, Deno.readFileSync(world.database).with(18, 3));
  Deno.chmodSync(world.database, 0o444);
  const agent = await world.agent();
  assert.deepEqual(await agent.rows("SELECT count(*) FROM u"), [[3]]);
  await world.unchanged(async () => {
    await agent.refused("not_permitted", "insert_row", { table: "u", data: {} }, /read-only/);
    await agent.refused("not_permitted", "delete_rows", { table: "u", where: "1" }, /read-only/);
  });
});

test("a slow query holds up neither pings nor other reads", {
  settings: { limits: { query_seconds: 600 } },
}, async (world) => {
  const agent = await world.agent();
  const stop = new AbortController();
  const slow = agent.call("run_query", { sql: ENDLESS }, { signal: stop.signal });
  await agent.client.ping();
  assert.deepEqual(await agent.rows("SELECT 1"), [[1]]);
  stop.abort();
  await assert.rejects(slow);
});

test("a flood is served up to the stated bound, and the rest is told to wait", async (world) => {
  const agent = await world.agent();
  const replies = await Promise.all(
    Array.from({ length: 300 }, (_, i) => agent.call("run_query", { sql: "SELECT ?", params: [i] })),
  );
  assert.deepEqual(
    replies.map(({ value, code }) => value?.rows[0][0] ?? code),
    replies.map((_, i) => i < 256 ? i : "busy"),
  );
});

test("writes that arrive together all land", async (world) => {
  const agent = await world.agent();
  await Promise.all(Array.from({ length: 40 }, () => agent.ok("insert_row", { table: "u", data: {} })));
  assert.deepEqual(world.column("SELECT count(*) FROM u"), [43]);
});

test("a WAL file that is replaced between calls is read afresh, and what is hidden follows its schema", {
  base:
    "PRAGMA journal_mode = wal; CREATE TABLE t(a, pin); INSERT INTO t VALUES (1, 2); CREATE VIEW v AS SELECT a FROM t;",
  settings: { hide: ["t.pin"] },
}, async (world) => {
  const agent = await world.agent();
  const names = async () => (await agent.ok("list_tables")).tables.map(({ name }) => name);
  assert.deepEqual([await names(), await agent.rows("SELECT * FROM v")], [["t", "v"], [[1]]]);
  world.exec("UPDATE t SET a = 9");
  {
    // As many schema changes as the first file has had, so the two have the same schema_version.
    using other = new DatabaseSync(`${world.database}.new`);
    other.exec(`PRAGMA journal_mode = wal; CREATE TABLE t(a, pin); INSERT INTO t VALUES (3, 4);
      CREATE VIEW v AS SELECT pin FROM t`);
  }
  Deno.renameSync(`${world.database}.new`, world.database);
  assert.deepEqual([await names(), await agent.rows("SELECT a FROM t")], [["t"], [[3]]]);
  await agent.refused("not_permitted", "run_query", { sql: "SELECT * FROM v" });
});
