import assert from "node:assert/strict";
import { postgresTest as test } from "../../support/postgres.ts";
import { eventually, LIMITS, openEngine, refused, SHOP, value } from "./engine.ts";

const running = (e) => e.sql("SELECT FROM pg_stat_activity WHERE usename = '$role' AND state = 'active'");

test("a read changes nothing, even as the owner of the tables and through a function that writes", async () => {
  await using e = await openEngine(`${SHOP} CREATE SEQUENCE s;
    CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM o RETURNING 1';
    CREATE FUNCTION unlock() RETURNS text LANGUAGE sql AS $$ SELECT set_config('transaction_read_only', NULL, true) $$`);
  const [rows, schema] = [await e.dump(), e.schema()];
  for (
    const sql of [
      "DELETE FROM o",
      "COMMIT",
      "SET ROLE admin",
      "COPY o TO STDOUT",
      "DO $$ BEGIN END $$",
      "LOCK o",
      "LISTEN x",
      "WITH d AS (DELETE FROM o RETURNING *) SELECT * FROM d",
      "WITH d AS (SELECT 1) DELETE FROM o",
      "SELECT * INTO t FROM o",
      "EXPLAIN ANALYZE DELETE FROM o",
      "EXPLAIN ANALYZE CREATE TABLE t AS SELECT 1",
      "SELECT * FROM o FOR UPDATE",
      "SELECT wipe()",
      "SELECT nextval('s')",
      "SELECT lo_create(1)",
      "SELECT pg_notify('a', 'b')",
      "SELECT pg_advisory_lock(1)",
      `SELECT "set_config"('search_path', '', false)`,
      `SELECT U&"\\0073et_config"('search_path', '', false)`,
      "SELECT (pg_backend_pid()).pg_terminate_backend",
      "SELECT pg_logical_emit_message(false, 'a', 'b')",
      "SELECT query_to_xml('SELECT 1', true, true, '')",
      "SELECT query FROM pg_stat_activity",
    ]
  ) refused({ sql, ...await e.query(sql) }, "not_permitted");
  refused(await e.query("COMMIT; DROP TABLE o"), "invalid_arguments", /one statement/);
  // The server itself refuses a second statement that a misread string would hide.
  refused(await e.query("SELECT E'a'\n'\\''; COMMIT; DROP TABLE o; --'"), "sql_error", /multiple commands/);
  // Some releases let this end the read-only mode. The rollback still takes the write back.
  await e.query("SELECT unlock(), wipe()");
  assert.deepEqual([await e.dump(), e.schema(), await e.sql("SELECT is_called FROM s")], [rows, schema, [[false]]]);
});

test("a refused name in a string or a comment is only text, unless the server could read it as code", async () => {
  await using e = await openEngine(SHOP);
  const text = `SELECT 'see pg_stat_activity', $x$ set_config $x$, E'pg_notify\\n', 'u&"' -- lo_create`;
  assert.deepEqual(await e.rows(text), [["see pg_stat_activity", " set_config ", "pg_notify\n", 'u&"']]);
  await e.change("UPDATE u SET name = 'pg_notify' /* setval */ WHERE id = 1");
  await e.asRole(
    `CREATE FUNCTION run(sql text) RETURNS int LANGUAGE plpgsql AS $$ BEGIN EXECUTE sql; RETURN 1; END $$`,
  );
  const start = await e.dump();
  for (
    const expression of [
      `E'a'\n'\\'' || pg_notify('a', 'b')::text || '' --'`,
      `(ARRAY[1])[1:e'\\''::int]::text || pg_notify('a', 'b')::text --'`,
      `run('SELECT pg_advisory_lock(1)')::text`,
      `('SELECT pg_advisory_lock(1)'::text).run::text`,
      `'--' || pg_notify('a', 'b')::text`,
      `/* /* */ ' */ pg_notify('a', 'b')::text --'`,
      `(SELECT 1 AS a$$)::text || pg_notify('a', 'b')::text || (SELECT 1 AS b$$)`,
    ]
  ) {
    refused(await e.query(`SELECT ${expression}`), "not_permitted", /pg_(notify|advisory_lock)/);
    refused(await e.rehearse(`UPDATE u SET name = ${expression}`), "not_permitted", /pg_(notify|advisory_lock)/);
  }
  const setting = "UPDATE pg_settings SET setting = '0' WHERE name = 'statement_timeout'";
  refused(await e.rehearse([setting, "DELETE FROM o"]), "not_permitted", /pg_settings/);
  assert.deepEqual(await e.dump(), start);
});

test("a call leaves no setting, lock or transaction for the next caller, whether it succeeds or fails", async () => {
  await using e = await openEngine(`${SHOP} CREATE FUNCTION litter() RETURNS int LANGUAGE plpgsql AS $$ BEGIN
    PERFORM set_config('TimeZone', 'Asia/Tokyo', false), pg_advisory_lock(7); RETURN 0; END $$`);
  const calls = [
    () => e.query("SELECT litter() FROM o"),
    () => e.query("SELECT 1 / litter()"),
    () => e.rehearse("UPDATE u SET credit = litter()"),
    () => e.change("UPDATE u SET credit = litter()"),
  ];
  for (const call of calls) {
    await call();
    const held = "SELECT mode FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE usename = '$role'";
    assert.deepEqual(await e.sql(held), []);
    assert.deepEqual(await Promise.all([e.rows("SHOW TimeZone"), e.rows("SHOW TimeZone")]), [[["UTC"]], [["UTC"]]]);
  }
});

test("a query that is cancelled or out of time stops on the server, and the pool stays bounded", async () => {
  await using e = await openEngine(SHOP);
  const abort = new AbortController();
  const query = { sql: "SELECT pg_sleep(600)", params: [], offset: 0 };
  const calls = Array.from({ length: 12 }, () => e.database.query(query, e.context({ signal: abort.signal })));
  await eventually(async () => (await running(e)).length >= 4);
  assert.equal((await e.sql("SELECT FROM pg_stat_activity WHERE usename = '$role'")).length, 4);
  abort.abort();
  for (const answer of await Promise.all(calls)) refused(answer, "cancelled");
  await eventually(async () => (await running(e)).length === 0);
  assert.deepEqual(
    await Promise.all([1, 2, 3, 4, 5, 6].map((n) => e.rows("SELECT $1::int", n))),
    [1, 2, 3, 4, 5, 6].map((n) => [[n]]),
  );

  await using hurried = await openEngine(SHOP, { limits: { seconds: 1 } });
  const answers = [
    hurried.query("SELECT pg_sleep(600)"),
    hurried.rehearse(["DELETE FROM o", "DELETE FROM u WHERE pg_sleep(600) IS NULL"]),
  ];
  for (const answer of await Promise.all(answers)) refused(answer, "timeout", /limits.query_seconds/);
  await eventually(async () => (await running(hurried)).length === 0);
  assert.deepEqual(await hurried.sql("SELECT count(*) FROM o"), [[3]]);
});

test("the server computes one page, and rows too big for a reply or for memory are cut or refused", async () => {
  await using e = await openEngine(SHOP);
  const page = value(
    await e.query("SELECT 1 / (500 - g) FROM (SELECT generate_series(1, 1e12::int8) AS g) AS s", [], { offset: 200 }),
  );
  assert.deepEqual([page.rows.length, page.next_offset], [100, 300]);
  const wide = value(await e.query("SELECT repeat('x', 3000000) FROM generate_series(1, 100)"));
  assert.deepEqual([wide.rows[0][0].bytes, wide.next_offset], [3_000_000, 1]);
  assert.ok(JSON.stringify(wide).length <= LIMITS.maxBytes);
  refused(await e.query("SELECT repeat(repeat('x', 10000), 7000)"), "sql_error", /memory limit/);
  assert.ok((await e.query("SELECT repeat('x', 1000000)::int")).message.length < 1000);
  assert.deepEqual(await e.rows("SELECT 1"), [[1]]);
});

const VALUES = [
  ["numeric", "123456789012345678901234567890.000000000100"],
  ["numeric", "NaN"],
  ["bigint", { integer: "-9223372036854775808" }],
  ["float8", 0.1 + 0.2],
  ["float8", { real: "-0" }],
  ["float8", { real: "NaN" }],
  ["float4", { real: "Infinity" }],
  ["boolean", false],
  ["timestamptz", "2024-02-29 23:59:59.123456+00"],
  ["timestamp", "0044-03-15 12:00:00 BC"],
  ["date", "2024-01-01"],
  ["interval", "1 year -2 days +03:00:00.000001"],
  ["bytea", { blob: "AP9c", bytes: 3 }],
  ["text[]", '{"a,b",NULL,"NULL","\\\\"}'],
  ["int[]", "[0:1]={1,2}"],
  ["jsonb", '{"n": 12345678901234567890.10}'],
  ["jsonb", "null"],
  ["json", '{ "b":1,  "b":2 }'],
  ["uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
  ["mood", "so so"],
  ["positive", 5],
  ["pair", '(1,"a b")'],
  ["int4range", "[1,5)"],
  ["char(4)", "a   "],
  ["bit(3)", "101"],
  ["inet", "192.0.2.1"],
  ["money", "$1,000.50"],
  ["point", "(1.5,2)"],
  ["text", 'null \\n\n"é👨‍👩‍👧]'],
];

test("every value comes out whole, goes back in unchanged, and survives an undo", async () => {
  const columns = VALUES.map((_, i) => `c${i}`);
  const definition = VALUES.map(([type], i) => `c${i} ${type}`);
  await using e = await openEngine(`CREATE TYPE mood AS ENUM ('so so'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE TYPE pair AS (a int, b text); CREATE TABLE keyless (${definition}); CREATE TABLE keyed (id serial PRIMARY KEY, ${definition});`);
  const row = VALUES.map(([, given]) => given);
  for (const table of ["keyless", "keyed"]) {
    const { copy } = value(await e.insert(table, columns, [row]));
    assert.deepEqual(await e.rows(`SELECT ${columns} FROM ${table}`), [row]);
    await e.roundTrip(`DELETE FROM ${table}`);
    await e.roundTrip(`UPDATE ${table} SET ${columns.map((name) => `${name} = NULL`)}`);
    assert.deepEqual(await e.rows(`SELECT ${columns} FROM ${table}`), [row]);
    value(await e.restore(copy));
  }
  assert.deepEqual(await e.dump(), { keyed: [], keyless: [] });
});

test("placeholders are $1, ? or :name, and are not looked for in strings, casts or jsonb's operators", async () => {
  await using e = await openEngine(SHOP);
  assert.deepEqual(await e.rows(`SELECT '{"a":1}'::jsonb ? 'a', $t$?$1;$t$ /* ? /* ; */ */;`), [[true, "?$1;"]]);
  assert.deepEqual(await e.rows(`SELECT '{"a":1}'::jsonb ? $1`, "b"), [[false]]);
  assert.deepEqual(await e.rows("SELECT name, '?' FROM u WHERE id=? OR name=? ORDER BY id LIMIT?", 1, "Bo", 5), [[
    "Ada",
    "?",
  ], ["Bo", "?"]]);
  assert.deepEqual(await e.rows("SELECT :a::int + :b::int * :a::int", 2, 3), [[8]]);
  refused(await e.query("SELECT $1, $2", [1]), "invalid_arguments", /2 placeholders/);
});

test("describe_table tells identity, enums, checks and partitioning; a locked table does not fail the listing", async () => {
  await using e = await openEngine(`${SHOP} CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE VIEW v AS SELECT id FROM u;
    CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY CHECK (id > 0), m mood DEFAULT 'sad') PARTITION BY RANGE (id);`);
  const describe = async (name) => JSON.parse(JSON.stringify(value(await e.database.describe(name, e.context()))));
  assert.deepEqual(await describe("T"), {
    name: "t",
    kind: "table",
    partitioned_by: "RANGE (id)",
    columns: [
      { name: "id", type: "integer", not_null: true, identity: "always" },
      { name: "m", type: "mood", default: "'sad'::mood", values: ["sad", "glad"] },
    ],
    primary_key: ["id"],
    checks: ["CHECK (id > 0)"],
  });
  await using other = await e.connect();
  await other.sql("BEGIN; LOCK o");
  const { tables } = value(await e.database.list(0, e.context()));
  assert.deepEqual(tables.map(({ name, rows }) => [name, rows]), [["o", null], ["t", 0], ["u", 3], ["v", null]]);
});
