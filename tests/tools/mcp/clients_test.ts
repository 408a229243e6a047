// What MCP clients need: portable schemas, lenient arguments, and a link that they can open themselves.
import assert from "node:assert/strict";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Agent } from "../../support/agent.ts";
import { ENV, until } from "../../support/process.ts";
import { test, testBoth } from "../../support/world.ts";

const KETTLE = { table: "o", where: "id = 10" };

test("tools/list is small, annotated, and uses only keywords that every client accepts", async (world) => {
  const { client } = await world.connect();
  const { tools } = await client.listTools();
  const read = tools.map(({ name, description, inputSchema }) => ({ name, description, inputSchema }));
  assert.ok(JSON.stringify(read).length < 7000);
  assert.ok(JSON.stringify(tools).length < 11_000);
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
  const { tool, verdict, connection } = world.records().at(-1);
  assert.deepEqual([tool, verdict, connection.slice(0, 6)], ["run_qeury", "invalid_arguments", "grant_"]);
});

/** `offers` holds every link that the client was asked to show. */
async function eliciting(world, modern, respond, elicitation = { url: {} }) {
  const agent = Object.assign(await world.connect({ capabilities: { elicitation }, modern }), { offers: [] });
  agent.client.setRequestHandler(modern ? "elicitation/create" : ElicitRequestSchema, ({ params }) => {
    agent.offers.push({ link: params.url, id: params.elicitationId });
    return respond(agent.offers.at(-1));
  });
  return await world.grant(agent);
}

for (const [version, modern] of [["2025-11-25", false], ["2026-07-28", true]]) {
  testBoth(`${version}: with URL elicitation, one call finishes once the human has confirmed`, async (world) => {
    const agent = await eliciting(world, modern, async (asked) => (await world.approve(asked), { action: "accept" }));
    const completed = [];
    agent.client.fallbackNotificationHandler = ({ params }) => completed.push(params.elicitationId);
    assert.equal((await agent.ok("delete_rows", KETTLE)).deleted, 1);
    assert.deepEqual(world.column("SELECT id FROM o"), [11, 12]);
    if (!modern) await until(() => completed[0] === agent.offers[0].id);
  });

  testBoth(`${version}: with URL elicitation, a decline on the page ends the wait`, async (world) => {
    const agent = await eliciting(world, modern, async (asked) => (await world.decline(asked), { action: "accept" }));
    await world.unchanged(() => agent.refused("confirmation_declined", "delete_rows", KETTLE));
  });

  test(`${version}: a client's own answer to the elicitation approves nothing, and the link still works`, {
    settings: { limits: { confirm_wait_seconds: 1.5 } },
    sql: "INSERT INTO o VALUES (13, 1, 'a'), (14, 1, 'b'), (15, 1, 'c')",
  }, async (world) => {
    const answers = [
      ...["accept", "decline", "cancel"].map((action) => () => ({ action })),
      // In the later protocol the client repeats the call itself, so these two never come back to the server.
      ...modern ? [] : [() => new Promise(() => {}), () => Promise.reject(new Error("no"))],
    ];
    const agent = await eliciting(world, modern, () => answers[agent.offers.length - 1]());
    for (const i of answers.keys()) {
      const asked = await world.unchanged(() => agent.ask("delete_rows", { table: "o", where: `id = ${10 + i}` }));
      assert.equal(agent.offers[i].link, asked.link);
      await world.approve(asked);
      assert.equal((await asked.retry()).value.deleted, 1);
    }
  });

  test(`${version}: a client that cannot show a link is offered none`, async (world) => {
    const agent = await eliciting(world, modern, () => ({ action: "accept" }), { form: {} });
    const sent = [];
    const { transport } = agent.client, { onmessage } = transport;
    transport.onmessage = (message, extra) => (sent.push(JSON.stringify(message)), onmessage(message, extra));
    await world.unchanged(() => agent.ask("delete_rows", KETTLE));
    assert.deepEqual(sent.map((message) => message.includes("elicitation/create")), [false]);
  });
}

testBoth("two calls that wait on one approval run it once, and ask about no stale rows", async (world) => {
  const agent = await eliciting(world, false, async () => {
    if (agent.offers.length === 2) await world.approve(agent.offers[0]);
    return { action: "accept" };
  });
  await agent.ok("list_tables");
  const replies = await Promise.all([1, 2].map(() => agent.call("delete_rows", KETTLE)));
  assert.deepEqual(replies.map(({ code }) => code).sort(), ["nothing_matched", undefined]);
});

test("a client of the second generation discovers the real server, and is attributed by name", async (world) => {
  const [command, ...args] = await world.launch();
  for (const mode of ["auto", "legacy"]) {
    const client = world.adopt(
      new Client({ name: mode, version: "1" }, { versionNegotiation: { mode } }),
      (client) => client.close(),
    );
    await client.connect(new StdioClientTransport({ command, args, env: { ...Deno.env.toObject(), ...ENV } }));
    assert.equal(client.getNegotiatedProtocolVersion(), mode === "auto" ? "2026-07-28" : "2025-11-25");
    await (await world.grant(new Agent(client))).ok("list_tables");
    assert.equal(world.records().at(-1).agent, mode);
  }
});
