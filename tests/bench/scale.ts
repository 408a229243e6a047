// This server alone, at the sizes that it is meant to hold up at.
import { hash } from "node:crypto";
import { Store } from "../../auth/store/store.ts";
import { post } from "../support/passkey.ts";
import { ENV, PROGRAM, startTask } from "../support/process.ts";
import { ENDLESS } from "../support/world.ts";
import { median, peak, pointQuery, prepare, pssOf, round, rowsSql, start, timed } from "./subject.ts";

export function repeatLastRecord({ state, audit }, count) {
  const entry = { ...audit.entryAt(audit.head().seq), salts: undefined };
  for (let done = 0; done < count; done += 10_000) {
    state.quickTransaction(() => Array.from({ length: 10_000 }, () => audit.append(entry)));
  }
}

export async function auditAtScale() {
  await using small = await prepare(rowsSql(1000));
  await using large = await prepare(rowsSql(1000));
  await using few = await start(small.asTask);
  await using many = await start(large.asTask);
  await Promise.all([few, many].map((server) => pointQuery(server, 1)));
  using store = new Store(large.stateDir);
  repeatLastRecord(store, 1_000_000);
  const times = [];
  for (let turn = 0; turn < 9; turn++) times.push([await pointQuery(few, 200), await pointQuery(many, 200)]);
  const [short, long] = [0, 1].map((i) => round(median(times.map((pair) => pair[i]))));
  console.log(`A call: ${short} ms on a new chain, ${long} ms after a million records`);

  const [hashing] = await timed(() => {
    for (const page of store.audit.pages()) for (const line of page) hash("sha256", line);
  });
  console.log(`Reading and hashing each record, and no more: ${round(hashing / 1000)} s`);
  await using owner = await startTask(["console", "--config", large.configFile]);
  const headers = { authorization: `Bearer ${(await post(`${owner.link}/open`)).text}` };
  for (const filter of [{}, { agent: "nobody", table: "t" }]) {
    const [time] = await timed(() => post(`${owner.link}/view`, filter, headers));
    console.log(
      `The console's first page${filter.agent ? ", with filters that match nothing" : ""}: ${round(time)} ms`,
    );
  }
  await owner[Symbol.asyncDispose]();
  const file = `${large.folder}/export.jsonl`;
  for (const [words, output] of [[["export"], file], [["verify"], "/dev/null"], [["verify", file], "/dev/null"]]) {
    const program = [PROGRAM.executable, "run", "--allow-all", PROGRAM.entry, "audit", ...words, "--dir", large.folder];
    const child = new Deno.Command("sh", { args: ["-c", 'exec "$@" > "$0"', output, ...program], env: ENV }).spawn();
    const [time, megabytes] = await timed(() => peak(() => pssOf([child.pid]), () => child.status));
    if (!(await child.status).success) throw new Error(`audit ${words[0]} failed.`);
    console.log(
      `audit ${words[0]}${words[1] ? " FILE" : ""}: ${round(time / 1000)} s (${round(time / hashing)}x hashing), peak ${
        round(megabytes)
      } MB`,
    );
  }
}

export async function longRun() {
  await using world = await prepare(rowsSql(1000));
  await using server = await start(world.asTask);
  const [pids, table] = [await server.pids(), {}];
  for (let calls = 10_000; calls <= 100_000; calls += 10_000) {
    table[`${calls} calls`] = { "p50 ms": round(await pointQuery(server, 10_000)), MB: round(pssOf(pids)) };
  }
  console.table(table);
}

export async function listAtScale() {
  const tables = Array.from({ length: 499 }, (_, i) => `CREATE TABLE t${i}(x);`).join("");
  await using world = await prepare(`BEGIN; ${tables} CREATE TABLE many(x);
    INSERT INTO many WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5e7) SELECT 1 FROM n; COMMIT`);
  await using server = await start(world.asTask);
  const [time, { text }] = await timed(() => server.call("list_tables", {}));
  console.log(
    `500 tables, one of 50 million rows: ${round(time)} ms, ${text.length} bytes, ${/{[^{]*many.*?}/.exec(text)}`,
  );
}

export async function deadline() {
  await using world = await prepare(rowsSql(1000), { limits: { query_seconds: 0.5 } });
  await using server = await start(world.asTask);
  const late = [];
  for (let turn = 0; turn < 10; turn++) {
    await pointQuery(server, 1);
    const [time, { text }] = await timed(() => server.call("run_query", { sql: ENDLESS }));
    if (!text.startsWith("timeout")) throw new Error(text);
    late.push(time - 500);
  }
  console.log(
    `An endless query is gone and answered ${round(Math.max(...late))} ms after its deadline, at worst of 10`,
  );
}
