// SQL that works in the sqlite3 shell works here, and a mistake is answered with the way forward.
import assert from "node:assert/strict";
import { test } from "../../support/world.ts";

const SEARCH = `CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('red kettle'), ('blue lamp');`;

test("every kind of read runs on db:read", { sql: SEARCH }, async (world) => {
  const agent = await world.agent(["db:read"]);
  for (
    const [sql, rows] of Object.entries({
      "/* all */ SELECT count(*) FROM u; -- end": [[3]],
      "\uFEFF\r\nselect 'a;b', '--' -- DELETE": [["a;b", "--"]],
      "WITH k AS (SELECT replace(name, 'A', 'O') n FROM u) SELECT n FROM k LIMIT 1": [["Oda"]],
      "VALUES (1), (2)": [[1], [2]],
      "SELECT rank() OVER (ORDER BY name DESC) FROM u ORDER BY id": [[3], [2], [1]],
      "SELECT value FROM json_each('[4,5]')": [[4], [5]],
      "SELECT count(*) FROM json_tree('[4,5]')": [[3]],
      "SELECT highlight(notes, 0, '[', ']') FROM notes WHERE notes MATCH 'kettle' ORDER BY rank": [["red [kettle]"]],
      "SELECT name FROM pragma_table_info('u') WHERE pk": [["id"]],
      "SELECT name FROM sqlite_master LIMIT 1": [["u"]],
      "SELECT count(*) FROM u NATURAL JOIN u AS v": [[1]],
      "PRAGMA user_version": [[0]],
      "SELECT floor(1.5), sqrt(4), ln(1), 'a' REGEXP 'a'": [[1, 2, 0, 1]],
      "SELECT ceil(-1.5), pow(2, 10), log(100), log(2, 8), mod(7, 4), sqrt(-1), ln(0), floor('x')": [
        [-1, 1024, 2, 3, 3, null, null, null],
      ],
      "SELECT floor(9007199254740993), NULL REGEXP 'a', 12 REGEXP '^\\d+$'": [[
        { integer: "9007199254740993" },
        null,
        1,
      ]],
      "SELECT median(id), percentile(id, 25), percentile_disc(id, 0.25) FROM o": [[11, 10.5, 10]],
    })
  ) assert.deepEqual(await agent.rows(sql), rows, sql);
  assert.match(String(await agent.rows("EXPLAIN QUERY PLAN SELECT * FROM u WHERE id = 1")), /SEARCH u/);
  assert.deepEqual((await agent.rows("PRAGMA table_info(u)")).map(([, name]) => name), ["id", "name", "email"]);
});

test("a query that fails on a late row is an error, not a short result", async (world) => {
  const agent = await world.agent();
  for (
    const cell of ["json(iif(id = 3, '{', id))", "abs(-9223372036854775805 - id)", "name REGEXP iif(id = 3, '(', '')"]
  ) {
    await agent.refused("sql_error", "run_query", { sql: `SELECT ${cell} FROM u` });
    await world.unchanged(() => agent.refused("sql_error", "delete_rows", { table: "u", where: `(${cell}) NOTNULL` }));
  }
});

test("a column with the application's own collation can be read and its rows deleted", {
  sql: `CREATE TABLE c(n TEXT COLLATE NOCASE, k); INSERT INTO c VALUES ('a', 1), ('b', 'a' || char(0) || 'b')`,
}, async (world) => {
  using app = world.open();
  app.enableDefensive(false);
  app.exec("PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = replace(sql, 'NOCASE', 'LOCALIZED')");
  const agent = await world.agent();
  await agent.refused("sql_error", "run_query", { sql: "SELECT n, json(iif(rowid = 2, n, 1)) FROM c" }, /JSON/);
  await world.confirmed(agent, "delete_rows", { table: "c", where: "rowid = 1" });
  assert.deepEqual(await agent.rows("SELECT n, k FROM c"), [["b", "a\0b"]]);
});

test("params fill every style of placeholder, and must match in number", async (world) => {
  const agent = await world.agent();
  assert.deepEqual(await agent.rows("SELECT ? / 2, ?, '?'", [5, "x"]), [[2, "x", "?"]]);
  assert.deepEqual(await agent.rows("SELECT :a, $b, :a, ?2", [1, 2]), [[1, 2, 1, 2]]);
  for (const params of [[], [1, 2]]) {
    await agent.refused("invalid_arguments", "run_query", { sql: "SELECT ?", params }, /1 parameter/);
  }
});

test("the owner's double-quoted strings work, and the agent's mistyped column does not", {
  sql: `CREATE VIEW ada AS SELECT id FROM u WHERE name = "Ada";
    CREATE TRIGGER t AFTER INSERT ON u BEGIN INSERT INTO secret VALUES ("paid"); END;`,
}, async (world) => {
  const agent = await world.agent();
  assert.deepEqual(await agent.rows('SELECT "id" FROM "ada"'), [[1]]);
  await agent.ok("insert_row", { table: "u", data: {} });
  assert.deepEqual(world.column("SELECT token FROM secret"), ["s1", "paid"]);
  const where = `"nmae" != 'Ada'`;
  await world.unchanged(async () => {
    await agent.refused("sql_error", "run_query", { sql: `SELECT * FROM u WHERE ${where}` }, /nmae.*mean "name"/);
    await agent.refused("sql_error", "delete_rows", { table: "u", where }, /nmae.*mean "name"/);
  });
});

test("a wrong name gets the nearest right one", { sql: "CREATE TABLE InvoiceLine(UnitPrice)" }, async (world) => {
  const agent = await world.agent();
  const table = /Did you mean "InvoiceLine"/, column = /Did you mean "UnitPrice"/;
  await agent.refused("sql_error", "run_query", { sql: "SELECT * FROM invoice_lines" }, table);
  await agent.refused("sql_error", "run_query", { sql: "SELECT l.unit_price FROM InvoiceLine l" }, column);
  await agent.refused("invalid_arguments", "describe_table", { table: "InvoiceLines" }, table);
  await agent.refused("invalid_arguments", "insert_row", { table: "invoiceline", data: { price: 1 } }, column);
});

for (const table of ["Order Details", "group", "it's", "注文", 'a"b`c]', "main.u"]) {
  const quoted = `"${table.replaceAll('"', '""')}"`;
  test(`a table and a column named ${table} work in every tool`, {
    sql: `CREATE TABLE ${quoted}(${quoted})`,
  }, async (world) => {
    const agent = await world.agent();
    const spelt = table.toUpperCase();
    await agent.ok("insert_row", { table: spelt, data: { [spelt]: 1 } });
    assert.ok((await agent.ok("list_tables")).tables.some(({ name, rows }) => name === table && rows === 1));
    assert.equal((await agent.ok("describe_table", { table: spelt })).columns[0].name, table);
    await world.confirmed(agent, "update_rows", { table: spelt, set: { [spelt]: 2 }, where: `${quoted} = 1` });
    assert.deepEqual(await agent.rows(`SELECT ${quoted} FROM ${quoted}`), [[2]]);
    await world.confirmed(agent, "delete_rows", { table: spelt, where: `${quoted} = 2` });
    assert.equal((await world.confirmed(agent, "drop_table", { table: spelt })).dropped, table);
  });
}

test("views, search tables and generated columns are listed and described", {
  sql: `${SEARCH} CREATE VIEW names AS SELECT name FROM u; CREATE VIEW broken AS SELECT * FROM gone;
    CREATE TABLE line(o REFERENCES o, n INT NOT NULL DEFAULT 1, twice AS (n * 2), PRIMARY KEY (o, n));
    CREATE UNIQUE INDEX one_name ON o(name); CREATE TRIGGER t AFTER DELETE ON o BEGIN SELECT 1; END;`,
}, async (world) => {
  const agent = await world.agent(["db:read"]);
  const describe = (table) => agent.ok("describe_table", { table });
  assert.deepEqual((await agent.ok("list_tables")).tables.map(({ name, kind, rows }) => `${name} ${kind} ${rows}`), [
    ...["broken view null", "line table 0", "names view null", "notes virtual 2"],
    ...["o table 3", "secret table 1", "u table 3"],
  ]);
  assert.deepEqual(await describe("o"), {
    name: "o",
    kind: "table",
    columns: [{ name: "id", type: "INTEGER" }, { name: "uid", type: "INTEGER" }, { name: "name", type: "TEXT" }],
    primary_key: ["id"],
    foreign_keys: [{ columns: ["uid"], table: "u", to: ["id"], on_delete: "CASCADE" }],
    referenced_by: [{ table: "line", columns: ["o"], to: ["id"] }],
    indexes: [{ name: "one_name", columns: ["name"], unique: true }],
    triggers: [{ name: "t", sql: "CREATE TRIGGER t AFTER DELETE ON o BEGIN SELECT 1; END" }],
  });
  assert.deepEqual((await describe("line")).columns.slice(1), [
    { name: "n", type: "INT", not_null: true, default: "1" },
    { name: "twice", type: "", generated: "virtual" },
  ]);
  assert.deepEqual((await describe("notes")).columns, [{ name: "body", type: "" }]);
  assert.match((await describe("names")).sql, /SELECT name FROM u/);
  await agent.refused("sql_error", "describe_table", { table: "broken" }, /gone/);
});

test("500 tables come in bounded pages", {
  base: `BEGIN; ${Array.from({ length: 500 }, (_, i) => `CREATE TABLE t${i}(x);`).join("")} COMMIT`,
}, async (world) => {
  const agent = await world.agent();
  const names = new Set();
  for (let offset = 0; offset !== undefined;) {
    const { tables, total, next_offset } = await agent.ok("list_tables", { offset });
    assert.deepEqual([total, tables.length], [500, 100]);
    for (const { name } of tables) names.add(name);
    offset = next_offset;
  }
  assert.equal(names.size, 500);
});

test("a count that was not finished is marked", {
  base: `CREATE TABLE many(x); INSERT INTO many VALUES (NULL); ${"INSERT INTO many SELECT * FROM many;".repeat(22)}`,
}, async (world) => {
  const { tables: [{ rows, at_least }] } = await (await world.agent()).ok("list_tables");
  assert.ok(at_least && rows >= 1000 && rows < 2 ** 22);
});
