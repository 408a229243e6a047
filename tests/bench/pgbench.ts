// How often one approval is enough while pgbench writes other columns of the same rows.
import { setTimeout as sleep } from "node:timers/promises";
import { batch } from "../support/changes.ts";
import { binaries } from "../support/cluster.ts";
import { cluster } from "../support/postgres.ts";
import { createWorld } from "./large.ts";
import { median, round, timed } from "./subject.ts";

const TRIES = 20;
const TARGETS = {
  "one hot row": ["pgbench_branches", "bid = 1"],
  "2,000 rows": ["pgbench_accounts", "aid <= 2000"],
};

export async function besidePgbench() {
  await using world = await createWorld();
  cluster().run("pgbench", "--initialize", "--quiet", world.database);
  const args = ["--client=4", "--time=3600", world.database];
  await using _load = new Deno.Command(`${binaries}/pgbench`, { args, stdout: "null", stderr: "null" }).spawn();
  const agent = await world.grant(await world.spawn());
  const transactions = async () => Number((await world.column("SELECT count(*) FROM pgbench_history"))[0]);
  const table = {};
  for (const [name, [target, where]] of Object.entries(TARGETS)) {
    const [start, times] = [await transactions(), []];
    for (let i = 0; i < TRIES; i++) {
      const asked = await agent.ask("apply_changes", batch(`UPDATE ${target} SET filler = '${i}' WHERE ${where}`));
      await sleep(500);
      await world.approve(asked);
      const [time, { value }] = await timed(asked.retry);
      if (value) times.push(time);
    }
    table[name] = {
      "committed on one approval": `${times.length} of ${TRIES}`,
      "commit, ms": round(median(times)),
      "pgbench's transactions meanwhile": await transactions() - start,
    };
  }
  console.table(table);
}
