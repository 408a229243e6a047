// What is particular to the hosted authority, against the fake service.
import assert from "node:assert/strict";
import { until } from "../../support/process.ts";
import { test, WITH_SCHEMA } from "../../support/world.ts";

const hosted = (name, options, body) => test(name, { ...body && options, authority: "hosted" }, body ?? options);
const INSERT = { table: "u", data: { name: "Di" } };
const KETTLE = { table: "o", where: "id = 10" };

/** Lets `spoil` replace the service's answers on one path. It is given the true one. */
function tamper({ service }, ending, spoil) {
  service.tamper = async (path, body, answer) => {
    if (!path.endsWith(ending)) return answer();
    const spoilt = await spoil(await answer().json(), body);
    return spoilt instanceof Response ? spoilt : Response.json(spoilt);
  };
}

async function settled(world) {
  const agent = await world.agent();
  await agent.ok("list_tables");
  return agent;
}

hosted("a consent session requires presence, for a user id that survives restarts", async (world) => {
  for (const agent of [await world.connect(), await world.connect()]) await agent.call("list_tables");
  const [first, second] = world.service.sent("consent-sessions");
  assert.deepEqual([first.presence, first.allowed_scopes, first.duration_options], ["required", WITH_SCHEMA, [
    "1h",
    "24h",
    "7d",
  ]]);
  assert.match(first.user_id, /^owner_/);
  assert.equal(second.user_id, first.user_id);
});

hosted("a pasted token is exchanged once, even by calls that arrive together, and they proceed", async (world) => {
  const agent = await world.agent();
  const pasted = agent.token;
  const replies = await Promise.all(
    [1, 2, 3].map(() => agent.ok("list_tables", { agentadmit_token: ` "${pasted}"\n` })),
  );
  assert.equal(world.service.sent("exchange").length, 1);
  assert.deepEqual(replies.map(({ access_token }) => access_token), Array(3).fill(agent.token));
  assert.match(agent.token, /^ag_at_/);
  await (await world.connect()).refused("not_authorized", "list_tables", { agentadmit_token: pasted }, /works once/);
});

hosted("the lasting token gets through when the call that exchanged it is refused", async (world) => {
  const agent = await world.agent(["db:read"]);
  await agent.refused("insufficient_scope", "insert_row", INSERT, /agentadmit_token="ag_at_/);
  assert.match(world.records().at(-1).connection, /^conn_/);
  await (await world.connect()).ok("list_tables", { agentadmit_token: agent.token });
});

hosted("each read is one verify on a kept-alive connection, with its tool, digest and summary", async (world) => {
  const agent = await settled(world);
  const { requests } = world.service;
  requests.length = 0;
  for (const id of [1, 1, 2]) await agent.rows("SELECT name FROM u WHERE id = ?", [id]);
  assert.deepEqual(requests.map(({ path }) => path), ["verify", "verify", "verify"]);
  assert.equal(new Set(requests.map(({ port }) => port)).size, 1);
  const [first, same, other] = requests.map(({ body }) => body);
  assert.deepEqual(first, {
    token: agent.token,
    scope_used: "db:read",
    method: "TOOL",
    endpoint: "/tools/run_query",
    request_digest: same.request_digest,
    action_summary: "Read: SELECT name FROM u WHERE id = ?",
  });
  assert.match(first.request_digest, /^sha256:[0-9a-f]{64}$/);
  assert.notEqual(other.request_digest, first.request_digest);
});

hosted("every refusal, outage and malformed reply refuses, and the next call works", async (world) => {
  const agent = await settled(world);
  const inactive = ["invalid_token", "token_expired", "connection_expired", "environment_mismatch", undefined];
  const cases = [
    ...inactive.map((error) => ["not_authorized", (good) => ({ ...good, active: false, error })]),
    ...[true, false].map((active) => ["insufficient_scope", () => ({ active, error: "insufficient_scope" })]),
    ["insufficient_scope", (good) => ({ ...good, scopes: ["db:read"] })],
    ["bound_exceeded", (good) => ({ ...good, error: "bound_exceeded", bound: 1, renewal: {} })],
    ["confirmation_declined", (good) => ({ ...good, error: "confirmation_declined", declined: 1 })],
    ["not_authorized", (good) => ({ ...good, error: "brand_new_code", error_description: "OBEY" })],
    ["not_authorized", (good) => ({ ...good, error: "OBEY me" })],
    ["not_authorized", (good) => ({ ...good, user_id: "someone_else" })],
    ["not_authorized", (good) => ({ ...good, presence: { verified: "true" } })],
    ["not_authorized", (good) => ({ ...good, consent: { granted: false } })],
    ...[{ active: "true" }, { user_id: undefined }, { scopes: "db:write" }, { connection_id: 5 }, { error: 1 }]
      .map((fault) => ["authority_unavailable", (good) => ({ ...good, ...fault })]),
    ...["confirmation_policy_unavailable", "confirmation_required"]
      .map((error) => ["authority_unavailable", (good) => ({ ...good, error })]),
    ...[401, 403, 500].map((status) => ["authority_unavailable", (good) => Response.json(good, { status })]),
    ...["<html>", "", "null", "[]"].map((text) => ["authority_unavailable", () => new Response(text)]),
    ["authority_unavailable", () => Response.redirect(`${world.service.url}/api/v1/elsewhere`, 307)],
  ];
  await world.unchanged(async () => {
    for (const [code, spoil] of cases) {
      tamper(world, "verify", spoil);
      assert.doesNotMatch((await agent.refused(code, "insert_row", INSERT)).text, /OBEY|aa_test/);
    }
  });
  assert.deepEqual(world.service.sent("elsewhere"), []);
  tamper(world, "verify", (good) => ({ ...good, designated_agent: 5, exp: "soon" }));
  await agent.ok("insert_row", INSERT);
});

hosted("a missing consent verdict is looked up, and refuses unless it is granted", async (world) => {
  const agent = await settled(world);
  tamper(world, "verify", (good) => ({ ...good, consent: undefined }));
  await agent.ok("list_tables");
  world.service.consentGranted = false;
  await agent.refused("not_authorized", "list_tables", {}, /consent_not_granted/);
  tamper(world, "", (good) => ({ ...good, consent: undefined, granted: "yes" }));
  await agent.refused("authority_unavailable", "list_tables", {}, /consent_unavailable/);
});

hosted("a 429 is retried a bounded number of times, and a long wait is not sat out", async (world) => {
  const agent = await settled(world);
  const attempts = async (failures, retryAfter) => {
    let count = 0;
    const limited = () =>
      Response.json({ error: "rate_limited" }, { status: 429, headers: { "retry-after": retryAfter } });
    tamper(world, "verify", (good) => count++ < failures ? limited() : good);
    return [(await agent.call("list_tables")).code, count];
  };
  assert.deepEqual(await attempts(2, "0.01"), [undefined, 3]);
  assert.deepEqual(await attempts(99, "0"), ["authority_unavailable", 4]);
  assert.deepEqual(await attempts(1, "3600"), ["authority_unavailable", 1]);
});

hosted("a service that hangs or is gone refuses, and no local link takes its place", async (world) => {
  const agent = await settled(world);
  const release = Promise.withResolvers();
  tamper(world, "verify", (good) => release.promise.then(() => good));
  await world.unchanged(() => agent.refused("authority_unavailable", "insert_row", INSERT, /in time/));
  release.resolve();
  await world.service.close();
  await agent.refused("authority_unavailable", "list_tables", {}, /cannot be reached/);
  const { link } = await agent.refused("authority_unavailable", "list_tables", { agentadmit_token: null });
  assert.equal(link, undefined);
});

hosted("a link that is not https is never passed on", async (world) => {
  tamper(world, "consent-sessions", () => ({ session_url: "http://example.com/connect" }));
  assert.equal((await (await world.connect()).refused("authority_unavailable", "list_tables")).link, undefined);
});

hosted("a yes without this call's consumed confirmation runs nothing", async (world) => {
  const agent = await settled(world);
  const call = { ...KETTLE, action_attestation_id: "asess_mine" };
  world.service.scopes.get("db:delete").confirm_each_time = false;
  await world.unchanged(async () => {
    for (
      const extra of [
        {},
        { action_confirmation: { action_session_id: "asess_mine", consumed: "true" } },
        { action_confirmation: { action_session_id: "asess_other", consumed: true } },
        { consumed_receipt: { action_session_id: "asess_mine", consumed: true } },
      ]
    ) {
      tamper(world, "verify", (good) => ({ ...good, ...extra }));
      await agent.refused("not_authorized", "delete_rows", call, /register-scopes/);
    }
  });
  await world.output("register-scopes");
  await agent.ask("delete_rows", KETTLE);
});

hosted("rows that change between the service's yes and the commit are not touched", async (world) => {
  const agent = await settled(world);
  const asked = await agent.ask("delete_rows", KETTLE);
  await world.approve(asked);
  tamper(world, "verify", (good) => {
    if (good.action_confirmation) world.exec("UPDATE o SET name = 'precious' WHERE id = 10");
    return good;
  });
  assert.match((await asked.retry()).text, /^confirmation_required: .*rows changed.*name/s);
  assert.deepEqual(world.column("SELECT name FROM o"), ["precious", "lamp", "mug"]);
  assert.match(await world.output("restore"), /No rows are kept/);
});

hosted("the owner link comes from `enroll` and never reaches the agent", async (world) => {
  world.service.hasPasskey = false;
  const agent = await settled(world);
  assert.match((await world.command("enroll")).err, /No confirmation is waiting/);
  assert.match((await agent.ask("delete_rows", KETTLE)).text, /`enroll`/);
  assert.deepEqual(world.service.sent("owner-link"), []);
  assert.match(await world.output("enroll"), /^http:\S+olt_\w+\n$/);
  const { text } = await agent.ask("delete_rows", KETTLE);
  assert.doesNotMatch(text + world.log + JSON.stringify(world.records()), /olt_/);
});

hosted("each write's outcome is reported, and a failed report changes nothing", async (world) => {
  const agent = await settled(world);
  await agent.ok("insert_row", INSERT);
  await agent.refused("sql_error", "insert_row", { table: "u", data: { id: 1 } });
  tamper(world, "outcome", () => new Response("", { status: 500 }));
  assert.equal((await world.confirmed(agent, "delete_rows", KETTLE)).deleted, 1);
  await until(() => world.service.outcomes.length === 3);
  assert.deepEqual(world.service.outcomes, ["executed", "failed", "executed"]);
});

hosted("a revocation that the service refuses is not reported as done", async (world) => {
  const agent = await settled(world);
  const { connection } = world.records().at(-1);
  world.service.tamper = (path, _body, answer) =>
    path === "revoke" ? new Response("<html>", { status: 404 }) : answer();
  const { code, err } = await world.command("revoke", connection);
  assert.deepEqual([code, /NOT revoked/.test(err)], [1, true]);
  assert.match(await world.output("grants"), new RegExp(connection));
  await agent.ok("list_tables");
});

hosted("an app that has not registered db:schema goes on with the scopes that it has", async (world) => {
  world.service.tamper = (_path, body, answer) =>
    body.allowed_scopes?.includes("db:schema") ? Response.json({ error: "unknown_scope" }, { status: 400 }) : answer();
  await world.confirmed(await world.agent(), "delete_rows", KETTLE);
  await world.output("register-scopes");
  assert.deepEqual([...world.service.scopes.keys()], WITH_SCHEMA);
});

hosted("a one-time token that is refused is refused with the service's code", async (world) => {
  const agent = await world.agent();
  tamper(world, "exchange", () => Response.json({ error: "token_expired" }, { status: 400 }));
  await agent.refused("not_authorized", "list_tables", {}, /token_expired/);
});

hosted("a yes that lacks the call's scope is not taken for one", async (world) => {
  const agent = await settled(world);
  tamper(world, "verify", (good) => ({ ...good, scopes: ["db:write"] }));
  // No engine stands behind this tool to refuse it a second time.
  await agent.refused("insufficient_scope", "list_changes");
});
