// What is particular to the local authority: only an enrolled passkey approves, and only what it was shown.
import assert from "node:assert/strict";
import { request } from "node:http";
import { Passkey, post } from "../../support/passkey.ts";
import { startTask } from "../../support/process.ts";
import { ALL, test } from "../../support/world.ts";

const FORM = { scopes: ALL, duration: "1h" };
const optionsAt = async (link, form = FORM) => JSON.parse((await post(`${link}/options`, form)).text);
const enroll = (world) => startTask(["enroll", "--config", world.configFile]);

async function invited(world) {
  const agent = await world.connect();
  const { link, token, text } = await agent.refused("authorization_required", "list_tables");
  return { agent: Object.assign(agent, { token }), link, text, origin: new URL(link).origin };
}

test("a token is inert until it is approved, and dead once it is declined", async (world) => {
  const { agent, link } = await invited(world);
  assert.equal((await agent.refused("authorization_pending", "list_tables")).link, link);
  await world.passkey.decline(link);
  await agent.refused("not_authorized", "list_tables", {}, /declined/);
  await assert.rejects(world.passkey.approve(link, FORM), /409/);
});

test("an assertion that is wrong in any one way approves nothing", async (world) => {
  const { agent, link, origin } = await invited(world);
  const { passkey } = world;
  const spent = await optionsAt(link);
  await post(`${link}/approve`, passkey.assert(spent, origin, { verified: false }));
  for (
    const answer of [
      () => ({}),
      () => passkey.assert(spent, origin),
      (options) => new Passkey().assert(options, origin),
      (options) => ({ ...new Passkey().assert(options, origin), id: passkey.id }),
      (options) => passkey.assert(options, "http://localhost:1"),
      (options) => passkey.assert(options, origin, { verified: false }),
      (options) => passkey.assert(options, origin, { rp: "example.com" }),
    ]
  ) {
    assert.equal((await post(`${link}/approve`, answer(await optionsAt(link)))).status, 403, String(answer));
    await agent.refused("authorization_pending", "list_tables");
  }
  await passkey.approve(link, FORM);
  await agent.ok("list_tables");
});

test("the agent cannot widen a grant while the human is signing it", async (world) => {
  const { agent, link, origin } = await invited(world);
  const narrow = await optionsAt(link, { scopes: ["db:read"], duration: "1h" });
  await optionsAt(link, { scopes: ALL, duration: "7d" });
  assert.equal((await post(`${link}/approve`, world.passkey.assert(narrow, origin))).status, 200);
  await agent.ok("list_tables");
  await world.unchanged(() => agent.refused("insufficient_scope", "insert_row", { table: "u", data: {} }));
});

test("a confirmed call and its retry count once against the call limit", async (world) => {
  const agent = await world.agent(ALL, { ceiling: 1 });
  const asked = await agent.ask("drop_table", { table: "o" });
  await world.approve(asked);
  assert.equal((await asked.retry({ table: "secret" })).code, "bound_exceeded");
  assert.equal((await asked.retry()).value.dropped, "o");
});

test("a grant form that makes no sense is refused with the reason", async (world) => {
  const { link } = await invited(world);
  for (
    const fault of [{ scopes: [] }, { scopes: ["root"] }, { duration: "10y" }, { ceiling: 0 }, { ceiling: "1.5" }, {
      ceiling: "2-3",
    }]
  ) {
    const { status, text } = await post(`${link}/options`, { ...FORM, ...fault });
    assert.equal(status, 400);
    assert.match(text, /^(Choose|The call limit)/);
  }
});

test("the pages answer their own host and origin only, and offer an agent no enrolment or console", async (world) => {
  const { agent, link, origin } = await invited(world);
  const rebound = await new Promise((resolve) => request(link, { headers: { host: "example.com" } }, resolve).end());
  assert.equal(rebound.resume().statusCode, 403);
  assert.equal((await post(`${link}/decline`, {}, { origin: "http://localhost:1" })).status, 403);
  assert.equal((await post(`${link}/options`, { agent: "x".repeat(70_000) })).status, 413);
  for (const path of ["enroll/x/creation", "console/x/open"]) {
    assert.equal((await post(`${origin}/${path}`)).status, 404);
  }
  await agent.refused("authorization_pending", "list_tables");

  const { headers, body } = await fetch(link);
  await body.cancel();
  assert.match(headers.get("content-security-policy"), /default-src 'none'.*frame-ancestors 'none'/);
  assert.equal(headers.get("set-cookie"), null);
});

test("with no passkey the agent is told to have the human run `enroll`, whose link works once", {
  prepared: false,
}, async (world) => {
  const { agent, link, text } = await invited(world);
  assert.match(text, /`enroll`/);
  await assert.rejects(world.passkey.approve(link, FORM), /no passkey yet/);
  await using enrolment = await enroll(world);
  await assert.rejects(new Passkey().enrol(enrolment.link.replace(/.$/, "x")), /404/);
  await world.passkey.enrol(enrolment.link);
  assert.equal((await enrolment.status).code, 0);
  assert.match(await (await fetch(new URL(new URL(enrolment.link).pathname, link))).text(), /already used/);
  await world.passkey.approve(link, FORM);
  await agent.ok("list_tables");
});

test("a further passkey needs an existing one, and takes its grants with it when it is removed", async (world) => {
  const [first, second] = [world.passkey, new Passkey()];
  const older = await world.agent();
  await using enrolment = await enroll(world);
  await second.enrol(enrolment.link, "Spare key");
  await assert.rejects(second.approve(enrolment.link), /not enrolled/);
  assert.doesNotMatch(await world.output("passkeys"), /Spare key/);
  await first.approve(enrolment.link);
  world.passkey = second;
  const newer = await world.agent();

  const [oldest, newest] = (await world.output("passkeys")).match(/^\w{32}/gm);
  assert.match(await world.output("passkeys", "remove", oldest), /revoked the 1 grant/);
  await older.refused("not_authorized", "list_tables");
  await assert.rejects(first.approve((await newer.ask("drop_table", { table: "o" })).link), /not enrolled/);
  assert.match((await world.command("passkeys", "remove", newest)).err, /only passkey/);
  assert.match(await world.output("audit", "verify"), new RegExp(`${oldest} \\(removed\\)\nPasskey: ${newest}\n`));
});

test("no two passkeys have one name", async (world) => {
  for (const name of [undefined, "Phone", "phone"]) {
    await using enrolment = await enroll(world);
    await new Passkey().enrol(enrolment.link, name);
    await world.passkey.approve(enrolment.link);
  }
  const names = [...(await world.output("passkeys")).matchAll(/UTC +(.+?) +owner +localhost/g)].map(([, name]) => name);
  assert.deepEqual(names, ["owner's passkey", "owner's passkey 2", "Phone", "phone 2"]);
});

test("a reset revokes every grant, is recorded, and lets a first passkey be made again", async (world) => {
  const agent = await world.agent();
  assert.match(await world.output("passkeys", "reset"), /revoked 1 grant/);
  await agent.refused("not_authorized", "list_tables", {}, /revoked/);
  assert.deepEqual(world.records().slice(-3).map(({ event }) => event), ["reset", "revocation", "call"]);
  await using enrolment = await enroll(world);
  await (world.passkey = new Passkey()).enrol(enrolment.link);
  await (await world.grant(agent)).ok("list_tables");
  assert.match(await world.output("audit", "verify"), /intact/);
});

test("a request outlives its server, and can be approved from the console", async (world) => {
  const first = await world.spawn();
  const { token } = await first.refused("authorization_required", "list_tables");
  await first.client.close();
  await using console = await startTask(["console", "--config", world.configFile]);
  const { text: session } = await post(`${console.link}/open`);
  const { text } = await post(`${console.link}/view`, {}, { authorization: `Bearer ${session}` });
  await world.passkey.approve(new URL(/\/grant\/\w+/.exec(text)[0], console.link).href, FORM);
  await (await world.connect()).ok("list_tables", { agentadmit_token: token });
});

test("a fixed port is used, and a second server moves aside", async (world) => {
  const probe = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const { port } = probe.addr;
  probe.close();
  world.configure({ port });
  const [first, second] = [await invited(world), await invited(world)];
  assert.equal(first.origin, `http://localhost:${port}`);
  await world.passkey.approve(second.link, FORM);
  assert.match(world.log, /is in use/);
});
