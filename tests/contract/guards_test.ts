import assert from "node:assert/strict";
import { ALL, contract, WITH_SCHEMA } from "../support/world.ts";
import { batch, on, trigger } from "./dialect.ts";

contract("db:read cannot change anything", async (world) => {
  const agent = await world.agent(["db:read"]);
  await world.unchanged(async () => {
    for (
      const sql of [
        "DELETE FROM o",
        "UPDATE u SET name = 'x' RETURNING id",
        "WITH x AS (SELECT 1) INSERT INTO secret VALUES ('t')",
        "/* SELECT */ DROP TABLE o",
        "CREATE TEMP TABLE t AS SELECT 1",
        "COMMIT",
        "VACUUM",
      ]
    ) await agent.refused("not_permitted", "run_query", { sql });
    assert.ok((await agent.call("run_query", { sql: "SELECT 1; DELETE FROM o" })).code);
    await agent.refused("insufficient_scope", "insert_row", { table: "u", data: { name: "Di" } });
    await agent.refused("insufficient_scope", "delete_rows", { table: "o", where: "1" });
  });
});

contract("db:write cannot remove or replace anything, and learns nothing from an error", (engine) => ({
  sql: `CREATE TABLE inbox (x integer); ${trigger(engine, "sweep", "INSERT ON inbox", "DELETE FROM o")}`,
}), async (world) => {
  const agent = await world.agent(["db:write"]);
  await world.unchanged(async () => {
    await agent.refused("not_permitted", "insert_row", { table: "inbox", data: { x: 1 } }, /apply_changes/);
    await agent.refused(
      "sql_error",
      "insert_row",
      { table: "u", data: { id: 1 } },
      /UNIQUE constraint failed; the details/,
    );
    assert.doesNotMatch(
      (await agent.refused("invalid_arguments", "insert_row", { table: "secre", data: {} })).text,
      /secret/,
    );
    await agent.refused("insufficient_scope", "run_query", { sql: "SELECT 1" });
  });
});

contract("a predicate stays one expression, and without db:read reads no other table", async (world) => {
  const agent = await world.agent(["db:delete"]);
  await world.unchanged(async () => {
    for (const where of ["id = 0) OR (1 = 1", "id = 10; DELETE FROM u", "id = 10 -- and more"]) {
      await agent.refused("invalid_arguments", "delete_rows", { table: "o", where });
    }
    await agent.refused("not_permitted", "delete_rows", { table: "o", where: "(SELECT token FROM secret) = 's1'" });
  });
  assert.equal((await world.confirmed(agent, "delete_rows", { table: "o", where: "1" })).deleted, 3);
});

contract("a change holds no transaction control, and changes the schema only with db:schema", async (world) => {
  const agent = await world.agent(ALL);
  await world.unchanged(async () => {
    for (const sql of ["COMMIT", "SAVEPOINT a", "VACUUM", "SELECT 1", "SET x = 1"]) {
      await agent.refused("not_permitted", "apply_changes", batch("DELETE FROM o", sql), /Statement 2 of 2/);
    }
    await agent.refused("insufficient_scope", "apply_changes", batch("DROP TABLE secret"), /db:schema/);
    await world.grant(agent, WITH_SCHEMA);
    await agent.refused("not_permitted", "apply_changes", batch("CREATE TEMP TABLE t (x integer)"));
  });
});

contract("what is hidden cannot be seen, read, tested, written or copied", {
  sql: "CREATE VIEW mails AS SELECT email FROM u;",
  settings: { hide: ["u.email", "secret"] },
}, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  assert.deepEqual((await agent.ok("list_tables")).tables.map(({ name }) => name), ["o", "u"]);
  assert.doesNotMatch((await agent.call("describe_table", { table: "u" })).text, /email/);
  assert.deepEqual(await agent.rows("SELECT name FROM u WHERE id = 1"), [["Ada"]]);
  const catalog = on(world.engine, { sqlite: "sqlite_schema", postgres: "pg_attribute" });
  await world.unchanged(async () => {
    for (
      const from of [
        "email FROM u",
        "* FROM u",
        "id FROM u ORDER BY email",
        "* FROM mails",
        "count(*) FROM secret",
        `* FROM ${catalog}`,
      ]
    ) {
      await agent.refused("not_permitted", "run_query", { sql: `SELECT ${from}` });
    }
    await agent.refused("invalid_arguments", "describe_table", { table: "secret" }, /There is no table/);
    await agent.refused("invalid_arguments", "insert_row", { table: "u", data: { email: "x" } }, /has no column/);
    await agent.refused("not_permitted", "delete_rows", { table: "u", where: "email LIKE 'a%'" });
    for (
      const sql of [
        "UPDATE u SET name = email",
        "UPDATE u SET email = NULL",
        "INSERT INTO o (name) SELECT token FROM secret",
        "CREATE TABLE copy AS SELECT * FROM secret",
        "ALTER TABLE u RENAME COLUMN email TO open",
        "DROP TABLE secret",
      ]
    ) await agent.refused("not_permitted", "apply_changes", batch(sql));
  });
  await world.unchanged(async () => {
    const asked = await agent.ask("update_rows", { table: "u", set: { name: "Al" }, where: "id = 1" });
    await world.approve(asked);
    await world.confirmed(agent, "undo", { undo_id: (await asked.retry()).value.undo_id });
  });
  // SQLite's copy holds the hidden column. PostgreSQL's role cannot read it, so the human is told that there is none.
  const { undo_id, summary } = await world.confirmed(agent, "delete_rows", { table: "u", where: "id = 1" });
  assert.equal(undo_id !== null && /Copy kept/.test(summary), on(world.engine, { sqlite: true, postgres: false }));
});

contract("with `only`, no other table exists, a named view works, and no cascade leaves the list", {
  sql: "CREATE VIEW items AS SELECT name FROM o;",
  settings: { only: ["u", "items"] },
}, async (world) => {
  const agent = await world.agent();
  assert.deepEqual((await agent.ok("list_tables")).tables.map(({ name }) => name), ["items", "u"]);
  assert.equal((await agent.ok("describe_table", { table: "u" })).referenced_by, undefined);
  assert.deepEqual(await agent.rows("SELECT count(*) FROM items"), [[3]]);
  const [there, absent] = await Promise.all(
    ["secret", "nothing_here"].map((name) =>
      agent.refused("not_permitted", "run_query", { sql: `SELECT * FROM ${name}` })
    ),
  );
  assert.equal(there.text, absent.text);
  await world.unchanged(() => agent.refused("not_permitted", "delete_rows", { table: "u", where: "id = 1" }));
});

contract("renaming what is hidden closes the database instead of exposing it", {
  settings: { hide: ["u.email"] },
}, async (world) => {
  const agent = await world.agent();
  await world.exec("ALTER TABLE u RENAME COLUMN email TO mail");
  await agent.refused("database_unavailable", "run_query", { sql: "SELECT mail FROM u" }, /doctor/);
});

contract("a revoked grant runs nothing, and no stored value enters the records or the log", async (world) => {
  const agent = await world.agent();
  await agent.rows("SELECT * FROM u");
  await agent.refused("sql_error", "insert_row", { table: "u", data: { id: 1 } });
  const { undo_id } = await world.confirmed(agent, "delete_rows", { table: "u", where: "id = 1" });
  await world.exec("INSERT INTO u VALUES (1, 'Zed', NULL)");
  await agent.refused("undo_conflict", "undo", { undo_id });
  const asked = await agent.ask("delete_rows", { table: "o", where: "1" });
  await world.approve(asked);
  await world.output("revoke", world.records().find(({ event }) => event === "grant").connection);
  await world.unchanged(async () => assert.equal((await asked.retry()).code, "not_authorized"));
  await agent.refused("not_authorized", "list_tables");
  assert.ok(world.records().some(({ event }) => event === "intent"));
  assert.doesNotMatch(JSON.stringify(world.records()) + world.log, /a@x\.test|kettle|Zed/);
});
