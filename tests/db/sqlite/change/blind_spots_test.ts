// Where SQLite does something without telling its authorizer or a trigger, the rehearsal still has to know.
import assert from "node:assert/strict";
import { batch, counts, roundTrip } from "../../../support/changes.ts";
import { test, WITH_SCHEMA } from "../../../support/world.ts";

const COPIES = { sql: "CREATE TABLE vault(token TEXT); INSERT INTO vault VALUES ('s1'); CREATE TABLE y(a TEXT)" };

for (const settings of [{ hide: ["vault"] }, { only: ["y"] }]) {
  test(
    `a table is not copied whole past ${Object.keys(settings)}, however it is bracketed`,
    { ...COPIES, settings },
    async (world) => {
      const agent = await world.agent();
      for (const depth of [0, 1, 7, 30]) {
        const args = batch(`INSERT INTO y SELECT * FROM ${"(".repeat(depth)}vault${")".repeat(depth)}`);
        await world.unchanged(() => agent.refused("not_permitted", "apply_changes", args));
      }
    },
  );
}

test("a column named rowid hides no update", {
  sql: "CREATE TABLE t(k TEXT PRIMARY KEY, v); INSERT INTO t VALUES ('a', 1), ('b', 2)",
}, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const steps = ["ALTER TABLE t ADD rowid", "UPDATE t SET v = 9", "ALTER TABLE t DROP rowid"];
  for (const statements of [steps, steps.slice(0, 2)]) {
    await roundTrip(world, agent, batch(...statements), (result) => assert.deepEqual(counts(result), ["t -0 ~2 +0"]));
  }
});

test("a row that REPLACE removes through a key's default is seen", {
  sql: "CREATE TABLE t(k TEXT NOT NULL DEFAULT 'a' PRIMARY KEY, v); INSERT INTO t VALUES ('a', 'old')",
}, async (world) => {
  const check = (result) => assert.deepEqual(counts(result), ["t -1 ~0 +1"]);
  await roundTrip(world, await world.agent(), batch("REPLACE INTO t VALUES (NULL, 'new')"), check);
});

test("rows that a rebuild merges under one key are shown as lost, and come back", {
  sql: "CREATE TABLE k(a TEXT PRIMARY KEY, v); INSERT INTO k VALUES ('1', 'p'), ('01', 'p')",
}, async (world) => {
  const args = batch(
    "CREATE TABLE n(a INTEGER PRIMARY KEY, v)",
    "INSERT OR IGNORE INTO n SELECT * FROM k",
    "DROP TABLE k",
    "ALTER TABLE n RENAME TO k",
  );
  await roundTrip(world, await world.agent(WITH_SCHEMA), args, (result) => assert.match(counts(result)[0], /^k -2/));
});

test("a rename after a rebuild takes the foreign keys along", async (world) => {
  const args = batch(
    "CREATE TABLE n(id INTEGER PRIMARY KEY, name TEXT, email TEXT)",
    "INSERT INTO n SELECT id, name, email FROM u",
    "DROP TABLE u",
    "ALTER TABLE n RENAME TO u",
    "ALTER TABLE u RENAME TO people",
  );
  await world.confirmed(await world.agent(WITH_SCHEMA), "apply_changes", args);
  assert.deepEqual(world.column("SELECT \"table\" FROM pragma_foreign_key_list('o')"), ["people"]);
});

test("a value is not taken for computed because the clock or a new id is near it", {
  sql: "CREATE TABLE l(amount, at); INSERT INTO l VALUES (5, '2020-01-01')",
}, async (world) => {
  const agent = await world.agent();
  const cases = [
    [
      ["UPDATE u SET email = (SELECT sum(amount) FROM l WHERE at < datetime('now')) WHERE id = 2"],
      "UPDATE l SET amount = 900",
    ],
    [
      ["INSERT INTO u(name) VALUES ('Di')", "UPDATE o SET uid = (SELECT id FROM u WHERE name = 'Cy') WHERE id = 10"],
      "UPDATE u SET name = 'Cyd' WHERE id = 3; UPDATE u SET name = 'Cy' WHERE id = 2",
    ],
  ];
  for (const [statements, drift] of cases) {
    const asked = await agent.ask("apply_changes", batch(...statements));
    await world.approve(asked);
    world.exec(drift);
    assert.equal((await world.unchanged(() => asked.retry())).code, "confirmation_required");
  }
});

test("a random value runs on one approval through a view, a cascade and a rename", {
  sql: `CREATE TABLE p(k TEXT PRIMARY KEY); INSERT INTO p VALUES ('a');
    CREATE TABLE c(k REFERENCES p ON UPDATE CASCADE); INSERT INTO c VALUES ('a');
    CREATE VIEW w AS SELECT id, email FROM u;
    CREATE TRIGGER wu INSTEAD OF UPDATE ON w BEGIN UPDATE u SET email = new.email WHERE id = old.id; END`,
}, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  for (
    const statements of [
      ["UPDATE w SET email = random()"],
      ["UPDATE p SET k = hex(randomblob(8))"],
      ["ALTER TABLE o ADD t", "UPDATE o SET t = random()", "ALTER TABLE o RENAME t TO token"],
    ]
  ) await roundTrip(world, agent, batch(...statements));
});
