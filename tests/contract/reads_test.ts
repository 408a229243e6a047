import assert from "node:assert/strict";
import { contract, ENDLESS } from "../support/world.ts";
import { on } from "./dialect.ts";

contract("tables and views are listed and described", {
  sql: "CREATE VIEW v AS SELECT name FROM u; CREATE INDEX by_name ON o (name);",
}, async (world) => {
  const agent = await world.agent(["db:read"]);
  const listed = (await agent.ok("list_tables")).tables.map(({ name, kind, rows }) => [name, kind, rows]);
  assert.deepEqual(listed, [["o", "table", 3], ["secret", "table", 1], ["u", "table", 3], ["v", "view", null]]);
  const { columns, primary_key, foreign_keys, indexes } = await agent.ok("describe_table", { table: "O" });
  assert.deepEqual([columns.map(({ name }) => name), primary_key], [["id", "uid", "name"], ["id"]]);
  assert.deepEqual(foreign_keys, [{ columns: ["uid"], table: "u", to: ["id"], on_delete: "CASCADE" }]);
  assert.deepEqual(indexes, [{ name: "by_name", columns: ["name"] }]);
  assert.equal((await agent.ok("describe_table", { table: "u" })).referenced_by[0].table, "o");
  assert.match((await agent.ok("describe_table", { table: "v" })).sql, /FROM u/);
  await world.exec("ALTER TABLE u ADD vip integer");
  assert.deepEqual((await agent.ok("run_query", { sql: "SELECT * FROM u LIMIT 0" })).columns, [
    "id",
    "name",
    "email",
    "vip",
  ]);
});

contract("params fill the placeholders, and a wrong name gets the nearest right one", async (world) => {
  const agent = await world.agent(["db:read"]);
  for (const [a, b] of [["?", "?"], ["?1", "?2"], [":a", ":b"], ["$1", "$2"]]) {
    const sql = `SELECT id, '?' FROM u WHERE id = ${a} OR name = ${b} ORDER BY id;`;
    assert.deepEqual(await agent.rows(sql, [3, "Ada' --"]), [[3, "?"]]);
    await agent.refused("invalid_arguments", "run_query", { sql, params: [3] });
  }
  // PostgreSQL gives a placeholder the type that the SQL needs, and text where it needs none.
  assert.deepEqual(await agent.rows("SELECT ?", [5]), [[on(world.engine, { sqlite: 5, postgres: "5" })]]);
  await agent.refused("sql_error", "run_query", { sql: "SELECT * FROM secrets" }, /Did you mean "secret"/);
  await agent.refused("sql_error", "run_query", { sql: "SELECT emial FROM u" }, /Did you mean "email"/);
  await agent.refused("invalid_arguments", "describe_table", { table: "secrte" }, /Did you mean "secret"/);
});

contract("pages stay within both limits and hold every row once, and a huge cell is cut and marked", {
  settings: { limits: { max_rows: 40, max_bytes: 4000 } },
  sql: "CREATE TABLE t (id integer PRIMARY KEY, body text);",
}, async (world) => {
  const agent = await world.agent();
  const rows = Array.from({ length: 150 }, (_, id) => [id, "é".repeat(id < 90 ? 1 : id)]);
  await agent.ok("insert_rows", { table: "t", columns: ["id", "body"], rows: [...rows, [999, "x".repeat(100_000)]] });
  const seen = [];
  for (let offset = 0; offset !== undefined;) {
    const { value, text } = await agent.call("run_query", { sql: "SELECT * FROM t ORDER BY id", offset });
    assert.ok(value.rows.length <= 40 && new TextEncoder().encode(text).length <= 4000);
    seen.push(...value.rows);
    offset = value.next_offset;
  }
  const [, { cut, bytes }] = seen.pop();
  assert.deepEqual([seen, cut, bytes], [rows, true, 100_000]);
  const short = await agent.ok("run_query", { sql: "SELECT name FROM o ORDER BY id", limit: 1, cell_bytes: 3 });
  assert.deepEqual([short.rows, short.next_offset], [[[{ text: "ket", bytes: 6, cut: true }]], 1]);
});

contract("values that look alike stay apart, from insert through read to delete and undo", (engine) => ({
  sql: `CREATE TABLE t (id bigint PRIMARY KEY, s text, r double precision, b ${
    on(engine, { sqlite: "blob", postgres: "bytea" })
  }, yes boolean);`,
}), async (world) => {
  const agent = await world.agent();
  const rows = [
    [{ integer: "9007199254740992" }, "", 0.1 + 0.2, { blob: "", bytes: 0 }, true],
    [{ integer: "9007199254740993" }, "null", { real: "Infinity" }, { blob: "AP8=", bytes: 2 }, false],
    [{ integer: "9007199254740994" }, null, null, null, null],
    [{ integer: "9223372036854775807" }, "a\\n\n'\"👨‍👩‍👧", { real: "1e+300" }, null, null],
  ];
  const { keys } = await agent.ok("insert_rows", { table: "t", columns: ["id", "s", "r", "b", "yes"], rows });
  assert.deepEqual(keys, rows.map(([id]) => ({ id })));
  // SQLite has no booleans.
  const stored = rows.map((row) =>
    row.map((cell) => typeof cell === "boolean" ? on(world.engine, { sqlite: +cell, postgres: cell }) : cell)
  );
  const read = () => agent.rows("SELECT * FROM t ORDER BY id");
  assert.deepEqual(await read(), stored);
  const { deleted, undo_id } = await world.confirmed(agent, "delete_rows", {
    table: "t",
    where: "id <> ?",
    params: [rows[0][0]],
  });
  assert.deepEqual([deleted, await read()], [3, stored.slice(0, 1)]);
  await world.confirmed(agent, "undo", { undo_id });
  assert.deepEqual(await read(), stored);
  await agent.refused("invalid_arguments", "insert_row", { table: "t", data: { id: 2 ** 60 } }, /rounds/);
});

contract("an endless read or rehearsal stops at its deadline, and leaves no lock", {
  settings: { limits: { query_seconds: 1 } },
}, async (world) => {
  const agent = await world.agent();
  await world.unchanged(() =>
    Promise.all([
      agent.refused("timeout", "run_query", { sql: ENDLESS }, /limits.query_seconds/),
      agent.refused("timeout", "delete_rows", { table: "o", where: `id = 10 OR (${ENDLESS}) = 0` }),
    ])
  );
  await world.exec("DELETE FROM o");
  assert.deepEqual(await agent.rows("SELECT count(*) FROM o"), [[0]]);
});
