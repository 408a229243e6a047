// A change in batches while it runs: its progress, Stop, the end of its grant, and a server that is killed.
import assert from "node:assert/strict";
import { Store } from "../../auth/store/store.ts";
import { countOf, holdMidway, inBatches, items, onBoth } from "../support/batches.ts";
import { post } from "../support/passkey.ts";
import { kill, until } from "../support/process.ts";
import { approveAndRun, reaches, stateOf } from "../support/requests.ts";
import { counts } from "./dialect.ts";

const ROWS = 200;
const BACKFILL = inBatches("UPDATE item SET note = 'new'", 10);
const OPTIONS = { base: items(ROWS), settings: { limits: { confirm_wait_seconds: 1 } } };

const written = (world) => countOf(world, "item WHERE note = 'new'");
const hold = (world, start) => holdMidway(world, start, "note = 'new'", ROWS / 2);

function toTheEnd(call) {
  return until(async () => {
    const reply = await call();
    return reply.code !== "in_progress" && reply;
  });
}

async function ask(agent, tool, args) {
  const asked = await toTheEnd(() => agent.call(tool, args));
  assert.equal(asked.code, "confirmation_required", asked.text);
  const retry = (options) => agent.call(tool, { ...args, action_attestation_id: asked.attestation }, options);
  return { ...asked, retry };
}

async function undo(world, agent, undo_id) {
  const asked = await ask(agent, "undo", { undo_id });
  await world.approve(asked);
  const { value, text } = await toTheEnd(asked.retry);
  assert.ok(value, text);
  return value;
}

/** The request, its result and its audit record must all tell what the table holds. */
async function checkStopped(world, asked, why) {
  const { result, outcome } = await reaches(world, asked, "stopped");
  const count = await written(world);
  assert.ok(count > 0 && count < ROWS, `${count} rows`);
  assert.match(outcome, why);
  assert.deepEqual(counts(result), { item: [0, count, 0] });
  const record = await until(() => world.records().findLast(({ intent }) => intent));
  assert.deepEqual([record.outcome, counts(record)], ["executed", counts(result)]);
  return result;
}

for (const authority of ["local", "hosted"]) {
  const options = { ...OPTIONS, authority };

  onBoth(`${authority}: work that outlasts its call says how far it is, and ends once`, options, async (world) => {
    const agent = await world.agent();
    const asked = await ask(agent, "apply_changes", BACKFILL);
    await world.approve(asked);
    const notices = [];
    const retry = () => asked.retry({ onprogress: (notice) => notices.push(notice) });
    const { reply, release } = await hold(world, retry);
    for (const { text } of [await reply, await retry()]) {
      assert.match(text, /^in_progress: The change is running: \d+ of 200 rows so far/);
    }
    assert.equal((await agent.ok("list_changes", { requests: true })).requests[0].state, "running");
    assert.deepEqual(await agent.rows("SELECT note FROM item WHERE id = 1"), [["new"]]);
    await release();
    const { value } = await toTheEnd(retry);
    assert.deepEqual([counts(value), value.skipped, await written(world)], [{ item: [0, ROWS, 0] }, 0, ROWS]);
    assert.ok(notices.some(({ progress, total }) => total === ROWS && progress >= 10), JSON.stringify(notices));
    assert.deepEqual((await retry()).value, value);
  });

  onBoth(`${authority}: it stops with its grant, and the owner can undo the rest`, options, async (world) => {
    const asked = await ask(await world.agent(), "apply_changes", BACKFILL);
    await world.approve(asked);
    await world.unchanged(async () => {
      const { reply, release } = await hold(world, asked.retry);
      await reply;
      await world.output("revoke", stateOf(world, asked).connection);
      await release();
      const { undo_id } = await checkStopped(
        world,
        asked,
        /which stay changed. The agent's access (ended|was revoked)/,
      );
      assert.equal((await asked.retry()).code, "not_authorized");
      await world.output("restore", undo_id);
    });
  });

  onBoth(`${authority}: after a kill it is stopped, and one undo takes back what ran`, options, async (world) => {
    const first = await world.grant(await world.spawn());
    const asked = await ask(first, "apply_changes", BACKFILL);
    await world.approve(asked);
    await world.unchanged(async () => {
      const { release } = await hold(world, () => asked.retry().catch(() => {}));
      await kill(first);
      await release();
      const agent = Object.assign(await world.spawn(), { token: first.token });
      const { undo_id } = await checkStopped(world, asked, /The server stopped before the last batch/);
      await undo(world, agent, undo_id);
    });
  });
}

onBoth("Stop ends it between two batches, and asking again does the rest", OPTIONS, async (world) => {
  const agent = await world.agent();
  const asked = await ask(agent, "apply_changes", BACKFILL);
  const { release } = await hold(world, () => approveAndRun(world, asked));
  assert.equal((await post(`${asked.link}/stop`)).status, 200);
  await release();
  const result = await checkStopped(world, asked, /of 200 rows, which stay changed. It was stopped by/);
  assert.equal((await asked.retry()).value.stopped, result.stopped);
  const rest = await ask(agent, "apply_changes", BACKFILL);
  await world.approve(rest);
  assert.deepEqual(counts((await toTheEnd(rest.retry)).value), { item: [0, ROWS - counts(result).item[1], 0] });
  assert.equal(await written(world), ROWS);
});

onBoth("an undo that is killed goes on from where it was", OPTIONS, async (world) => {
  const first = await world.grant(await world.spawn());
  await world.unchanged(async () => {
    const change = await ask(first, "apply_changes", BACKFILL);
    await world.approve(change);
    const { undo_id } = (await toTheEnd(change.retry)).value;
    const asked = await ask(first, "undo", { undo_id });
    const { release } = await holdMidway(world, () => approveAndRun(world, asked), "note = 'old'", ROWS / 2);
    await kill(first);
    await release();
    const agent = Object.assign(await world.spawn(), { token: first.token });
    await reaches(world, asked, "stopped");
    assert.match((await agent.ok("undo", { undo_id })).stopped, /The server stopped/);
    const left = await written(world);
    assert.deepEqual(counts(await undo(world, agent, undo_id)), { item: [0, left, 0] });
  });
});

onBoth("wherever a kill lands, the copy holds the rows that were written and no others", OPTIONS, async (world) => {
  let agent = await world.grant(await world.spawn());
  using store = new Store(world.stateDir);
  const batchInDoubt = () => store.commits.of(store.grants.byToken(agent.token).database)[0]?.batch;
  // A batch is in doubt from its record until its commit is seen. One kill aims at the start of that, one at the end.
  const moments = [batchInDoubt, async () => await written(world) >= 30];
  for (const isTime of moments) {
    const asked = await ask(agent, "apply_changes", BACKFILL);
    await world.unchanged(async () => {
      await approveAndRun(world, asked);
      while (!await isTime() && store.confirmations.byId(asked.attestation).state !== "done");
      await kill(agent);
      agent = Object.assign(await world.spawn(), { token: agent.token });
      await until(() => stateOf(world, asked).state !== "running");
      const { result } = stateOf(world, asked);
      assert.equal(result ? counts(result).item[1] : 0, await written(world));
      if (result) await undo(world, agent, result.undo_id);
    });
  }
});
