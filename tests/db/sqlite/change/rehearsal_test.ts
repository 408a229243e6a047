// Over generated schemas, what the human is told is what happens, and a restore undoes it.
import assert from "node:assert/strict";
import * as fc from "fast-check";
import { Store } from "../../../../auth/store/store.ts";
import { controlsFor } from "../../../../tools/server/controls.ts";
import { PROGRAM } from "../../../support/process.ts";
import { test } from "../../../support/world.ts";

const IDS = [1, 2, 3, 4];
const one = (...choices) => fc.constantFrom(...choices);
const KEYS = {
  rowid: ["id INTEGER PRIMARY KEY", ""],
  counted: ["id INTEGER PRIMARY KEY AUTOINCREMENT", ""],
  keyless: ["id INT UNIQUE", ""],
  replacing: ["id INT UNIQUE ON CONFLICT REPLACE", ""],
  clustered: ["id TEXT PRIMARY KEY", "WITHOUT ROWID"],
};

const table = fc.record({
  key: one(...Object.keys(KEYS)),
  parent: fc.nat(2),
  action: one("CASCADE", "CASCADE", "SET NULL", "NO ACTION", "NO ACTION DEFERRABLE INITIALLY DEFERRED"),
  rows: fc.tuple(...IDS.map(() => fc.tuple(one("NULL", ...IDS), one("NULL", 1, 2.5, "'a'", "x'00'")))),
});
const trigger = fc.record({
  when: one("BEFORE DELETE", "AFTER DELETE", "BEFORE UPDATE", "AFTER UPDATE"),
  on: fc.nat(2),
  target: fc.nat(2),
  body: one(
    "INSERT INTO log VALUES (old.id)",
    "DELETE FROM @ WHERE id = old.id + 1",
    "UPDATE @ SET v = 'touched' WHERE id = old.id",
    "REPLACE INTO @ (id, v) VALUES (4, 'replaced')",
    "SELECT RAISE(IGNORE) WHERE old.id = 2",
  ),
});
const where = one("1", "id = 1", "id > 2", "p IS NULL", "v = 'a' OR id = 2", "id IN (SELECT p FROM t1)");
const call = fc.oneof(
  fc.tuple(one("delete_rows"), fc.record({ where })),
  fc.tuple(
    one("update_rows"),
    fc.record({ where, set: one({ v: "new" }, { p: null, v: "new" }, { id: 9 }, { id: 3 }) }),
  ),
  fc.tuple(one("drop_table"), one({})),
);

/** `tag` follows each row through any change of its key, which is how the dumps are compared. */
function schemaOf(tables, triggers) {
  return [
    "PRAGMA foreign_keys = OFF; BEGIN; CREATE TABLE log(id, tag DEFAULT 'new')",
    ...tables.flatMap(({ key, parent, action, rows }, i) => [
      `DROP TABLE IF EXISTS t${i}`,
      `CREATE TABLE t${i}(${KEYS[key][0]}, p REFERENCES t${parent}(id) ON UPDATE CASCADE ON DELETE ${action}, v,
         tag DEFAULT 'new') ${KEYS[key][1]}`,
      `INSERT INTO t${i} VALUES ${rows.map((cells, row) => `(${IDS[row]}, ${cells}, 'row${row}')`)}`,
    ]),
    ...triggers.map(({ when, on, target, body }, i) =>
      `CREATE TRIGGER g${i} ${when} ON t${on} BEGIN ${
        body.replace("@", `t${target}`).replace("INTO log", "INTO log(id)")
      }; END`
    ),
    "COMMIT",
  ].join(";").replace("BEGIN;", "BEGIN; DROP TABLE IF EXISTS log;");
}

function difference(before, after = []) {
  const tagOf = (row) => row.split("|").at(-1);
  const fate = (row) => after.includes(row) ? "same" : after.map(tagOf).includes(tagOf(row)) ? "updated" : "deleted";
  const count = (wanted) => before.filter((row) => fate(row) === wanted).length;
  return {
    deleted: count("deleted"),
    updated: count("updated"),
    inserted: after.length - before.length + count("deleted"),
  };
}

test("property: the rehearsed effect is the difference between dumps, and restore undoes it", {
  base: "PRAGMA journal_mode = WAL",
}, async (world) => {
  const agent = await world.agent();
  using store = new Store(world.stateDir);
  let ran = 0;
  const cases = [fc.tuple(table, table, table), fc.array(trigger, { maxLength: 2 }), fc.nat(2), call];
  const property = fc.asyncProperty(...cases, async (tables, triggers, target, [tool, rest]) => {
    world.exec(schemaOf(tables, triggers));
    const [before, args] = [world.dump(), { table: `t${target}`, ...rest }];
    const asked = await agent.call(tool, args);
    assert.deepEqual(world.dump(), before);
    if (asked.code !== "confirmation_required") return assert.match(asked.code, /^(sql_error|nothing_matched)$/);

    await world.approve(asked);
    const { effect, undo_id } = await agent.ok(tool, { ...args, action_attestation_id: asked.attestation });
    const after = world.dump();
    const rewrites = /REPLACE/.test(before.schema.join());
    for (const name of ["t0", "t1", "t2", "log"]) {
      const told = effect.tables.find(({ table }) => table === name) ?? { deleted: 0, updated: 0, inserted: 0 };
      const seen = difference(before.rows[name], after.rows[name]);
      assert.equal(told.inserted - told.deleted, seen.inserted - seen.deleted, name);
      // A row replaced under its own key is told as updated, and so is one written with the values that it had.
      assert.ok(rewrites || told.deleted === seen.deleted, name);
      assert.ok(told.deleted + told.updated >= seen.deleted + seen.updated, name);
      if (triggers.length === 0 && !rewrites && !rest.set?.id) assert.deepEqual(told, { ...told, ...seen }, name);
    }
    await controlsFor(await world.config(), store, PROGRAM).restore(undo_id, {});
    assert.deepEqual(world.dump(), before);
    ran++;
  });
  await fc.assert(property, { seed: 3, numRuns: 200 });
  assert.ok(ran > 80, `only ${ran} changes ran`);
});
