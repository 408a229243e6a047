// The owner's `restore`, and how long a copy is kept.
import assert from "node:assert/strict";
import { mock } from "node:test";
import { contract } from "../support/world.ts";
import { trigger } from "./dialect.ts";

const ADA = { table: "u", where: "id = 1" };

contract("a restore refuses as a whole, says why, and can still print the rows", async (world) => {
  const agent = await world.agent();
  const refuses = async (id, since, why, mend) => {
    await world.exec(since);
    const { code, err } = await world.unchanged(() => world.command("restore", id, "--accept"));
    assert.equal(code, 1);
    assert.match(err, why);
    if (mend) await world.exec(mend);
  };
  const { undo_id } = await world.confirmed(agent, "delete_rows", { table: "o", where: "uid = 1" });
  await refuses(undo_id, "INSERT INTO o VALUES (11, 2, 'new')", /with what "o" holds/, "DELETE FROM o WHERE id = 11");
  await refuses(undo_id, "UPDATE u SET name = 'Zed', email = 'z@x.test' WHERE id = 1", /u 1 .*stranger/);
  await refuses(undo_id, "DELETE FROM u WHERE id = 1", /foreign key/, "INSERT INTO u VALUES (1, 'Ada', 'a@x.test')");
  await refuses(undo_id, "ALTER TABLE o ADD price integer", /schema of "o" has changed/);
  assert.match(await world.output("restore", undo_id, "--sql"), /'kettle'/);

  const emptied = await world.confirmed(agent, "delete_rows", { table: "secret", where: "1" });
  await refuses(emptied.undo_id, trigger(world.engine, "t", "INSERT ON secret", "DELETE FROM o"), /changed since/);
  const dropped = await world.confirmed(agent, "drop_table", { table: "o" });
  await refuses(dropped.undo_id, "CREATE TABLE O (x integer)", /exists again/);
});

contract("only the cells that were altered go back, by `restore` and by its SQL", async (world) => {
  const agent = await world.agent();
  const restore = (...args) => world.output("restore", ...args);
  for (const putBack of [restore, async (id) => await world.exec(await restore(id, "--sql"))]) {
    const { undo_id } = await world.confirmed(agent, "update_rows", { ...ADA, set: { name: "Al" } });
    await world.exec(`UPDATE u SET email = '${undo_id}' WHERE id = 1`);
    await putBack(undo_id);
    assert.deepEqual(await world.column("SELECT name || ' ' || email FROM u WHERE id = 1"), [`Ada ${undo_id}`]);
  }
});

const stateHolds = (world, text) =>
  [...Deno.readDirSync(world.stateDir)].some(({ name }) =>
    Deno.readTextFileSync(`${world.stateDir}/${name}`).includes(text)
  );

contract("a purged copy leaves no trace of its rows in the state folder", async (world) => {
  const { undo_id } = await world.confirmed(await world.agent(), "delete_rows", ADA);
  assert.ok(stateHolds(world, "kettle"));
  await world.output("restore", undo_id, "--purge");
  assert.ok(!stateHolds(world, "kettle"));
  assert.match((await world.command("restore", undo_id)).err, /no copy/);
});

contract("a copy is erased once it has expired", async (world) => {
  await world.confirmed(await world.agent(), "delete_rows", ADA);
  mock.timers.enable({ apis: ["Date"], now: Date.now() + 7 * 86_400_000 - 60_000 });
  world.defer(() => mock.timers.reset());
  await world.connect();
  assert.ok(stateHolds(world, "kettle"));
  mock.timers.tick(61_000);
  await world.connect();
  assert.ok(!stateHolds(world, "kettle"));
});

contract("above the size limit the human is told beforehand that there is no copy", {
  settings: { undo: { max_bytes: 30 } },
}, async (world) => {
  const asked = await (await world.agent()).ask("delete_rows", ADA);
  assert.match(asked.summary, /NO COPY is kept/);
  assert.match(await (await fetch(asked.link)).text(), /cannot be undone/);
  await world.approve(asked);
  assert.equal((await asked.retry()).value.undo_id, null);
  assert.match(await world.output("restore"), /No rows are kept/);
});
