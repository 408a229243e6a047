// What one service carries, and what its callers notice of a backup and an archive.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Store } from "../../auth/store/store.ts";
import { Sqlite } from "../support/engines.ts";
import { Postgres } from "../support/postgres.ts";
import { descendants, ENV, PROGRAM } from "../support/process.ts";
import { Service } from "../support/service.ts";
import { World } from "../support/world.ts";
import { clientOf, load, VERSIONS } from "./http.ts";
import { repeatLastRecord } from "./scale.ts";
import { median, peak, pssOf, round, timed } from "./subject.ts";

const SECONDS = 8;
const CLIENTS = 50;
const WRITERS = 8;
const TABLE = `CREATE TABLE t(id integer PRIMARY KEY, name text);
  INSERT INTO t WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000) SELECT i, 'name ' || i FROM n;`;

const readerOf = (service, { access_token }) =>
  clientOf(`${service.origin}/mcp`, "run_query", VERSIONS[0], access_token);

/** Of the main thread, which every call passes and which so bounds the service. The kernel counts in nanoseconds. */
const busyMs = (pid) => parseInt(Deno.readTextFileSync(`/proc/${pid}/schedstat`)) / 1e6;

async function repeat(agents, call) {
  const end = performance.now() + SECONDS * 1000;
  let [started, calls] = [0, 0];
  const [ms] = await timed(() =>
    Promise.all(agents.map(async (agent) => {
      for (; performance.now() < end; calls++) await call(agent, ++started);
    }))
  );
  return { calls, rate: calls / ms * 1000 };
}

export async function capacity() {
  const table = {};
  for (const engine of [Sqlite, Postgres].filter(({ skip }) => !skip)) {
    await using world = await World.create({ engine, base: TABLE });
    const service = await Service.start(world);
    const tokens = [];
    while (tokens.length < CLIENTS) tokens.push(await service.grant());
    const readers = tokens.map((own) => readerOf(service, own));
    const writers = await Promise.all(tokens.slice(0, WRITERS).map((own) => service.agent(own)));
    const human = await service.signIn();
    const stored = () => service.sql("SELECT sum(pgsize) AS bytes FROM dbstat")[0].bytes;
    const insert = (agent, i) => agent.ok("insert_row", { table: "t", data: { id: 1e6 + i, name: "new" } });
    const change = async (agent, i) => {
      const asked = await agent.ask("update_rows", { table: "t", set: { name: "changed" }, where: `id = ${2000 + i}` });
      await human.approve(asked);
      assert.equal((await asked.retry()).value.updated, 1);
    };
    await load(readers, 3);
    for (
      const [name, work] of Object.entries({
        [`point queries, ${CLIENTS} clients`]: () => load(readers, SECONDS),
        [`inserts, ${WRITERS} clients`]: () => repeat(writers, insert),
        [`confirmed changes, ${WRITERS} clients`]: () => repeat(writers, change),
      })
    ) {
      const { pid } = service.child;
      const [bytes, busy] = [stored(), busyMs(pid)];
      const { calls, rate } = await work();
      table[`${engine.engine}: ${name}`] = {
        "a second": round(rate),
        "main thread, ms each": round((busyMs(pid) - busy) / calls),
        "state, bytes each": round((stored() - bytes) / calls),
        "MB": round(pssOf([pid, ...(await descendants(pid)).map(({ pid }) => pid)])),
      };
    }
    await world.output("audit", "verify");
  }
  console.table(table);
}

/** One client calls without pause while `work` runs. */
async function beside(reader, work) {
  const times = [];
  let isOver = false;
  const working = timed(work).finally(() => isOver = true);
  while (!isOver) {
    const [time, text] = await timed(() => reader.query("SELECT name FROM t WHERE id = 7"));
    assert.ok(text.includes("name 7"));
    times.push(time);
  }
  const [ms, megabytes] = await working;
  times.sort((a, b) => a - b);
  return {
    "s": round(ms / 1000),
    ...megabytes && { "command, MB": round(megabytes) },
    "calls": times.length,
    "p50 ms": round(median(times)),
    "p99 ms": round(times[Math.floor(times.length * 0.99)]),
    "slowest ms": round(times.at(-1)),
  };
}

export async function upkeep() {
  const table = {};
  for (const records of [250_000, 1_000_000]) {
    await using world = await World.create({ base: TABLE });
    const service = await Service.start(world);
    const reader = readerOf(service, await service.grant());
    await load([reader], 2);
    {
      using store = new Store(world.stateDir);
      repeatLastRecord(store, records);
    }
    const command = async (...words) => {
      const args = ["run", "--allow-all", PROGRAM.entry, ...words, "--dir", world.folder];
      const child = new Deno.Command(PROGRAM.executable, { args, env: ENV, stdout: "null", stderr: "null" }).spawn();
      const megabytes = await peak(() => pssOf([child.pid]), () => child.status);
      assert.ok((await child.status).success);
      return megabytes;
    };
    for (
      const [name, work] of Object.entries({
        "alone": () => sleep(5000),
        "backup": () => command("backup", `${world.folder}/backup.db`),
        "archive": () => command("audit", "archive", "--before", "0s", `${world.folder}/archive.jsonl`),
      })
    ) table[`${records} records: ${name}`] = await beside(reader, work);
    assert.match(await world.output("audit", "verify"), /intact/);
  }
  console.table(table);
}
