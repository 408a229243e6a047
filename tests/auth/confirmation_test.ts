// What the human confirms is what happens, once, under both authorities.
import assert from "node:assert/strict";
import { mock } from "node:test";
import { ALL, testBoth } from "../support/world.ts";

const KETTLE = { table: "o", where: "id = 10" };
const orders = (world) => world.column("SELECT id FROM o");

testBoth("a delete waits for the human, who sees its cascade, and then runs", async (world) => {
  const agent = await world.agent();
  const asked = await world.unchanged(() => agent.ask("delete_rows", { table: "u", where: "id = 1" }));
  assert.equal(asked.summary, "Delete 1 row from u; delete 2 rows from o. Copy kept 7 days. Where id = 1");
  if (world.service) assert.equal(world.service.actionAt(asked.link).summary, asked.summary);
  assert.match((await world.unchanged(asked.retry)).text, /^confirmation_required: The human has not confirmed yet/);

  await world.approve(asked);
  const { deleted, effect, confirmed_by, undo_id } = (await asked.retry()).value;
  assert.equal(deleted, 1);
  assert.deepEqual(effect.tables.map(({ table, deleted }) => [table, deleted]), [["u", 1], ["o", 2]]);
  assert.match(`${confirmed_by} ${undo_id}`, /^(passkey:|owner_)\w+ undo_\w+$/);
  assert.deepEqual(orders(world), [12]);
});

testBoth("a drop shows the rows, cascades and objects that go with it", {
  sql: "CREATE INDEX by_name ON u(name); CREATE VIEW names AS SELECT name FROM u;",
}, async (world) => {
  const { summary, dropped, rows_lost } = await world.confirmed(await world.agent(), "drop_table", { table: "U" });
  assert.equal(
    summary,
    "Drop table u with its 3 rows; delete 3 rows from o; drop index by_name; break view names, foreign key of o. Copy kept 7 days.",
  );
  assert.deepEqual([dropped, rows_lost, orders(world)], ["u", 3, []]);
});

testBoth("an update goes the same way, and its approval does not cover other values", async (world) => {
  const agent = await world.agent();
  const asked = await agent.ask("update_rows", { table: "u", set: { name: "Al" }, where: "id = ?", params: [1] });
  assert.equal(asked.summary, "Update 1 row in u (set name). Copy kept 7 days. Where (params not shown) id = ?");
  await world.approve(asked);
  assert.equal((await world.unchanged(() => asked.retry({ set: { name: "Mal" } }))).code, "confirmation_required");
  // The newer request has withdrawn the older one, approved though it was.
  const again = await world.unchanged(asked.retry);
  assert.match(again.text, /^confirmation_required: .*replaced it with a newer request/);
  await world.approve(again);
  assert.equal((await asked.retry({ action_attestation_id: again.attestation })).value.updated, 1);
  assert.deepEqual(world.column("SELECT name FROM u"), ["Al", "Bo", "Cy"]);
});

testBoth(
  "an agent can correct an update that is still waiting, and is stopped from storing a formula",
  async (world) => {
    const agent = await world.agent();
    await agent.refused("invalid_arguments", "update_rows", { ...KETTLE, set: { uid: "uid + 1" } }, /not expressions/);
    await agent.ask("update_rows", { ...KETTLE, set: { name: "pott" } });
    await world.confirmed(agent, "update_rows", { ...KETTLE, set: { name: "pot" } });
    assert.deepEqual(world.column("SELECT name FROM o"), ["pot", "lamp", "mug"]);
  },
);

testBoth("an approval covers its own call only, and runs once", async (world) => {
  const agent = await world.agent();
  const asked = await agent.ask("delete_rows", KETTLE);
  await world.approve(asked);
  assert.equal((await world.unchanged(() => asked.retry({ where: "id = 11" }))).code, "confirmation_required");
  const other = await world.agent();
  await other.refused("confirmation_required", "delete_rows", { ...KETTLE, action_attestation_id: asked.attestation });

  const twin = Object.assign(await world.connect(), { token: agent.token });
  const again = twin.call("delete_rows", { ...KETTLE, action_attestation_id: asked.attestation });
  const replies = await Promise.all([asked.retry(), asked.retry(), again]);
  assert.equal(replies.filter(({ value }) => value).length, 1);
  assert.deepEqual(orders(world), [11, 12]);

  world.exec("INSERT INTO o VALUES (10, 1, 'kettle')");
  assert.match((await world.unchanged(asked.retry)).text, /^confirmation_required: That confirmation was used already/);
});

for (
  const [change, sql] of Object.entries({
    "a matching row is added": "INSERT INTO u VALUES (4, 'Ada', NULL)",
    "a row is swapped for another":
      "UPDATE u SET name = iif(id = 2, 'Ada', 'x') WHERE id < 3; UPDATE o SET uid = 3 - uid",
    "a cascaded row is swapped": "UPDATE o SET uid = 3 - uid WHERE id > 10",
    "a doomed row is edited": "UPDATE u SET email = 'new' WHERE id = 1",
    "a trigger is added": "CREATE TRIGGER t AFTER DELETE ON u BEGIN DELETE FROM secret; END",
  })
) {
  testBoth(`the human is asked again when ${change}`, async (world) => {
    const asked = await (await world.agent()).ask("delete_rows", { table: "u", where: "name = 'Ada'" });
    await world.approve(asked);
    world.exec(sql);
    const again = await world.unchanged(asked.retry);
    assert.equal(again.code, "confirmation_required");
    assert.notEqual(again.attestation, asked.attestation);
    await world.approve(again);
    assert.ok((await asked.retry({ action_attestation_id: again.attestation })).value);
  });
}

testBoth("unrelated writes and triggers that write the time or a random value do not get in the way", {
  sql: `CREATE TABLE log(id INTEGER PRIMARY KEY, at); ALTER TABLE u ADD touched;
    CREATE TRIGGER t AFTER DELETE ON o BEGIN
      INSERT INTO log(at) VALUES (random()); UPDATE u SET touched = random() WHERE id = old.uid; END;`,
}, async (world) => {
  const asked = await (await world.agent()).ask("delete_rows", KETTLE);
  assert.match(asked.summary, /insert 1 row into log/);
  assert.match(asked.summary, /update 1 row in u/);
  await world.approve(asked);
  world.exec("DELETE FROM o WHERE id = 12; INSERT INTO log(at) VALUES (1); CREATE TABLE new(x)");
  assert.equal((await asked.retry()).value.deleted, 1);
});

testBoth("a decline holds for every spelling until its window ends, and a narrower call can be made", async (world) => {
  const agent = await world.agent();
  const asked = await agent.ask("delete_rows", { table: "o", where: "uid=1" });
  await world.decline(asked);
  await world.unchanged(async () => {
    for (const changes of [{ where: "uid = 1" }, {}, { table: "O", where: "id IN (?, ?)", params: [10, 11] }]) {
      for (const action_attestation_id of [undefined, asked.attestation]) {
        const { code, link } = await asked.retry({ ...changes, action_attestation_id });
        assert.deepEqual([code, link], ["confirmation_declined", undefined]);
      }
    }
    await agent.ask("delete_rows", KETTLE);
  });
  world.exec("INSERT INTO o VALUES (13, 1, 'pan')");
  assert.equal((await asked.retry()).code, "confirmation_declined");
  assert.equal(world.records().filter(({ event }) => event === "decline").length, 1);

  mock.timers.enable({ apis: ["Date"], now: Date.now() + 15 * 60_000 + 1000 });
  world.defer(() => mock.timers.reset());
  assert.equal((await world.unchanged(asked.retry)).code, "confirmation_required");
});

testBoth("a decline cannot be shaken off by adding a row first", async (world) => {
  const agent = await world.agent();
  for (
    const [tool, args, respelt] of [
      ["delete_rows", { table: "u", where: "id=3" }, { where: "id = 3" }],
      ["drop_table", { table: "o" }, { table: "O" }],
    ]
  ) {
    const asked = await agent.ask(tool, args);
    await world.decline(asked);
    await agent.ok("insert_row", { table: "o", data: { uid: 3 } });
    assert.equal((await world.unchanged(() => asked.retry(respelt))).code, "confirmation_declined");
  }
});

testBoth("while one spelling waits, another is told to repeat it", async (world) => {
  const agent = await world.agent();
  await agent.ok("list_tables");
  const [first, second] = await Promise.all(
    ["id = 10", "id=10"].map((where) => agent.call("delete_rows", { table: "o", where })),
  );
  assert.deepEqual([first.code, second.code], ["confirmation_required", "confirmation_pending"]);
  assert.equal(second.attestation, first.attestation);
});

testBoth("an approval expires", async (world) => {
  const asked = await (await world.agent()).ask("delete_rows", KETTLE);
  await world.approve(asked);
  mock.timers.enable({ apis: ["Date"], now: Date.now() + 16 * 60_000 });
  world.defer(() => mock.timers.reset());
  assert.match((await world.unchanged(asked.retry)).text, /^confirmation_required: That confirmation has expired/);
});

testBoth("a call that would fail or matches nothing never reaches the human", {
  sql: `CREATE TABLE p(id INTEGER PRIMARY KEY); INSERT INTO p VALUES (1), (2);
    CREATE TABLE now(p REFERENCES p); INSERT INTO now VALUES (1);
    CREATE TABLE later(p REFERENCES p DEFERRABLE INITIALLY DEFERRED); INSERT INTO later VALUES (2);`,
}, async (world) => {
  const agent = await world.agent();
  await world.unchanged(async () => {
    await agent.refused("sql_error", "drop_table", { table: "p" }, /FOREIGN KEY/);
    for (const where of ["id = 1", "id = 2"]) {
      await agent.refused("sql_error", "delete_rows", { table: "p", where }, /FOREIGN KEY/);
    }
    await agent.refused("sql_error", "update_rows", { table: "u", set: { id: 3 }, where: "id = 2" }, /UNIQUE/);
    await agent.refused("nothing_matched", "delete_rows", { table: "u", where: "id = 9" });
    for (
      const where of ["", null, " ", "1) OR (1", "1; DROP TABLE o", "1\0 AND id = 1", "1 -- AND id = 1", "1 /* x */"]
    ) {
      await agent.refused("invalid_arguments", "delete_rows", { table: "u", where });
    }
  });
  assert.ok(!world.records().some(({ verdict }) => verdict === "confirmation_required"));
  assert.ok(!world.service?.sent("verify").some(({ scope_used }) => scope_used === "db:delete"));
});

testBoth("without db:read, a predicate reads its own table only and errors say nothing", async (world) => {
  const agent = await world.agent(ALL.slice(1));
  await world.unchanged(async () => {
    await agent.refused("not_permitted", "delete_rows", { table: "u", where: "(SELECT token FROM secret) = 's1'" });
    const { text } = await agent.refused("sql_error", "delete_rows", { table: "u", where: "json_extract('{}', name)" });
    assert.doesNotMatch(text, /Ada/);
  });
  const { link } = await agent.ask("delete_rows", { table: "u", where: "id = 1" });
  if (!world.service) assert.doesNotMatch(await (await fetch(link)).text(), /Ada|kettle/);
});

testBoth("whatever the names and the predicate, the summary fits, leads with the effect and marks its cuts", {
  sql: Array.from(
    { length: 30 },
    (_, i) =>
      `CREATE TABLE "child ${i} \u202e${"x".repeat(50)}"(u REFERENCES u ON DELETE CASCADE);
     INSERT INTO "child ${i} \u202e${"x".repeat(50)}" VALUES (1);`,
  ).join(""),
}, async (world) => {
  const where = `id = 1\nAND name <> '\u001b[2J${"😀".repeat(300)}'`;
  const { summary } = await world.confirmed(await world.agent(), "delete_rows", { table: "u", where });
  assert.ok(summary.length <= 200 && summary.isWellFormed(), summary);
  assert.match(
    summary,
    /^Delete 1 row from u; delete 2 rows from o;.* more tables\. Copy kept 7 days\. Where id = 1\\nAND.*…$/,
  );
  assert.doesNotMatch(summary, /[\p{Cc}\p{Cf}]/u);
  assert.equal([...summary.matchAll(/delete (\d+) row/gi)].reduce((sum, [, count]) => sum + Number(count), 0), 33);
});
