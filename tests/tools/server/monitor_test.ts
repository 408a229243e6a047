// What an operator sees: the health checks, the metrics, the log, and who is calling through a proxy.
import assert from "node:assert/strict";
import { endpointOf } from "../../../tools/server/endpoint.ts";
import { peerOf } from "../../../tools/server/peer.ts";
import { PROGRAM, run, until } from "../../support/process.ts";
import { REDIRECT, Service } from "../../support/service.ts";
import { contract, test } from "../../support/world.ts";

const from = (address) => ({ "x-forwarded-for": address });

contract("metrics and the log count and name each failure, and hold no SQL, value or token", async (world) => {
  const service = await Service.start(world);
  const tokens = await service.grant();
  const agent = await service.agent(tokens);
  await agent.rows("SELECT name FROM u");
  await assert.rejects(agent.call("kettle"));
  const { link } = await agent.ask("delete_rows", { table: "o", where: "name = 'kettle'" });
  assert.deepEqual(service.failures(), []);

  await agent.refused("sql_error", "run_query", { sql: "SELECT kettle FROM u" });
  await service.refresh(tokens, { refresh_token: "kettle" });
  await service.call({ access_token: "ddm_access_0123456789" }, "list_tables");
  await service.json(`${new URL(link).pathname}/decline`, {}, { authorization: "Bearer kettle" });
  await service.rpc(tokens, "kettle");
  await until(() => service.failures().length >= 5);
  assert.deepEqual(
    service.failures().map(({ event, code, route, status }) => [event, code, route, status].join(" ").trim()),
    [
      "call_failed sql_error",
      "request_failed invalid_grant /token 400",
      "request_failed invalid_token /mcp 401",
      "request_failed  /confirm 401",
      "request_failed  /mcp 400",
    ],
  );
  const [{ time, grant, tool }, { address }] = service.failures();
  assert.ok(Date.parse(time) && /^(127\.0\.0\.1|::1)$/.test(address));
  assert.deepEqual([grant, tool], [tokens.id, "run_query"]);

  assert.equal((await service.get("/readyz")).status, 200);
  const { text, headers } = await service.get("/metrics");
  assert.match(headers.get("content-type"), /^text\/plain; version=0\.0\.4/);
  for (const line of text.trim().split("\n")) {
    assert.match(line, /^# (HELP|TYPE) \w+ |^\w+(\{(\w+="[^"]*",?)+\})? [\d.e-]+$/);
  }
  for (
    const sample of [
      'calls_total{source="",tool="run_query",verdict="allowed"} 1',
      'calls_total{source="",tool="run_query",verdict="sql_error"} 1',
      'call_seconds_bucket{source="",le="+Inf"} 3',
      'requests_total{route="/token",status="400"} 1',
      'failures_total{event="request_failed"} 4',
      ...['source_up{source=""} 1', "state_writable 1", "grants 1", "open_requests 1"],
      `audit_records ${world.records().length}`,
    ]
  ) assert.ok(text.includes(`\ndemo_database_${sample}\n`), sample);
  assert.doesNotMatch(text + service.log, /kettle|SELECT|Ada|ddm_|confirm_/);

  for (const [token, status] of [["", 401], ["made-up", 401], [tokens.access_token, 200]]) {
    assert.equal(
      (await service.get("/metrics", { ...from("127.0.0.1"), authorization: `Bearer ${token}` })).status,
      status,
    );
  }
  for (let i = 0; i < 130; i++) await service.rpc(tokens, "{");
  assert.ok(service.failures().length < 130);
});

test("/readyz is 503 while one source does not answer, and /healthz is not", async (world) => {
  Deno.copyFileSync(world.database, `${world.folder}/other.db`);
  const service = await Service.start(world, {
    sources: { shop: { database: "data.db" }, other: { database: "other.db" } },
  });
  const becomes = (status) => until(async () => (await service.get("/readyz")).status === status);
  await becomes(200);
  Deno.renameSync(world.database, `${world.database}.away`);
  await becomes(503);
  assert.equal((await service.get("/healthz")).status, 200);
  assert.match((await service.get("/metrics")).text, /source_up{source="shop"} 0\n.*source_up{source="other"} 1/);
  const { event, source, code } = await until(() => service.failures()[0]);
  assert.deepEqual([event, source, code], ["source_down", "shop", "database_unavailable"]);
  Deno.renameSync(`${world.database}.away`, world.database);
  await becomes(200);
});

test("/healthz is 503 while the state cannot be written, and 200 again once it can", {
  skip: Deno.build.os !== "linux" && "it needs Linux's prlimit",
}, async (world) => {
  const service = await Service.start(world);
  const tokens = await service.grant();
  await service.stop();
  // A limit on file size fails writes as a full disk does, and takes no privilege to set up.
  const args = [
    "run",
    "--allow-all",
    PROGRAM.entry,
    "serve",
    "--http",
    "--config",
    world.configFile,
  ];
  await service.launch(["-c", `trap '' XFSZ; exec "$@"`, "-", PROGRAM.executable, ...args], { command: "bash" });
  const limit = async (bytes) =>
    assert.equal((await run("prlimit", [`--pid=${service.child.pid}`, `--fsize=${bytes}:`])).code, 0);
  const statuses = () => Promise.all(["/healthz", "/readyz"].map(async (path) => (await service.get(path)).status));
  assert.deepEqual(await statuses(), [200, 200]);
  await limit(Deno.statSync(`${world.stateDir}/state.db-wal`).size);
  assert.match((await service.call(tokens, "list_tables")).text, /audit_unavailable/);
  assert.deepEqual(await statuses(), [503, 503]);
  await limit("unlimited");
  assert.deepEqual(await statuses(), [200, 200]);
  assert.ok(await service.isLive(tokens));
});

test("only the trusted proxy's forwarded address is believed, and each client has a limit of its own", async (world) => {
  const service = await Service.start(world, { http: { trusted_proxy: "127.0.0.1" } });
  using proxy = Deno.createHttpClient({
    proxy: { transport: "tcp", hostname: "127.0.0.1", port: Number(new URL(service.origin).port) },
  });
  const register = async (address) => {
    const body = JSON.stringify({ redirect_uris: [REDIRECT] });
    const response = await fetch(`${service.origin}/register`, {
      method: "POST",
      body,
      headers: from(address),
      client: proxy,
    });
    await response.text();
    return response.status;
  };
  for (let i = 0; i < 100; i++) assert.equal(await register(`192.0.2.${i}, 198.51.100.7`), 201);
  assert.deepEqual([await register("198.51.100.7"), await register("198.51.100.8")], [429, 201]);
  assert.equal((await until(() => service.failures()[0])).address, "198.51.100.7");

  for (
    const [forwarded, remote, trusted, address, near] of [
      ["198.51.100.7", "127.0.0.1", undefined, "127.0.0.1", true],
      ["198.51.100.7", "10.0.0.3", "10.0.0.2", "10.0.0.3", false],
      ["198.51.100.7:4711", "::ffff:10.0.0.2", "10.0.0.2", "198.51.100.7", true],
      ["[2001:DB8::0:1]:4711", "fd00::2", "FD00:0::2", "2001:db8::1", true],
      ["unknown", "10.0.0.2", "10.0.0.2", "10.0.0.2", true],
    ]
  ) assert.deepEqual(peerOf({ headers: new Headers(from(forwarded)) }, remote, trusted), { address, near });
  const http = { listen: "0.0.0.0:8080", trusted_proxy: "10.0.0.2" };
  assert.deepEqual(endpointOf({ http: { ...http, url: "https://db.test" } }).hosts, ["0.0.0.0"]);
  assert.throws(() => endpointOf({ http }), /off loopback/);
});
