// Large changes on PostgreSQL, each against the bare statement, beside an application and another client.
import { setTimeout as sleep } from "node:timers/promises";
import { noPostgres, Postgres, useOwnCluster } from "../support/postgres.ts";
import { descendants } from "../support/process.ts";
import { World } from "../support/world.ts";
import { median, peak, pssOf, round, timed } from "./subject.ts";

const BATCH_ROWS = 5000;
const ROUNDS = 3;
const UPDATE = "UPDATE t SET city = city || '!'";

/** The same rows, stored the same way, before each run. */
export async function refill({ engine: { db } }, count) {
  await db.asRole(`DROP TABLE IF EXISTS t; CREATE TABLE t (id integer PRIMARY KEY, name text, city text, views integer);
    INSERT INTO t SELECT i, 'name ' || i, 'city ' || i % 100, 0 FROM generate_series(1, ${count}) AS i`);
  await db.sql("VACUUM ANALYZE t");
  await db.sql("CHECKPOINT");
}

/** Calls `step` again and again while `work` runs, and resolves to its longest time. */
export async function longest(step, work) {
  let [worst, isOver] = [0, false];
  const stepping = (async () => {
    for (; !isOver; await sleep(10)) worst = Math.max(worst, (await timed(step))[0]);
  })();
  await work().finally(() => isOver = true);
  await stepping;
  return worst;
}

/** Repeats the call for as long as the server says that it is at work. */
export async function toTheEnd(call) {
  for (;;) {
    const reply = await call();
    if (reply.code !== "in_progress") return reply;
  }
}

/** From the call to its result, without the human's time, in a new server. */
async function change(world, tool, args, count, beside = (work) => work()) {
  const agent = await world.grant(await world.spawn());
  const pids = [agent.pid, ...(await descendants(agent.pid)).map(({ pid }) => pid)];
  const figures = {};
  const work = async () => {
    const [rehearsal, asked] = await timed(() => toTheEnd(() => agent.call(tool, args)));
    if (asked.code !== "confirmation_required") throw new Error(asked.text);
    await world.approve(asked);
    const [commit, { value, text }] = await timed(() =>
      toTheEnd(() => agent.call(tool, { ...args, action_attestation_id: asked.attestation }))
    );
    if (value?.effect.tables[0].updated !== count || !value.undo_id) throw new Error(text);
    Object.assign(figures, { rehearsal, commit, undo_id: value.undo_id });
  };
  figures.memory = await peak(() => pssOf(pids), async () => {
    figures.read = await longest(() => agent.rows("SELECT name FROM t WHERE id = 1"), async () => {
      figures.wait = await beside(work);
    });
  });
  await agent.client.close();
  return figures;
}

export function createWorld() {
  if (noPostgres) throw new Error(noPostgres);
  useOwnCluster("fsync=on");
  return World.create({ engine: Postgres, base: "", settings: { limits: { query_seconds: 60 } } });
}

export async function oneTransaction() {
  await using world = await createWorld();
  const [count, runs] = [100_000, []];
  for (let i = 0; i < ROUNDS; i++) {
    await refill(world, count);
    const [bare] = await timed(() => world.exec(UPDATE));
    await refill(world, count);
    const update = await change(world, "apply_changes", { statements: [{ sql: UPDATE }], reason: "Measuring" }, count);
    runs.push({ bare, update, undo: await change(world, "undo", { undo_id: update.undo_id }, count) });
  }
  const of = (figure) => round(median(runs.map(figure)));
  console.table(Object.fromEntries(["update", "undo"].map((name) => [`${name}, 100,000 rows`, {
    "bare, ms": of(({ bare }) => bare),
    "rehearsal / bare": of((run) => run[name].rehearsal / run.bare),
    "commit / bare": of((run) => run[name].commit / run.bare),
    "slowest read, ms": of((run) => run[name].read),
    "memory, MB": of((run) => run[name].memory),
  }])));
}

export async function backfill() {
  await using world = await createWorld();
  await using app = await world.engine.db.connect();
  const table = {};
  for (const count of (Deno.env.get("BENCH_ROWS") ?? "200000,2000000").split(",").map(Number)) {
    const write = () => app.sql(`UPDATE t SET views = views + 1 WHERE id = ${Math.ceil(Math.random() * count)}`);
    await refill(world, count);
    let bare;
    const bareWait = await longest(write, async () => [bare] = await timed(() => world.exec(UPDATE)));
    await refill(world, count);
    const args = { statements: [{ sql: UPDATE }], reason: "Measuring", batch_rows: BATCH_ROWS };
    const figures = await change(world, "apply_changes", args, count, (work) => longest(write, work));
    table[`${count.toLocaleString("en")} rows`] = {
      "bare, s": round(bare / 1000),
      "rehearsal, s": round(figures.rehearsal / 1000),
      "commit, s": round(figures.commit / 1000),
      "both / bare": round((figures.rehearsal + figures.commit) / bare),
      "longest wait, ms": round(figures.wait),
      "wait / bare's": round(figures.wait / bareWait),
      "slowest read, ms": round(figures.read),
      "memory, MB": round(figures.memory),
    };
  }
  console.table(table);
}
