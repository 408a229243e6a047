// What MCP clients need: portable schemas, lenient arguments, and a link that they can open themselves.
import assert from "node:assert/strict";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { test, testBoth } from "../../support/world.ts";

const KETTLE = { table: "o", where: "id = 10" };

test("tools/list is small, annotated, and uses only keywords that every client accepts", async (world) => {
  const { client } = await world.connect();
  const { tools } = await client.listTools();
  const read = tools.map(({ name, description, inputSchema }) => ({ name, description, inputSchema }));
  assert.ok(JSON.stringify(read).length < 7000);
  const check = ({ type, properties = {}, items, ...rest }) => {
    assert.ok(type === undefined || typeof type === "string");
    assert.equal(type === "array", items !== undefined);
    assert.deepEqual(Object.keys(rest).filter((key) => key !== "description" && key !== "required"), []);
    [...Object.values(properties), ...items ? [items] : []].forEach(check);
  };
  for (const { name, title, inputSchema, outputSchema, annotations } of tools) {
    [inputSchema, outputSchema].forEach((schema) => check(JSON.parse(JSON.stringify(schema))));
    assert.ok(title && Object.values(inputSchema.properties).every(({ type }) => type), name);
    assert.equal(annotations.readOnlyHint, /^(list|describe|run)/.test(name));
    assert.equal(annotations.destructiveHint, /^(update|delete|drop|apply|undo)/.test(name));
  }
  assert.match(client.getInstructions(), /agentadmit_token.*action_attestation_id/);
});

test("arguments may come as strings, null or empty", async (world) => {
  const agent = await world.agent();
  const sql = "SELECT id FROM u WHERE id > ?";
  assert.deepEqual((await agent.ok("run_query", { sql, params: "[0]", offset: "2" })).rows, [[3]]);
  for (const nothing of [null, ""]) {
    await agent.ok("run_query", { sql: "SELECT 1", params: nothing, offset: nothing, action_attestation_id: nothing });
  }
  await agent.ok("insert_row", { table: "u", data: '{"name":"007"}' });
  assert.deepEqual(await agent.rows("SELECT name FROM u WHERE id = 4"), [["007"]]);
});

test("a malformed call is refused by the argument's name, and is attributed", async (world) => {
  const agent = await world.agent();
  await world.unchanged(async () => {
    await agent.refused("invalid_arguments", "run_query", {}, /sql: It is missing/);
    await agent.refused("invalid_arguments", "run_query", { sql: "SELECT 1", offset: -1 }, /offset/);
    await agent.refused("invalid_arguments", "run_query", { sql: "SELECT 1".padEnd(100_001) }, /over 100000/);
    await agent.refused("invalid_arguments", "insert_row", { table: "u", data: [1] }, /data/);
    await agent.refused("invalid_arguments", "update_rows", { table: "u", set: {}, where: "1" }, /set/);
    await agent.refused("invalid_arguments", "drop_table", { table: "u", where: "id = 1" }, /no argument "where"/);
  });
  assert.match(world.records().at(-1).connection, /^grant_/);
  await assert.rejects(agent.call("run_qeury"), /Did you mean "run_query"/);
});

async function eliciting(world, respond, elicitation = { url: {} }) {
  const agent = await world.connect({ capabilities: { elicitation } });
  agent.client.setRequestHandler(ElicitRequestSchema, ({ params }) => respond({ link: params.url }));
  return await world.grant(agent);
}

testBoth("with URL elicitation, one call finishes once the human has confirmed", async (world) => {
  const agent = await eliciting(world, async (asked) => (await world.approve(asked), { action: "accept" }));
  assert.equal((await agent.ok("delete_rows", KETTLE)).deleted, 1);
  assert.deepEqual(world.column("SELECT id FROM o"), [11, 12]);
});

testBoth("two calls that wait on one approval run it once, and ask about no stale rows", async (world) => {
  const links = [];
  const agent = await eliciting(world, async (asked) => {
    if (links.push(asked) === 2) await world.approve(links[0]);
    return { action: "accept" };
  });
  await agent.ok("list_tables");
  const replies = await Promise.all([1, 2].map(() => agent.call("delete_rows", KETTLE)));
  assert.deepEqual(replies.map(({ code }) => code).sort(), ["nothing_matched", undefined]);
});

testBoth("with URL elicitation, a decline on the page ends the wait", async (world) => {
  const agent = await eliciting(world, async (asked) => (await world.decline(asked), { action: "accept" }));
  await world.unchanged(() => agent.refused("confirmation_declined", "delete_rows", KETTLE));
});

for (
  const [behaviour, respond, capability] of [
    ["accepts", () => ({ action: "accept" })],
    ["declines", () => ({ action: "decline" })],
    ["ignores", () => new Promise(() => {})],
    ["fails on", () => Promise.reject(new Error("no"))],
    ["cannot show", () => assert.fail("it was offered"), { form: {} }],
  ]
) {
  test(`a client that ${behaviour} the elicitation approves nothing, and the link still works`, {
    settings: { limits: { confirm_wait_seconds: 0.5 } },
  }, async (world) => {
    const agent = await eliciting(world, respond, capability);
    const asked = await world.unchanged(() => agent.ask("delete_rows", KETTLE));
    await world.approve(asked);
    assert.equal((await asked.retry()).value.deleted, 1);
  });
}
