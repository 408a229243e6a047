// The HTTP service beside DBHub's, in turns, each on loopback and on its own copy of one database. Then a minute of load.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { tmpdir } from "node:os";
import { descendants, ENV, until } from "../support/process.ts";
import { freePort, MCP_HEADERS, Service } from "../support/service.ts";
import { World } from "../support/world.ts";
import { median, pointQuery, pssOf, round, rowsSql, timed } from "./subject.ts";

const CLIENTS = 50;
const ROUNDS = 5;
const ROUND_SECONDS = 3;
const SOAK_SECONDS = 60;
export const VERSIONS = ["2025-11-25", "2026-07-28"];

/** A bare client, so that its own cost does not hide the differences. It takes a reply as JSON or as one event. */
export function clientOf(url, tool, version, token) {
  const isModern = version === VERSIONS[1];
  const headers = {
    ...{ ...MCP_HEADERS, "mcp-protocol-version": version },
    ...token && { authorization: `Bearer ${token}` },
    ...isModern && { "mcp-method": "tools/call", "mcp-name": tool },
  };
  const _meta = isModern
    ? { "io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {} }
    : undefined;
  let id = 0;
  return {
    async query(sql) {
      const params = { name: tool, arguments: { sql }, _meta };
      const body = JSON.stringify({ jsonrpc: "2.0", id: ++id, method: "tools/call", params });
      const text = await (await fetch(url, { method: "POST", headers, body })).text();
      const { result } = JSON.parse(/^data: (.+)/m.exec(text)?.[1] ?? text);
      if (!result || result.isError) throw new Error(text);
      return result.content[0].text;
    },
  };
}

/** Each client sends its next call when the last is answered. Any error or wrong answer ends the benchmark. */
export async function load(clients, seconds) {
  const end = performance.now() + seconds * 1000;
  let calls = 0;
  const [ms] = await timed(() =>
    Promise.all(clients.map(async (client) => {
      while (performance.now() < end) {
        const id = 1 + calls++ % 1000;
        assert.ok((await client.query(`SELECT * FROM t WHERE id = ${id}`)).includes(`name ${id}"`));
      }
    }))
  );
  return { calls, rate: calls / ms * 1000 };
}

/** Resolves to its URL. Left to itself it would listen on every interface. */
async function startDbHub(world) {
  const script = `${
    Deno.env.get("BENCH_PEERS") ?? `${tmpdir()}/demo-database-peers`
  }/node_modules/@bytebase/dbhub/dist/index.js`;
  if (!existsSync(script)) throw new Error("DBHub is not installed. `deno task bench peers` installs it.");
  const [copy, port] = [`${Deno.makeTempDirSync()}/dbhub.db`, freePort()];
  world.defer(() => Deno.removeSync(copy.replace(/\/dbhub.db$/, ""), { recursive: true }));
  Deno.copyFileSync(world.database, copy);
  const args = [script, "--transport", "http", "--host", "127.0.0.1", "--port", `${port}`, "--dsn", `sqlite://${copy}`];
  const child = new Deno.Command(Deno.env.get("BENCH_NODE") ?? "node", {
    args,
    env: ENV,
    stdout: "null",
    stderr: "null",
  }).spawn();
  world.defer(() => (child.kill(), child.status));
  const url = `http://127.0.0.1:${port}/mcp`;
  await until(() => clientOf(url, "execute_sql", VERSIONS[0]).query("SELECT 1").catch(() => false), "DBHub answers");
  return url;
}

async function compare(subjects) {
  const results = new Map(Object.keys(subjects).map((name) => [name, []]));
  // Round 0 warms both up and is dropped.
  for (let turn = 0; turn <= ROUNDS; turn++) {
    for (const [name, clients] of Object.entries(subjects)) {
      const figures = [await pointQuery(clients[0], 1000), (await load(clients, ROUND_SECONDS)).rate];
      if (turn > 0) results.get(name).push(figures);
    }
  }
  return ["Point query p50, ms", `Calls a second, ${CLIENTS} clients`].map((figure, i) => {
    const [ours, theirs] = [...results.values()].map((rounds) => median(rounds.map((figures) => figures[i])));
    return [figure, { "serve --http": round(ours), "DBHub": round(theirs), "ratio": round(ours / theirs) }];
  });
}

async function soak(service, clients) {
  const recorded = () =>
    service.sql(`SELECT count(*) AS count FROM audit WHERE instr(record, '"verdict":"allowed"')`)[0].count;
  const before = recorded();
  const pids = [service.child.pid, ...(await descendants(service.child.pid)).map(({ pid }) => pid)];
  const memory = [];
  const sampler = setInterval(() => memory.push(pssOf(pids)), 500);
  const { calls, rate } = await load(clients, SOAK_SECONDS).finally(() => clearInterval(sampler));
  assert.equal(recorded() - before, calls, "a record for every call");
  await service.world.output("audit", "verify");
  const quarters = [0, 1, 2, 3].map((i) =>
    round(median(memory.slice(i * memory.length / 4, (i + 1) * memory.length / 4)))
  );
  console.log(
    `${CLIENTS} clients for ${SOAK_SECONDS} s: ${calls} calls (${round(rate)} a second), each answered and recorded.`,
  );
  console.log(
    `Memory of all its processes, MB: ${quarters.join(", ")} by quarter, and ${round(Math.max(...memory))} at most.`,
  );
}

export async function compareHttp() {
  await using world = await World.create({ base: rowsSql(1_000_000) });
  const dbHub = await startDbHub(world);
  const service = await Service.start(world);
  const tokens = [];
  while (tokens.length < CLIENTS) tokens.push((await service.grant({ scopes: ["db:read"] })).access_token);
  const ours = (token, version) => clientOf(`${service.origin}/mcp`, "run_query", version, token);
  const table = [];
  for (const version of VERSIONS) {
    const rows = await compare({
      ours: tokens.map((token) => ours(token, version)),
      theirs: tokens.map(() => clientOf(dbHub, "execute_sql", version)),
    });
    table.push(...rows.map(([figure, values]) => [`${version}: ${figure}`, values]));
  }
  console.table(Object.fromEntries(table));
  await soak(service, tokens.map((token, i) => ours(token, VERSIONS[i % 2])));
}
