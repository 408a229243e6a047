// This server alone, at the sizes that it is meant to hold up at.
import { Store } from "../../auth/store/store.ts";
import { ENV, PROGRAM } from "../support/process.ts";
import { ENDLESS } from "../support/world.ts";
import { median, peak, pointQuery, prepare, pssOf, round, rowsSql, start, timed } from "./subject.ts";

export async function deleteAtScale() {
  const table = {};
  for (const count of [100_000, 1_000_000]) {
    await using world = await prepare(rowsSql(count));
    await using server = await start(world.asTask);
    const [pids, args] = [await server.pids(), { table: "t", where: "id > 0" }];
    const row = table[`${count} rows`] = {};
    let reply;
    const megabytes = await peak(() => pssOf(pids), async () => {
      [row["rehearsal ms"], reply] = await timed(() => server.call("delete_rows", args));
      await world.approve({ link: /http\S+/.exec(reply.text)[0] });
      const [, action_attestation_id] = /id="(.+)"/.exec(reply.text);
      [row["retry ms"], reply] = await timed(() => server.call("delete_rows", { ...args, action_attestation_id }));
    });
    [row["restore ms"]] = await timed(() => world.output("restore", JSON.parse(reply.text).undo_id));
    if (world.column("SELECT count(*) FROM t")[0] !== count) throw new Error("The rows did not come back.");
    [row["bare DELETE ms"]] = await timed(() => world.exec("DELETE FROM t WHERE id > 0"));
    Object.assign(row, { "retry / bare": row["retry ms"] / row["bare DELETE ms"], "peak MB": megabytes });
    for (const name in row) row[name] = round(row[name]);
  }
  console.table(table);
}

export async function auditAtScale() {
  await using small = await prepare(rowsSql(1000));
  await using large = await prepare(rowsSql(1000));
  await using few = await start(small.asTask);
  await using many = await start(large.asTask);
  await Promise.all([few, many].map((server) => pointQuery(server, 1)));
  const { v: _v, seq: _seq, time: _time, prev: _prev, hash: _hash, ...entry } = large.records().at(-1);
  using store = new Store(large.stateDir);
  for (let batch = 0; batch < 100; batch++) {
    store.state.quickTransaction(() => Array.from({ length: 10_000 }, () => store.audit.append(entry)));
  }
  const times = [];
  for (let turn = 0; turn < 9; turn++) times.push([await pointQuery(few, 200), await pointQuery(many, 200)]);
  const [short, long] = [0, 1].map((i) => round(median(times.map((pair) => pair[i]))));
  console.log(`A call: ${short} ms on a new chain, ${long} ms after a million records`);

  const file = `${large.folder}/export.jsonl`;
  for (const [words, output] of [[["export"], file], [["verify"], "/dev/null"], [["verify", file], "/dev/null"]]) {
    const program = [PROGRAM.executable, "run", "--allow-all", PROGRAM.entry, "audit", ...words, "--dir", large.folder];
    const child = new Deno.Command("sh", { args: ["-c", 'exec "$@" > "$0"', output, ...program], env: ENV }).spawn();
    const [time, megabytes] = await timed(() => peak(() => pssOf([child.pid]), () => child.status));
    if (!(await child.status).success) throw new Error(`audit ${words[0]} failed.`);
    console.log(`audit ${words[0]}${words[1] ? " FILE" : ""}: ${round(time / 1000)} s, peak ${round(megabytes)} MB`);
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
