// What only SQLite brings to an undo: row ids, search indexes and collations.
import assert from "node:assert/strict";
import { dirname } from "node:path";
import { batch, roundTrip } from "../../../support/changes.ts";
import { test, WITH_SCHEMA } from "../../../support/world.ts";

const CREDIT = {
  sql: "ALTER TABLE u ADD credit REAL; UPDATE u SET credit = id * 10; UPDATE o SET uid = 3 WHERE id = 12;",
};

test("a row id that no column shows is no conflict", {
  sql: "CREATE TABLE k(code TEXT PRIMARY KEY, v); INSERT INTO k VALUES ('a', 1), ('b', 2), ('c', 3)",
}, async (world) => {
  const agent = await world.agent();
  const { undo_id } = await world.confirmed(
    agent,
    "apply_changes",
    batch("DELETE FROM k WHERE code = 'c'", "UPDATE k SET v = 9 WHERE code = 'b'"),
  );
  world.exec("INSERT INTO k VALUES ('d', 4); UPDATE k SET rowid = 50 WHERE code = 'b'");
  await world.confirmed(agent, "undo", { undo_id });
  assert.deepEqual(world.column("SELECT code || v FROM k ORDER BY 1"), ["a1", "b2", "c3", "d4"]);
});

test("a search index that leaves rows out stays right, and a search table keeps its settings", {
  sql:
    `CREATE TABLE doc(id INTEGER PRIMARY KEY, body, archived); CREATE VIRTUAL TABLE find USING fts5(body, content=doc, content_rowid=id);
    CREATE TRIGGER i AFTER INSERT ON doc WHEN NOT new.archived BEGIN INSERT INTO find(rowid, body) VALUES (new.id, new.body); END;
    CREATE TRIGGER d AFTER DELETE ON doc WHEN NOT old.archived BEGIN INSERT INTO find(find, rowid, body) VALUES ('delete', old.id, old.body); END;
    INSERT INTO doc VALUES (1, 'red kettle', 0), (2, 'old kettle', 1);
    CREATE VIRTUAL TABLE notes USING fts5(a, b); INSERT INTO notes VALUES ('x', 'y'), ('p', 'q'); INSERT INTO notes(notes, rank) VALUES ('rank', 'bm25(9.0, 1.0)');
    CREATE VIRTUAL TABLE old USING fts4(a); INSERT INTO old VALUES ('x'), ('y'); CREATE VIRTUAL TABLE box USING rtree(id, x0, x1); INSERT INTO box VALUES (1, 0, 1);`,
}, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  await roundTrip(
    world,
    agent,
    batch("DELETE FROM doc"),
    () => assert.deepEqual(world.column("SELECT rowid FROM find('kettle')"), []),
  );
  assert.deepEqual(world.column("SELECT rowid FROM find('kettle')"), [1]);
  await roundTrip(world, agent, { table: "notes" }, undefined, "drop_table");
  assert.deepEqual(world.column("SELECT v FROM notes_config WHERE k = 'rank'"), ["bm25(9.0, 1.0)"]);
  const { effect } = await roundTrip(
    world,
    agent,
    batch(
      ...["notes", "old"].flatMap((
        name,
      ) => [
        `UPDATE ${name} SET a = 'z' WHERE rowid = 1`,
        `DELETE FROM ${name} WHERE rowid = 2`,
        `INSERT INTO ${name}(rowid, a) VALUES (7, 'n')`,
      ]),
      "UPDATE box SET x1 = 2",
    ),
  );
  assert.deepEqual(effect.tables.map(Object.values), [["notes", 1, 1, 1], ["old", 1, 1, 1], ["box", 0, 1, 0]]);
  world.exec("INSERT INTO notes(notes) VALUES ('integrity-check')");
});

test("later rows are not handed back with a key that the change gave to another row", CREDIT, async (world) => {
  const agent = await world.agent();
  const reuse = batch("DELETE FROM u WHERE id = 3", "INSERT INTO u(name) VALUES ('Di')");
  await roundTrip(world, agent, reuse);
  const { undo_id } = await world.confirmed(agent, "apply_changes", reuse);
  world.exec("INSERT INTO o(id, uid) VALUES (13, 3)");
  await world.unchanged(() => agent.refused("undo_conflict", "undo", { undo_id }, /stranger/));
});

test("an update to a table of 1,100 columns is undone", {
  sql: `CREATE TABLE w(${Array.from({ length: 1100 }, (_, i) => `c${i}`)}); INSERT INTO w(c0) VALUES (1)`,
}, async (world) => {
  const agent = await world.agent();
  const { undo_id } = await world.confirmed(agent, "apply_changes", batch("UPDATE w SET c1099 = 7"));
  await world.confirmed(agent, "undo", { undo_id });
  assert.deepEqual(world.column("SELECT c0 || quote(c1099) FROM w"), ["1NULL"]);
});

test("a later row that points at a key in another case stands in an undo's way", {
  sql: "CREATE TABLE p(k TEXT COLLATE NOCASE PRIMARY KEY); CREATE TABLE c(k REFERENCES p)",
}, async (world) => {
  const agent = await world.agent();
  const { undo_id } = await agent.ok("insert_row", { table: "p", data: { k: "a" } });
  world.exec("INSERT INTO c VALUES ('A')");
  await world.unchanged(() => agent.refused("undo_conflict", "undo", { undo_id }, /would point at nothing/));
});

test("with no key, a row that VACUUM has renumbered is not taken for its neighbour", {
  sql:
    "CREATE TABLE e (item, state); INSERT INTO e VALUES (1, 'x'), (2, 'open'), (3, 'done'); DELETE FROM e WHERE item = 1;",
}, async (world) => {
  const agent = await world.agent();
  const { undo_id } = await world.confirmed(agent, "update_rows", {
    table: "e",
    set: { state: "done" },
    where: "item = 2",
  });
  world.exec("VACUUM");
  await world.unchanged(() => agent.refused("undo_conflict", "undo", { undo_id }, /VACUUM/));
  world.exec("UPDATE e SET item = 20 WHERE item = 2");
  assert.match((await agent.ask("undo", { undo_id })).summary, /MAY BE ANOTHER/);
});

test("a time that the clock cannot have shown is later work, also in a column that a trigger stamps", {
  sql: `CREATE TABLE t (id INTEGER PRIMARY KEY, v, at);
    CREATE TRIGGER stamp AFTER UPDATE OF v ON t BEGIN UPDATE t SET at = current_timestamp WHERE id = new.id; END;`,
}, async (world) => {
  const agent = await world.agent();
  const insert = { statements: [{ sql: "INSERT INTO t VALUES (1, 'a', current_timestamp)" }], reason: "A row" };
  const { undo_id } = await world.confirmed(agent, "apply_changes", insert);
  world.exec("UPDATE t SET at = datetime('now', '+1 year')");
  await world.unchanged(() => agent.refused("undo_conflict", "undo", { undo_id }, /"?at"? holds another value/));
});

test("a change that only just fits in memory can be undone, though its undo holds each row three times", {
  sql: `CREATE TABLE wide (id INTEGER PRIMARY KEY, state, body);
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 30000)
    INSERT INTO wide SELECT i, 'old', printf('%.2100c', 'x') FROM n;`,
  settings: { limits: { query_seconds: 120 }, undo: { max_bytes: 1e9 } },
}, async (world) => {
  const agent = await world.agent();
  const { undo_id } = await world.confirmed(agent, "apply_changes", batch("UPDATE wide SET state = 'new'"));
  const files = () => [...Deno.readDirSync(dirname(world.database))].map(({ name }) => name).sort();
  const before = files();
  await world.output("restore", undo_id);
  assert.deepEqual(world.column("SELECT count(*) FROM wide WHERE state = 'old' AND length(body) = 2100"), [30000]);
  assert.deepEqual(files(), before);
});
