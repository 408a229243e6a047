// Getting access, and losing it, under both authorities.
import assert from "node:assert/strict";
import { mock } from "node:test";
import { ALL, ENDLESS, testBoth } from "../support/world.ts";

const CALLS = {
  list_tables: [{}, "db:read"],
  describe_table: [{ table: "u" }, "db:read"],
  run_query: [{ sql: "SELECT name FROM u" }, "db:read"],
  insert_row: [{ table: "u", data: { name: "Di" } }, "db:write"],
  update_rows: [{ table: "u", set: { name: "Di" }, where: "id = 1" }, "db:delete"],
  delete_rows: [{ table: "u", where: "id = 1" }, "db:delete"],
  drop_table: [{ table: "u" }, "db:delete"],
  insert_rows: [{ table: "u", columns: ["name"], rows: [["Di"]] }, "db:write"],
  apply_changes: [{ statements: [{ sql: "DELETE FROM u" }], reason: "Tidy" }, "db:delete"],
  list_changes: [{}, "db:read"],
  undo: [{ undo_id: "undo_0" }, "db:delete"],
};

testBoth("with no token, every tool answers with a link and reveals nothing", async (world) => {
  const agent = await world.connect();
  const { tools } = await agent.client.listTools();
  assert.deepEqual(tools.map(({ name }) => name), Object.keys(CALLS));
  await world.unchanged(async () => {
    for (const [tool, [args]] of Object.entries(CALLS)) {
      const { link, text } = await agent.refused("authorization_required", tool, args);
      assert.ok(link);
      assert.doesNotMatch(text, /Ada|kettle|data\.db/);
      await agent.refused("not_authorized", tool, { ...args, agentadmit_token: "ag_at_madeup" });
    }
  });
});

testBoth("with no token, a predicate that fails or never ends is not run", async (world) => {
  const agent = await world.connect();
  const { text } = await agent.refused("authorization_required", "list_tables");
  for (const where of ["nope = 1", `id = (${ENDLESS})`]) {
    assert.equal((await agent.call("delete_rows", { table: "u", where })).text, text);
  }
});

testBoth("a granted agent reads and writes, and each call is attributed to it", async (world) => {
  const first = await world.agent(ALL, { agent: "analyst" });
  const second = await world.agent(["db:read"], { agent: "reporter" });
  assert.deepEqual(await first.rows("SELECT name FROM u"), [["Ada"], ["Bo"], ["Cy"]]);
  const { undo_id, ...added } = await first.ok("insert_row", { table: "u", data: { name: "Di" } });
  assert.deepEqual([added, undo_id.slice(0, 5)], [{ inserted: 1, id: 4, key: { id: 4 } }, "undo_"]);
  assert.deepEqual(await second.rows("SELECT count(*) FROM u"), [[4]]);
  const allowed = world.records().filter(({ event, verdict }) => event === "call" && verdict === "allowed");
  assert.deepEqual(allowed.map(({ agent, tool, scope, summary }) => [agent, tool, scope, summary]), [
    ["analyst", "run_query", "db:read", "Read: SELECT name FROM u"],
    ["analyst", "insert_row", "db:write", "Insert 1 row into u with name"],
    ["reporter", "run_query", "db:read", "Read: SELECT count(*) FROM u"],
  ]);
});

testBoth("a missing scope is refused by name", async (world) => {
  const agent = await world.connect();
  await world.unchanged(async () => {
    for (const [tool, [args, scope]] of Object.entries(CALLS)) {
      await world.grant(agent, ALL.filter((other) => other !== scope));
      await agent.refused("insufficient_scope", tool, args, new RegExp(`needs ${scope},`));
      if (world.service) await agent.call("list_tables");
    }
    await world.grant(agent, ["db:read", "db:delete"]);
    await agent.refused("insufficient_scope", "update_rows", CALLS.update_rows[0], /needs db:write,/);
  });
});

testBoth("after `revoke` the very next call is refused, even with an approval in hand", async (world) => {
  const agent = await world.agent();
  const asked = await agent.ask("delete_rows", { table: "u", where: "id = 1" });
  await world.approve(asked);
  const [id] = /(grant|conn)_\w+/.exec(await world.output("grants"));
  assert.match(await world.output("revoke", id), /Revoked/);
  await agent.refused("not_authorized", "list_tables", {}, /revoked.*without agentadmit_token/);
  assert.equal((await world.unchanged(asked.retry)).code, "not_authorized");
  assert.match(await world.output("grants"), /No agent has access/);
  assert.match(await world.output("grants", "--all"), /revoked/);
  assert.equal(world.records().filter(({ event }) => event === "revocation").length, 1);
  await (await world.grant(agent)).ok("list_tables");
});

testBoth("a grant ends when its time is up", async (world) => {
  const agent = await world.agent();
  await agent.ok("list_tables");
  mock.timers.enable({ apis: ["Date"], now: Date.now() + 3590_000 });
  world.defer(() => mock.timers.reset());
  await agent.ok("list_tables");
  mock.timers.tick(11_000);
  await agent.refused("not_authorized", "list_tables", {}, /expired.*without agentadmit_token/);
});

testBoth("a call ceiling holds for calls that arrive together", async (world) => {
  const agent = await world.agent(ALL, { ceiling: 3 });
  const replies = await Promise.all(
    Array.from({ length: 6 }, () => agent.call("insert_row", { table: "u", data: {} })),
  );
  assert.deepEqual(replies.map(({ code }) => code).filter(Boolean), Array(3).fill("bound_exceeded"));
  assert.deepEqual(world.column("SELECT count(*) FROM u"), [6]);
});

testBoth("a grant survives a restart, and works for its own database only", async (world) => {
  const agent = await world.agent();
  await agent.ok("list_tables");
  await Object.assign(await world.connect(), { token: agent.token }).ok("list_tables");
  Deno.copyFileSync(world.database, `${world.folder}/other.db`);
  world.configure({ database: "other.db" });
  const elsewhere = Object.assign(await world.connect(), { token: agent.token });
  await elsewhere.refused("not_authorized", "list_tables", {}, /another database/);
});
