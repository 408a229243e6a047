// The real processes, over real stdio: what each may do, and that none outstays its welcome.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { descendants, ENV, isAlive, ROOT, run, taskArguments, until } from "../../support/process.ts";
import { ENDLESS, test, testBoth } from "../../support/world.ts";

const ENDLESS_READ = `${ENDLESS}, u`;
const ITS_FILE = ["read database", "write database"];
const PATIENT = { settings: { limits: { query_seconds: 600 } } };
const enginesOf = async (pid) => (await descendants(pid)).filter(({ role }) => role === "engine");

/** Whether the application is kept from writing, which shows that a query is running. */
function isLocked(world) {
  using app = world.open();
  try {
    app.exec("PRAGMA busy_timeout = 0; BEGIN EXCLUSIVE; COMMIT");
    return false;
  } catch {
    return true;
  }
}

/** A server with nothing between the test and its pipes. */
async function rawServer(world) {
  const [command, ...args] = await world.launch();
  const child = spawn(command, args, { env: { ...Deno.env.toObject(), ...ENV }, stdio: ["pipe", "pipe", "ignore"] });
  const exited = new Promise((resolve) => child.on("exit", resolve));
  world.defer(() => (child.stdin.end(), exited));
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const send = (line) =>
    child.stdin.write((typeof line === "string" ? line : JSON.stringify({ jsonrpc: "2.0", ...line })) + "\n");
  return { child, exited, send, next: async () => JSON.parse((await lines.next()).value ?? "null") };
}

testBoth(
  "once serving, each process holds only what its job needs, however much it was started with",
  async (world) => {
    const [command, ...narrow] = await world.launch();
    const broad = ["run", "--allow-all", ...narrow.slice(narrow.indexOf("serve") - 1)];
    const held = async (args) => JSON.parse((await run(command, [...args, "--permissions"])).out);
    const gate = world.service ? [`net ${new URL(world.service.url).host}`] : ["net 127.0.0.1", "net [::1]"];
    assert.deepEqual(await held(narrow), { gate, keeper: ["run deno"], engine: ITS_FILE });
    const { gate: kept, ...others } = await held(broad);
    assert.deepEqual([kept.filter((name) => !name.startsWith("net ")), others], [[], {
      keeper: ["run deno"],
      engine: ITS_FILE,
    }]);
  },
);

test("`deno task serve` reaches a database anywhere, and prints the command for a config elsewhere", async (world) => {
  const { code, err } = await world.command("serve");
  assert.equal(code, 1);
  const [, line] = /outside the permissions.*\n(.*)/.exec(err);
  await (await world.grant(await world.spawn({ command: "sh", args: ["-c", line] }))).ok("list_tables");

  const folder = Deno.makeTempDirSync({ dir: `${ROOT}tests`, prefix: ".test" });
  world.defer(() => Deno.removeSync(folder, { recursive: true }));
  const { out } = await run(
    Deno.execPath(),
    taskArguments("serve", "--dir", folder, "--db", world.database, "--permissions"),
  );
  assert.deepEqual(JSON.parse(out), { gate: ["net 127.0.0.1", "net [::1]"], keeper: ["run deno"], engine: ITS_FILE });
});

test("an endless query stops at its deadline, and its process and lock are gone", {
  settings: { limits: { query_seconds: 1 } },
}, async (world) => {
  const agent = await world.grant(await world.spawn());
  const [engine] = await enginesOf(agent.pid);
  await agent.refused("timeout", "run_query", { sql: ENDLESS_READ });
  assert.ok(!await isAlive(engine.pid));
  await world.unchanged(() =>
    agent.refused("timeout", "delete_rows", { table: "u", where: `id = 1 OR id = (${ENDLESS})` })
  );
  await agent.ok("insert_row", { table: "u", data: {} });
});

test("an endless query ends even while the gate is held up", {
  settings: { limits: { query_seconds: 2 } },
}, async (world) => {
  const agent = await world.grant(await world.spawn());
  const stopped = agent.call("run_query", { sql: ENDLESS_READ });
  await until(() => isLocked(world));
  Deno.kill(agent.pid, "SIGSTOP");
  await until(() => !isLocked(world)).finally(() => Deno.kill(agent.pid, "SIGCONT"));
  assert.match((await stopped).code, /^(timeout|database_unavailable)$/);
  await agent.ok("list_tables");
});

test("cancelling a query ends its process, and the next call works", PATIENT, async (world) => {
  const agent = await world.grant(await world.spawn());
  const [[engine], stop] = [await enginesOf(agent.pid), new AbortController()];
  const cancelled = assert.rejects(agent.call("run_query", { sql: ENDLESS_READ }, { signal: stop.signal }));
  await until(() => isLocked(world));
  stop.abort();
  await cancelled;
  await until(async () => !await isAlive(engine.pid));
  await agent.ok("list_tables");
  assert.ok(world.records().some(({ verdict }) => verdict === "cancelled"));
});

test("an engine that crashes costs one call", PATIENT, async (world) => {
  const agent = await world.grant(await world.spawn());
  const [engine] = await enginesOf(agent.pid);
  const lost = agent.refused("database_unavailable", "run_query", { sql: ENDLESS_READ });
  await until(() => isLocked(world));
  Deno.kill(engine.pid, "SIGKILL");
  await lost;
  await agent.ok("list_tables");
});

for (const ending of ["end of input", "SIGTERM", "SIGKILL"]) {
  test(`${ending} during an endless query leaves no process`, PATIENT, async (world) => {
    const { token } = await world.agent();
    const { child, exited, send } = await rawServer(world);
    send({
      id: 1,
      method: "tools/call",
      params: { name: "run_query", arguments: { sql: ENDLESS_READ, agentadmit_token: token } },
    });
    await until(async () => (await enginesOf(child.pid)).length > 0 && isLocked(world));
    const below = await descendants(child.pid);
    ending.startsWith("SIG") ? Deno.kill(child.pid, ending) : child.stdin.end();
    assert.equal(await exited, ending === "SIGKILL" ? null : 0);
    for (const { pid } of below) await until(async () => !await isAlive(pid));
  });
}

test("stdout is JSON-RPC only, and a malformed or oversized message leaves the server running", async (world) => {
  const { child, send, next } = await rawServer(world);
  const call = (id, sql) => ({ id, method: "tools/call", params: { name: "run_query", arguments: { sql } } });
  for (
    const [message, id, code] of [
      ["{not json", null, -32700],
      ["[1]", null, -32600],
      [{ id: 1, method: 5 }, 1, -32600],
      [{ id: 2, method: "no/such" }, 2, -32601],
      [call(3, "x".repeat(4_000_001)), 3, -32600],
    ]
  ) {
    send(message);
    const { error, ...rest } = await next();
    assert.deepEqual([rest, error.code], [{ jsonrpc: "2.0", id }, code]);
  }
  send(`\uFEFF${JSON.stringify({ jsonrpc: "2.0", ...call(4, "SELECT 1") })}\r`);
  child.stdin.end();
  assert.match((await next()).result.content[0].text, /^authorization_required/);
  assert.equal(await next(), null);
});

test("a request whose id is 0 is answered, and can be cancelled, in each older version", PATIENT, async (world) => {
  const { token } = await world.agent();
  for (const protocolVersion of ["2024-11-05", "2025-03-26", "2025-06-18"]) {
    const { send, next } = await rawServer(world);
    send({
      id: 0,
      method: "initialize",
      params: { protocolVersion, capabilities: {}, clientInfo: { name: "raw", version: "1" } },
    });
    const { id, result } = await next();
    assert.deepEqual([id, result.protocolVersion], [0, protocolVersion]);
    send({
      id: 0,
      method: "tools/call",
      params: { name: "run_query", arguments: { sql: ENDLESS_READ, agentadmit_token: token } },
    });
    await until(() => isLocked(world));
    send({ method: "notifications/cancelled", params: { requestId: 0 } });
    await until(() => !isLocked(world));
  }
});

test("a read overtakes no call before it", async (world) => {
  const { token } = await world.agent();
  const { send, next } = await rawServer(world);
  const call = (id, name, args) =>
    JSON.stringify({
      jsonrpc: "2.0",
      id,
      method: "tools/call",
      params: { name, arguments: { ...args, agentadmit_token: token } },
    });
  const clientInfo = { name: "raw", version: "1" };
  send({ id: 0, method: "initialize", params: { protocolVersion: "2025-06-18", capabilities: {}, clientInfo } });
  await next();
  send(
    [
      call(2, "insert_row", { table: "u", data: { name: "Di" } }),
      call(3, "run_query", { sql: "SELECT count(*) FROM u" }),
    ].join("\n"),
  );
  const counted = [await next(), await next()].find(({ id }) => id === 3);
  assert.deepEqual(counted.result.structuredContent.rows, [[4]]);
});
