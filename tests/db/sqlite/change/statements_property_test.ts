// Over generated schemas and batches, the rows shown are the difference of two dumps, and undo gives back the first.
import assert from "node:assert/strict";
import * as fc from "fast-check";
import { Store } from "../../../../auth/store/store.ts";
import { showCell } from "../../../../db/database.ts";
import { batch } from "../../../support/changes.ts";
import { test, WITH_SCHEMA } from "../../../support/world.ts";

const one = (...choices) => fc.constantFrom(...choices);
const KEYS = [
  ["id INTEGER PRIMARY KEY", ""],
  ["id INTEGER PRIMARY KEY AUTOINCREMENT", ""],
  ["id INT UNIQUE", ""],
  ["id TEXT PRIMARY KEY", ""],
  ["id INT UNIQUE ON CONFLICT REPLACE", ""],
  ["id TEXT PRIMARY KEY", "WITHOUT ROWID"],
];
const value = one("NULL", 1, 2.5, "'a'", "'é\n'", "x'00'");
const table = fc.record({
  key: one(...KEYS),
  parent: fc.nat(2),
  action: one("CASCADE", "CASCADE", "SET NULL", "NO ACTION DEFERRABLE INITIALLY DEFERRED"),
  generated: one("", ", g AS (typeof(p))", ", g AS (typeof(p)) STORED"),
  rows: fc.array(fc.tuple(one("NULL", "NULL", 1, 2, 3, 4), value), { minLength: 4, maxLength: 4 }),
});
const trigger = fc.record({
  when: one("BEFORE DELETE", "AFTER DELETE", "BEFORE UPDATE", "AFTER UPDATE", "AFTER INSERT"),
  on: fc.nat(2),
  target: fc.nat(2),
  body: one(
    "INSERT INTO log VALUES (#.id)",
    "DELETE FROM @ WHERE id = #.id + 1",
    "UPDATE @ SET p = NULL WHERE id = #.id",
    "REPLACE INTO @ (id) VALUES (4)",
    "SELECT RAISE(IGNORE) WHERE #.id = 2",
  ),
});
const ROWS = [
  "DELETE FROM @ WHERE ?",
  "UPDATE @ SET v = # WHERE ?",
  "UPDATE @ SET v = quote(v) || id, p = NULL WHERE ?",
  "UPDATE @ SET id = id + 10 WHERE ?",
  "UPDATE OR REPLACE @ SET id = 3 WHERE id = 1",
  "UPDATE OR IGNORE @ SET id = id - 1 WHERE ?",
  "INSERT OR IGNORE INTO @ (id, p, v) VALUES (1, NULL, #), (5, NULL, #)",
  "INSERT INTO @ (id, v) VALUES (2, #), (6, 0) ON CONFLICT (id) DO UPDATE SET v = excluded.v",
  "REPLACE INTO @ (id, v) VALUES (4, #)",
];
const SCHEMA = [
  "ALTER TABLE @ ADD w DEFAULT #",
  "ALTER TABLE @ DROP v",
  "ALTER TABLE @ RENAME v TO renamed",
  "ALTER TABLE @ RENAME TO moved",
  "CREATE INDEX i ON @ (p)",
  "CREATE TABLE copy AS SELECT id, p FROM @",
  "DROP TABLE @",
  "CREATE TABLE n(id INT PRIMARY KEY, p, w DEFAULT #); INSERT INTO n(id, p) SELECT id, p FROM @; DROP TABLE @; ALTER TABLE n RENAME TO @",
];
const statement = (templates) =>
  fc.tuple(one(...templates), fc.nat(2), one("1", "id = 1", "id > 2", "p IS NULL", "id IN (SELECT p FROM t1)"), value)
    .map(([sql, target, where, cell]) =>
      sql.replaceAll("@", `t${target}`).replace("?", where).replaceAll("#", cell).split("; ")
    );

function schemaOf(tables, triggers) {
  // SQLite's cascade misses a number that points at a text key. It leaves an orphan, which no undo will make again.
  const typeOf = (parent) => tables[parent].key[0].includes("TEXT") ? "TEXT" : "";
  return [
    "PRAGMA foreign_keys = OFF; BEGIN; DROP TABLE IF EXISTS log; CREATE TABLE log(id)",
    ...tables.flatMap(({ key: [key, option], parent, action, generated, rows }, i) => [
      `DROP TABLE IF EXISTS t${i}`,
      `CREATE TABLE t${i}(${key}, p ${
        typeOf(parent)
      } REFERENCES t${parent}(id) ON UPDATE CASCADE ON DELETE ${action}, v ${generated}) ${option}`,
      `INSERT INTO t${i} VALUES ${rows.map((cells, row) => `(${row + 1}, ${cells})`)}`,
    ]),
    ...triggers.map(({ when, on, target, body }, i) =>
      `CREATE TRIGGER g${i} ${when} ON t${on} BEGIN ${
        body.replace("@", `t${target}`).replace("#", /INSERT/.test(when) ? "new" : "old")
      }; END`
    ),
    "COMMIT",
  ].join(";");
}

/** Each table's rows as literals by column, read without any of the program's code. */
function rowsOf(world) {
  using db = world.open();
  const names = db.prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'sqlite_sequence'").all();
  return Object.fromEntries(names.map(({ name }) => {
    const columns = db.prepare("SELECT name FROM pragma_table_info(?)").all(name).map((column) =>
      `quote(${column.name}) AS ${column.name}`
    );
    return [name, db.prepare(`SELECT ${columns} FROM ${name}`).all().map((row) => ({ ...row }))];
  }));
}

/** Applies the rows that the page shows to the first dump. */
function replay(before, manifest, read) {
  const text = (row) => JSON.stringify(Object.entries(row).sort());
  const touched = manifest.tables.filter(({ parentOf }) => !parentOf);
  const result = Object.entries(before).filter(([name]) => !touched.some((layout) => layout.before === name));
  for (const [at, layout] of manifest.tables.entries()) {
    if (layout.parentOf) continue;
    const columns = [...layout.columns.entries()].filter(([, { implicit }]) => !implicit);
    const side = (which, cell) =>
      Object.fromEntries(
        columns.filter(([, column]) => column[which]).map(([i, column]) => [column[which], cell(i, column)]),
      );
    const rest = [...before[layout.before] ?? []];
    const written = [];
    for (const row of ["deleted", "updated", "inserted"].flatMap((kind) => [...read(at, kind)])) {
      if (row.after) written.push(side("after", (i) => showCell(row.after[i])));
      if (!row.before) continue;
      const found = rest.findIndex((old) => text(old) === text(side("before", (i) => showCell(row.before[i]))));
      assert.notEqual(found, -1, "a row is shown that was never there");
      rest.splice(found, 1);
      if (row.after) assert.notDeepEqual(row.after, row.before, "a row is shown as updated that is the same");
    }
    const carried = rest.map((old) =>
      side("after", (_, column) => column.before ? old[column.before] : showCell(column.fill))
    );
    if (layout.after) result.push([layout.after, [...carried, ...written]]);
    else assert.deepEqual(rest, []);
  }
  return Object.fromEntries(result.map(([name, rows]) => [name, rows.map(text).sort()]));
}

test("property: a batch's effect is the difference of two dumps, and undo gives back the first", {
  base: "PRAGMA synchronous = OFF",
}, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  using store = new Store(world.stateDir);
  let ran = 0;
  const statements = fc.array(fc.oneof({ arbitrary: statement(ROWS), weight: 4 }, statement(SCHEMA)), {
    minLength: 1,
    maxLength: 4,
  });
  const property = fc.asyncProperty(
    fc.tuple(table, table, table),
    fc.array(trigger, { maxLength: 2 }),
    statements,
    async (tables, triggers, sql) => {
      Deno.removeSync(world.database);
      world.exec(schemaOf(tables, triggers));
      // A rebuild numbers rows afresh, and SQLite never drops its table of counters.
      const comparable = ({ schema, rows: { sqlite_sequence = [], ...rows } }) =>
        sql.some(({ length }) => length > 1)
          ? [schema, rowsOf(world), sqlite_sequence]
          : [schema, rows, sqlite_sequence];
      const [first, rows, args] = [comparable(world.dump()), rowsOf(world), batch(...sql.flat())];
      const asked = await agent.call("apply_changes", args);
      assert.deepEqual(comparable(world.dump()), first);
      if (asked.code !== "confirmation_required") {
        return assert.match(asked.text, /^(sql_error: (Statement|FOREIGN|foreign)|nothing_matched)/);
      }
      await world.approve(asked);
      const { undo_id } = await agent.ok("apply_changes", { ...args, action_attestation_id: asked.attestation });
      const manifest = JSON.parse(store.copies.kept(undo_id).manifest);
      const second = world.dump();
      assert.deepEqual(
        replay(rows, manifest, (...where) => store.copies.rows(undo_id, ...where)),
        replay(rowsOf(world), { tables: [] }),
      );
      const undone = await world.confirmed(agent, "undo", { undo_id });
      assert.deepEqual(comparable(world.dump()).map(inAnyOrder), first.map(inAnyOrder));
      if (++ran % 3 !== 0) return;
      await world.confirmed(agent, "undo", { undo_id: undone.undo_id });
      assert.deepEqual(world.dump().schema, second.schema);
      assert.deepEqual(
        replay(rowsOf(world), { tables: [] }),
        replay(rows, manifest, (...where) => store.copies.rows(undo_id, ...where)),
      );
    },
  );
  await fc.assert(property, { seed: Number(Deno.env.get("SEED") ?? 4), numRuns: Number(Deno.env.get("RUNS") ?? 120) });
  assert.ok(ran > 50, `only ${ran} changes ran`);
});

function inAnyOrder(part) {
  if (Array.isArray(part)) return part;
  return Object.fromEntries(
    Object.entries(part).map(([name, rows]) => [name, rows.map((row) => JSON.stringify(row)).sort()]),
  );
}
