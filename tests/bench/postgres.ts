// This server beside DBHub and Toolbox on one PostgreSQL server, and the cost of a confirmed change by table size.
import { existsSync } from "node:fs";
import { tmpdir } from "node:os";
import { cluster, noPostgres, Postgres } from "../support/postgres.ts";
import { World } from "../support/world.ts";
import { median, pointQuery, pssOf, round, start, timed } from "./subject.ts";

const ROUNDS = 7;
const CHANGES = 21;

const tableSql = (name, count) => `
  CREATE TABLE ${name} (id integer PRIMARY KEY, name text, city text);
  INSERT INTO ${name} SELECT i, 'name ' || i, 'city ' || i % 100 FROM generate_series(1, ${count}) AS i;
  ANALYZE ${name};`;

function peersFor({ url, name, role, password }) {
  const folder = Deno.env.get("BENCH_PEERS") ?? `${tmpdir()}/demo-database-peers`;
  if (!existsSync(`${folder}/node_modules/@bytebase/dbhub`)) {
    throw new Error("`deno task bench peers` installs the peers.");
  }
  return {
    DBHub: {
      command: Deno.env.get("BENCH_NODE") ?? "node",
      args: [
        `${folder}/node_modules/@bytebase/dbhub/dist/index.js`,
        "--transport",
        "stdio",
        "--dsn",
        `${url}?sslmode=disable`,
      ],
      tool: "execute_sql",
    },
    Toolbox: {
      command: `${folder}/node_modules/@toolbox-sdk/server-linux-x64/bin/toolbox`,
      args: ["--prebuilt", "postgres", "--stdio", "--disable-version-check", "--disable-reload"],
      env: {
        POSTGRES_HOST: "127.0.0.1",
        POSTGRES_PORT: `${cluster().port}`,
        POSTGRES_DATABASE: name,
        POSTGRES_USER: role,
        POSTGRES_PASSWORD: password,
      },
      tool: "execute_sql",
    },
  };
}

async function measure(subject) {
  const [startMs, opened] = await timed(async () => {
    const server = await start(subject);
    await pointQuery(server, 1);
    return server;
  });
  await using server = opened;
  return {
    "Start to first result, ms": startMs,
    "Point query p50, ms": await pointQuery(server, 1000),
    "Memory, MB": pssOf(await server.pids()),
  };
}

async function compareReads(subjects) {
  const results = Object.fromEntries(Object.keys(subjects).map((name) => [name, []]));
  // Round 0 warms the caches and is dropped.
  for (let turn = 0; turn <= ROUNDS; turn++) {
    for (const [name, subject] of Object.entries(subjects)) {
      const figures = await measure(subject);
      if (turn > 0) results[name].push(figures);
    }
  }
  console.table(Object.fromEntries(
    Object.keys(results.DBHub[0]).map((figure) => {
      const of = (name) => median(results[name].map((figures) => figures[figure]));
      const each = Object.fromEntries(Object.keys(subjects).map((name) => [name, round(of(name))]));
      return [figure, { ...each, "connect / DBHub": round(of("connect") / of("DBHub")) }];
    }),
  ));
}

/** The call that asks and the call that commits, without the human's time in between. */
async function compareChanges(world, agent) {
  const table = {};
  for (const [tool, more] of [["update_rows", { set: { city: "moved" } }], ["delete_rows", {}]]) {
    const times = { small: [], t: [] };
    for (let i = 1; i <= CHANGES; i++) {
      for (const name of Object.keys(times)) {
        const [askMs, asked] = await timed(() => agent.ask(tool, { table: name, where: `id = ${5000 + i}`, ...more }));
        await world.approve(asked);
        const [commitMs, { value, text }] = await timed(() => asked.retry());
        if (!value?.undo_id) throw new Error(text);
        times[name].push(askMs + commitMs);
      }
    }
    const [small, large] = [median(times.small), median(times.t)];
    table[`${tool}, one row, ms`] = {
      "10,000 rows": round(small),
      "1,000,000 rows": round(large),
      ratio: round(large / small),
    };
  }
  console.table(table);
}

export async function comparePostgres() {
  if (noPostgres) throw new Error(noPostgres);
  await using world = await World.create({
    engine: Postgres,
    base: tableSql("t", 1_000_000) + tableSql("small", 10_000),
  });
  const [command, ...args] = await world.launch();
  const agent = await world.grant(await world.spawn({ command, args }));
  await compareChanges(world, agent);
  await agent.client.close();
  const connect = { command, args, tool: "run_query", credentials: { agentadmit_token: agent.token } };
  await compareReads({ connect, ...peersFor(world.engine.db) });
}
