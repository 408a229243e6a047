// An undo never overwrites later work, and never attaches rows to a stranger.
import assert from "node:assert/strict";
import { batch, pageText, roundTrip } from "../../../support/changes.ts";
import { test, WITH_SCHEMA } from "../../../support/world.ts";

const CREDIT = {
  sql: "ALTER TABLE u ADD credit REAL; UPDATE u SET credit = id * 10; UPDATE o SET uid = 3 WHERE id = 12;",
};
const MUG = { table: "o", where: "id = 12" };

test("rows are not handed to whoever has taken their parent's id", CREDIT, async (world) => {
  const agent = await world.agent();
  const { undo_id } = await world.confirmed(agent, "delete_rows", MUG);
  world.exec("DELETE FROM u WHERE id = 3; INSERT INTO u(name, credit) VALUES ('Di', 0)");
  await world.unchanged(async () => {
    await agent.refused("undo_conflict", "undo", { undo_id }, /u 3 .*stranger/);
    assert.match((await world.command("restore", undo_id, "--accept")).err, /u 3 .*stranger/);
  });
});

test(
  "a parent that was edited is no conflict, and one that cannot be told is left to the human",
  CREDIT,
  async (world) => {
    const agent = await world.agent();
    const edited = await world.confirmed(agent, "delete_rows", MUG);
    world.exec("UPDATE u SET email = 'c@x.test', credit = 1 WHERE id = 3");
    await world.output("restore", edited.undo_id);
    const { undo_id } = await world.confirmed(agent, "delete_rows", MUG);
    world.exec("UPDATE u SET name = 'Di', email = NULL WHERE id = 3");
    const asked = await agent.ask("undo", { undo_id });
    assert.match(await pageText(asked.link), /u 3 .*name was 'Cy' and is 'Di'.*Approve only if/);
    assert.match(
      (await world.unchanged(() => world.command("restore", undo_id))).err,
      /was 'Cy' and is 'Di'.*--accept/s,
    );
    assert.ok(!JSON.stringify(world.records()).includes("'Cy'"));
    await world.output("restore", undo_id, "--accept");
    assert.deepEqual(world.column("SELECT uid FROM o WHERE id = 12"), [3]);
  },
);

test("only the cells that were altered go back, by `restore` and by its SQL", CREDIT, async (world) => {
  const agent = await world.agent();
  for (
    const putBack of [
      (id) => world.output("restore", id),
      async (id) => world.exec(await world.output("restore", id, "--sql")),
    ]
  ) {
    const { undo_id } = await world.confirmed(agent, "update_rows", {
      table: "u",
      set: { name: "Bob" },
      where: "id = 2",
    });
    world.exec(`UPDATE u SET email = '${undo_id}' WHERE id = 2`);
    await putBack(undo_id);
    assert.deepEqual(world.column("SELECT name || ' ' || email FROM u WHERE id = 2"), [`Bo ${undo_id}`]);
  }
  const { undo_id } = await world.confirmed(agent, "apply_changes", batch("UPDATE u SET credit = credit * 2"));
  world.exec("UPDATE u SET credit = 1 WHERE id = 2");
  await world.unchanged(() => agent.refused("undo_conflict", "undo", { undo_id }, /u 2 \(id\).*"credit"/));
});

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

test("undoing an insert takes no later child or edit with it", async (world) => {
  const agent = await world.agent();
  const { undo_id } = await agent.ok("insert_row", { table: "u", data: { name: "Di" } });
  world.exec("INSERT INTO o VALUES (13, 4, 'pan')");
  await world.unchanged(() => agent.refused("undo_conflict", "undo", { undo_id }, /later rows of "o"/));
  world.exec("DELETE FROM o WHERE id = 13; UPDATE u SET email = 'd@x.test' WHERE id = 4");
  await world.unchanged(() => agent.refused("undo_conflict", "undo", { undo_id }, /u 4 .*"email"/));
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

test("a parent is known again after the change has renamed it", CREDIT, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const args = batch(
    "DELETE FROM o WHERE id = 12",
    "ALTER TABLE u RENAME TO people",
    "ALTER TABLE people RENAME id TO pid",
  );
  const { undo_id } = await world.confirmed(agent, "apply_changes", args);
  world.exec("UPDATE people SET name = 'Di', email = 'd@x.test', credit = 99 WHERE pid = 3");
  await world.unchanged(() => agent.refused("undo_conflict", "undo", { undo_id }, /people 3 .*stranger/));
});

test("defaults and flags that a stranger shares do not pass for likeness", {
  sql: `CREATE TABLE p(id INTEGER PRIMARY KEY, role DEFAULT 'user', name, active DEFAULT 1, credit DEFAULT 0);
    INSERT INTO p(name) VALUES ('Cy'); CREATE TABLE c(p REFERENCES p); INSERT INTO c VALUES (1)`,
}, async (world) => {
  const agent = await world.agent();
  const { undo_id } = await world.confirmed(agent, "delete_rows", { table: "c", where: "1" });
  world.exec("DELETE FROM p; INSERT INTO p(name) VALUES ('Di')");
  assert.match((await world.unchanged(() => world.command("restore", undo_id))).err, /was 'Cy' and is 'Di'/);
});

test("an old value beside a newer one in a foreign key must still have a parent", {
  sql: `CREATE TABLE p(a, b, PRIMARY KEY (a, b)); INSERT INTO p VALUES (1, 1), (2, 1), (2, 2);
    CREATE TABLE c(id INTEGER PRIMARY KEY, a, b, FOREIGN KEY (a, b) REFERENCES p); INSERT INTO c VALUES (1, 1, 1)`,
}, async (world) => {
  const agent = await world.agent();
  const { undo_id } = await world.confirmed(agent, "apply_changes", batch("UPDATE c SET a = 2"));
  world.exec("UPDATE c SET b = 2");
  await world.unchanged(() => agent.refused("undo_conflict", "undo", { undo_id }, /points at nothing/));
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
