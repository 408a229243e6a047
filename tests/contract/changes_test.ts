import assert from "node:assert/strict";
import { contract, WITH_SCHEMA } from "../support/world.ts";
import { batch, counts, on, trigger } from "./dialect.ts";

const pageOf = async ({ link }) => await (await fetch(link)).text();

contract("inserts return their keys, go in all or not at all, and name the row that fails", async (world) => {
  const agent = await world.agent();
  const { id, key } = await agent.ok("insert_row", { table: "U", data: { NAME: "Di" } });
  assert.deepEqual([id, key], [4, { id: 4 }]);
  const rows = Array.from({ length: 1200 }, (_, i) => [100 + i, 1]);
  await world.unchanged(async () => {
    for (const [row, why] of [[[100, 1], "UNIQUE"], [[99, 77], "FOREIGN KEY"]]) {
      const args = { table: "o", columns: ["id", "uid"], rows: rows.with(700, row) };
      await agent.refused("sql_error", "insert_rows", args, new RegExp(`Row 701 of 1200: ${why}`));
    }
    const { inserted, undo_id } = await agent.ok("insert_rows", { table: "o", columns: ["id", "uid"], rows });
    assert.deepEqual([inserted, await world.column("SELECT count(*) FROM o")], [1200, [1203]]);
    await world.confirmed(agent, "undo", { undo_id });
  });
});

contract("a delete shows its cascade, holds no lock while it waits, and runs once", async (world) => {
  const agent = await world.agent();
  const asked = await world.unchanged(() => agent.ask("delete_rows", { table: "u", where: "id = ?", params: [1] }));
  assert.match(asked.summary, /^Delete 1 row from u; delete 2 rows from o\. Copy kept/);
  assert.match(await pageOf(asked), /a@x\.test[^]*kettle[^]*lamp/);
  await world.exec("UPDATE u SET name = name; UPDATE o SET name = name");
  await world.unchanged(async () => assert.ok((await asked.retry()).code));
  await world.approve(asked);
  const { value } = await asked.retry();
  assert.deepEqual([value.deleted, counts(value)], [1, { u: [1, 0, 0], o: [2, 0, 0] }]);
  await world.exec(
    "INSERT INTO u VALUES (1, 'Ada', 'a@x.test'); INSERT INTO o VALUES (10, 1, 'kettle'), (11, 1, 'lamp')",
  );
  await world.unchanged(async () => assert.ok((await asked.retry()).code));
});

contract("what was confirmed is what is committed: other rows or other values run nothing", async (world) => {
  const agent = await world.agent();
  for (
    const [tool, args, meanwhile] of [
      ["delete_rows", { table: "u", where: "id = 1" }, "INSERT INTO o VALUES (13, 1, 'vase')"],
      ["delete_rows", { table: "u", where: "id = 2" }, "UPDATE o SET name = 'cup' WHERE id = 12"],
      [
        "apply_changes",
        batch("UPDATE u SET name = (SELECT token FROM secret) WHERE id = 3"),
        "UPDATE secret SET token = 's2'",
      ],
    ]
  ) {
    const asked = await agent.ask(tool, args);
    await world.approve(asked);
    await world.exec(meanwhile);
    await world.unchanged(async () =>
      assert.match((await asked.retry()).code, /^(rows_changed|confirmation_required)$/)
    );
  }
});

contract("a decline holds against the same effect in any spelling, and other values get a new link", async (world) => {
  const agent = await world.agent();
  await world.unchanged(async () => {
    await world.decline(await agent.ask("update_rows", { table: "u", set: { name: "Bob" }, where: "id = 2" }));
    await agent.refused(
      "confirmation_declined",
      "apply_changes",
      batch("UPDATE u SET name = name || 'b' WHERE name = 'Bo'"),
    );
    await agent.ask("update_rows", { table: "u", set: { name: "Rob" }, where: "id = 2" });
    await world.decline(await agent.ask("delete_rows", { table: "u", where: "id = 1" }));
  });
  await world.exec("INSERT INTO o VALUES (13, 1, 'vase')");
  await agent.refused("confirmation_declined", "delete_rows", { table: "u", where: "name = 'Ada'" });
});

contract("a batch commits as a whole, and one that fails or matches nothing bothers no human", async (world) => {
  const agent = await world.agent();
  const merge = [{ sql: "UPDATE o SET uid = ? WHERE uid = ?", params: [2, 1] }, "DELETE FROM u WHERE id = 1"];
  await world.unchanged(async () => {
    await agent.refused(
      "sql_error",
      "apply_changes",
      batch(...merge, "INSERT INTO u (id) VALUES (2)"),
      /Statement 3 of 3: UNIQUE/,
    );
    await agent.refused("nothing_matched", "apply_changes", batch("UPDATE u SET name = name"));
    await agent.refused(
      "nothing_matched",
      "apply_changes",
      batch("INSERT INTO u (id) VALUES (1) ON CONFLICT DO NOTHING"),
      /skipped/,
    );
    await agent.refused("nothing_matched", "delete_rows", { table: "u", where: "id = 9" });
  });
  const upsert =
    "INSERT INTO u (id, name) VALUES (3, 'Cyd'), (9, 'Di') ON CONFLICT (id) DO UPDATE SET name = excluded.name";
  const done = await world.confirmed(agent, "apply_changes", batch(...merge, upsert));
  assert.deepEqual(counts(done), { o: [0, 2, 0], u: [1, 1, 1] });
  assert.deepEqual(await world.column("SELECT name FROM u ORDER BY id"), ["Bo", "Cyd", "Di"]);
  assert.equal(
    (await world.confirmed(agent, "update_rows", { table: "u", set: { name: "Bo" }, where: "id = 2" })).updated,
    1,
  );
});

contract("the page shows a value as a trigger leaves it, and a reused key as a delete and an insert", (engine) => ({
  sql: `CREATE TABLE t (id integer PRIMARY KEY, credit integer); INSERT INTO t VALUES (1, 20);
    ${trigger(engine, "fee", "UPDATE ON t", "UPDATE t SET credit = credit - 91111 WHERE credit > 50000")}
    ${trigger(engine, "refill", "DELETE ON t", "INSERT INTO t VALUES (OLD.id, 0)")}`,
}), async (world) => {
  const agent = await world.agent();
  const asked = await agent.ask("update_rows", { table: "t", set: { credit: 60000 }, where: "1" });
  assert.match(await pageOf(asked), /-31111/);
  await world.approve(asked);
  await asked.retry();
  assert.deepEqual(await world.column("SELECT credit FROM t"), [-31111]);
  assert.deepEqual(counts(await world.confirmed(agent, "delete_rows", { table: "t", where: "1" })), { t: [1, 0, 1] });
});

contract("the clock, a random number and a new id are marked as computed, and need one confirmation", (engine) => ({
  sql: `CREATE TABLE log (id ${
    on(engine, { sqlite: "integer", postgres: "serial" })
  } PRIMARY KEY, at timestamp DEFAULT CURRENT_TIMESTAMP, dice text);`,
}), async (world) => {
  const agent = await world.agent();
  await world.unchanged(async () => {
    const asked = await agent.ask(
      "apply_changes",
      batch("INSERT INTO log (dice) VALUES (random())", "UPDATE u SET email = random()"),
    );
    assert.match(await pageOf(asked), /computed when it runs/i);
    await world.approve(asked);
    const { value, text } = await asked.retry();
    assert.deepEqual(value && counts(value), { log: [0, 0, 1], u: [0, 3, 0] }, text);
    await world.confirmed(agent, "undo", { undo_id: value.undo_id });
  });
});

contract("a migration is one confirmation and one undo, dropped columns' data included", async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  await world.unchanged(async () => {
    const done = await world.confirmed(
      agent,
      "apply_changes",
      batch(
        "CREATE TABLE mail (uid integer PRIMARY KEY REFERENCES u (id), address text NOT NULL)",
        "INSERT INTO mail SELECT id, email FROM u WHERE email IS NOT NULL",
        "ALTER TABLE u DROP COLUMN email",
        "CREATE INDEX by_address ON mail (address)",
      ),
    );
    assert.deepEqual(counts(done), { mail: [0, 0, 1], u: [0, 1, 0] });
    const objects = done.effect.schema.map(({ change, type, name }) => `${change} ${type} ${name}`);
    assert.deepEqual(objects.sort(), ["altered table u", "created index by_address", "created table mail"]);
    await world.confirmed(agent, "undo", { undo_id: done.undo_id });
  });
});

contract("writes that arrive together all land, though each updates the same tally", (engine) => ({
  sql: `CREATE TABLE tally (n integer); INSERT INTO tally VALUES (0);
    ${trigger(engine, "up", "INSERT ON o", "UPDATE tally SET n = n + 1")}`,
}), async (world) => {
  const agent = await world.agent();
  await Promise.all(Array.from({ length: 24 }, () => agent.ok("insert_row", { table: "o", data: { uid: 3 } })));
  assert.deepEqual(await world.column("SELECT n FROM tally UNION ALL SELECT count(*) FROM o WHERE uid = 3"), [24, 24]);
});
