// Values cross JSON without loss, and a reply stays within its limits.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import * as fc from "fast-check";
import { test } from "../../support/world.ts";

test("a 64-bit id keeps every digit, and deletes its own row only", {
  sql: "CREATE TABLE big(id INTEGER PRIMARY KEY); INSERT INTO big VALUES (9007199254740992), (9007199254740993)",
}, async (world) => {
  const agent = await world.agent();
  const [, [id]] = await agent.rows("SELECT id FROM big");
  assert.deepEqual(id, { integer: "9007199254740993" });
  await world.unchanged(async () => {
    await agent.refused(
      "invalid_arguments",
      "delete_rows",
      { table: "big", where: "id = ?", params: [2 ** 53] },
      /rounds/,
    );
    await agent.refused("invalid_arguments", "insert_row", { table: "big", data: { id: 2 ** 60 } }, /rounds/);
  });
  await world.confirmed(agent, "delete_rows", { table: "big", where: "id = ?", params: [id] });
  assert.deepEqual(world.column("SELECT id || '' FROM big"), ["9007199254740992"]);
  assert.deepEqual((await agent.ok("insert_row", { table: "big", data: {} })).id, id);
});

test("columns keep their names and places, with or without rows", async (world) => {
  const agent = await world.agent();
  assert.deepEqual(
    await agent.ok("run_query", { sql: "SELECT u.name, o.name FROM u JOIN o ON o.uid=u.id WHERE o.id=10" }),
    { columns: ["name", "name"], rows: [["Ada", "kettle"]], truncated: false },
  );
  assert.deepEqual(
    await agent.ok("run_query", { sql: "SELECT id, name FROM u WHERE 0" }),
    { columns: ["id", "name"], rows: [], truncated: false },
  );
});

test("values that look alike stay apart", async (world) => {
  const agent = await world.agent();
  assert.deepEqual(
    await agent.rows(`SELECT NULL, 'NULL', '', '123', '1.10', x'', 9e999, 'a' || char(0) || 'b', '"q"'`),
    [
      [null, "NULL", "", "123", "1.10", { blob: "", bytes: 0 }, { real: "Infinity" }, "a\0b", '"q"'],
    ],
  );
});

test("an insert stores what was meant, and returns the row's own key", {
  sql: `CREATE TABLE tag(name TEXT PRIMARY KEY, flag) WITHOUT ROWID;
    CREATE TABLE pair(a, b, PRIMARY KEY (b, a)) WITHOUT ROWID; CREATE TABLE odd(__proto__)`,
}, async (world) => {
  const agent = await world.agent();
  const insert = async (table, data) => (await agent.ok("insert_row", { table, data })).id;
  assert.equal(await insert("u", { NAME: "x'); DROP TABLE o; --" }), 4);
  assert.equal(await insert("tag", { name: 5, flag: true }), "5");
  assert.deepEqual(world.column("SELECT quote(name) || quote(flag) FROM tag"), ["'5'1"]);
  assert.deepEqual(await insert("pair", { a: 1, b: "two" }), { a: 1, b: "two" });
  await insert("odd", '{"__proto__": 7}');
  assert.deepEqual(world.column("SELECT __proto__ + 0 FROM odd"), [7]);
});

test("a value that is not one is refused, and says what one is", async (world) => {
  const agent = await world.agent();
  const values = [[1], { a: 1 }, { integer: "1e3" }, { integer: "9223372036854775808" }, { real: "NaN" }, "\ud800"];
  await world.unchanged(async () => {
    for (const name of [...values, { blob: "?" }, { blob: "AA==", bytes: 2 }, { text: "a", bytes: 9, cut: true }]) {
      await agent.refused("invalid_arguments", "insert_row", { table: "u", data: { name } });
    }
  });
});

test("huge cells are cut to the byte limit and marked with their true size", async (world) => {
  const agent = await world.agent();
  const { text, value } = await agent.call("run_query", { sql: "SELECT 1, zeroblob(1000000), hex(zeroblob(500000))" });
  assert.ok(Buffer.byteLength(text) <= 40_000 && text.length > 30_000);
  assert.deepEqual(value.rows[0].map((cell) => cell.cut ? cell.bytes : cell), [1, 1_000_000, 1_000_000]);
  await agent.refused("sql_error", "run_query", { sql: "SELECT hex(zeroblob(300000000))" }, /memory limit/);
  for (const sql of [";", "-- only this", "/* */ ;", " "]) {
    await agent.refused("invalid_arguments", "run_query", { sql });
  }
  assert.deepEqual(await agent.rows("SELECT 1"), [[1]]);
});

test("pages stay within both limits, and together hold every row once", {
  settings: { limits: { max_rows: 20, max_bytes: 1000 } },
}, async (world) => {
  const agent = await world.agent();
  const sql = `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 100)
    SELECT i, iif(i > 50, printf('%.*c', i, 'é')) FROM n ORDER BY i DESC`;
  const seen = [];
  for (let offset = 0; offset !== undefined;) {
    const { text, value } = await agent.call("run_query", { sql, offset });
    assert.ok(Buffer.byteLength(text) <= 1000 && value.rows.length <= 20);
    assert.equal(value.truncated, "next_offset" in value);
    seen.push(...value.rows.map(([i]) => i));
    offset = value.next_offset;
  }
  assert.deepEqual(seen, Array.from({ length: 100 }, (_, i) => 100 - i));
  const endless = await agent.rows("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n");
  assert.equal(endless.length, 20);
});

test("property: every SQLite value survives insert_row and then run_query", {
  sql: "CREATE TABLE t(v)",
}, async (world) => {
  const agent = await world.agent();
  using db = world.open();
  const stored = db.prepare("SELECT typeof(v) AS type, v IS ?1 AS same FROM t WHERE rowid = ?2");
  const text = fc.string({
    unit: fc.oneof(fc.constantFrom("\0", '"', "'", "\\", "\uFEFF"), fc.string({ unit: "binary", maxLength: 1 })),
  });
  const cases = fc.oneof(
    fc.constant(["null", null, null]),
    fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n).map((n) => ["integer", n, { integer: `${n}` }]),
    fc.maxSafeInteger().map((n) => ["integer", BigInt(n), n]),
    fc.double({ noNaN: true }).map((n) => ["real", n, { real: Object.is(n, -0) ? "-0" : `${n}` }]),
    text.map((text) => ["text", text, text]),
    fc.uint8Array().map((bytes) => ["blob", bytes, { blob: Buffer.from(bytes).toString("base64") }]),
  );
  const decode = (type, cell) =>
    ({
      integer: () => BigInt(cell.integer ?? cell),
      real: () => Number(cell.real ?? cell),
      blob: () => new Uint8Array(Buffer.from(cell.blob, "base64")),
    })[type]?.() ?? cell;
  await fc.assert(
    fc.asyncProperty(cases, async ([type, value, v]) => {
      const { id } = await agent.ok("insert_row", { table: "t", data: { v } });
      assert.deepEqual({ ...stored.get(value, id) }, { type, same: 1 });
      const [[cell, same]] = await agent.rows("SELECT v, v IS ? FROM t WHERE rowid = ?", [v, id]);
      assert.deepEqual([decode(type, cell), same], [value, 1]);
    }),
    { seed: 1, numRuns: 200 },
  );
});
