// A request outlives its server, whatever state it was in, and so does its link.
import assert from "node:assert/strict";
import { Store } from "../../auth/store/store.ts";
import { loopbackPages } from "../../tools/server/assemble.ts";
import { batch, pageText } from "../support/changes.ts";
import { Sqlite } from "../support/engines.ts";
import { post } from "../support/passkey.ts";
import { Postgres } from "../support/postgres.ts";
import { isAlive, kill, startTask, until } from "../support/process.ts";
import { approveAndRun, reaches, stateOf } from "../support/requests.ts";
import { test } from "../support/world.ts";

const sql =
  `CREATE TABLE n(id integer PRIMARY KEY, v integer); CREATE TABLE effort(steps bigint); INSERT INTO effort VALUES (1);
  INSERT INTO n VALUES (1, 0), (2, 0), (3, 0), (4, 0), (5, 0), (6, 0), (7, 0);`;
/** It takes as long as the table `effort` says. */
const bump = (id) =>
  batch(`UPDATE n SET v = v + 1 WHERE id = ${id} AND 0 < (WITH RECURSIVE s(i) AS (
    SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < (SELECT steps FROM effort)) SELECT count(*) FROM s)`);

/** On pages that no server stands behind, so that nothing starts on it yet. */
async function approveUnserved(world, asked) {
  using store = new Store(world.stateDir);
  await using site = loopbackPages({ port: 0 }, store, assert.fail);
  await approveAndRun(world, { link: await site.link(new URL(asked.link).pathname) });
}

for (const engine of [Sqlite, Postgres]) {
  const settings = { limits: { confirm_wait_seconds: 1 } };
  test(`${engine.engine}: a server is killed in each state`, { engine, sql, settings }, async (world, { step }) => {
    let agent = await world.grant(await world.spawn());
    const restart = async () => agent = Object.assign(await world.spawn(), { token: agent.token });
    const ask = (id) => agent.ask("apply_changes", bump(id));
    const retry = (id, { attestation }) =>
      until(async () => {
        const reply = await agent.call("apply_changes", { ...bump(id), action_attestation_id: attestation });
        return reply.code !== "in_progress" && reply;
      });
    const states = async () => (await agent.ok("list_changes", { requests: true })).requests.map(({ state }) => state);
    const values = () => world.column("SELECT v FROM n ORDER BY id");

    await step("waiting, approved, declined and done stay so, at the same links", async () => {
      const asked = [await ask(1), await ask(2), await ask(3), await ask(4)];
      const [waiting, approved, declined, done] = asked;
      await world.approve(approved);
      await post(`${declined.link}/decline`, { note: "Not today" });
      await approveAndRun(world, done);
      const { result } = await reaches(world, done, "done");
      await kill(agent);
      await restart();
      assert.deepEqual(await states(), ["done", "declined", "approved", "waiting"]);
      for (const [i, words] of [/Decline/, /Approved/, /Declined/, /committed|Done/].entries()) {
        assert.match(await pageText(asked[i].link), words);
      }
      const again = await retry(1, waiting);
      assert.ok(again.link === waiting.link && again.text.includes("the link is the same"), again.text);
      assert.ok((await retry(2, approved)).value);
      assert.match((await retry(3, declined)).text, /Not today/);
      assert.equal((await retry(4, done)).value.undo_id, result.undo_id);
      assert.deepEqual(await values(), [0, 1, 0, 1, 0, 0, 0]);
    });

    await step("a run that is killed has failed, and changed nothing", async () => {
      const asked = await ask(5);
      await world.exec("UPDATE effort SET steps = 10000000000");
      await approveAndRun(world, asked);
      await reaches(world, asked, "running");
      await kill(agent);
      await restart();
      await reaches(world, asked, "failed");
      assert.match(await pageText(asked.link), /The server stopped before it committed/);
      await world.exec("UPDATE effort SET steps = 1");
      assert.match((await retry(5, asked)).text, /^confirmation_required: .*nothing ran. The server stopped/);
      assert.deepEqual(await values(), [0, 1, 0, 1, 0, 0, 0]);
    });

    await step("a rehearsal that is killed leaves no request", async () => {
      await world.exec("UPDATE effort SET steps = 10000000000");
      await agent.refused("in_progress", "apply_changes", bump(6));
      assert.equal((await states())[0], "rehearsing");
      await kill(agent);
      await world.exec("UPDATE effort SET steps = 1");
      await restart();
      await until(async () => !(await states()).includes("rehearsing"));
    });

    await step("with only the console up, the link works and the change runs", async () => {
      const asked = await ask(6);
      await agent.client.close();
      await until(async () => !await isAlive(agent.pid));
      {
        await using _ = await startTask(["console", "--config", world.configFile]);
        await approveAndRun(world, asked);
        await reaches(world, asked, "done");
      }
      await restart();
      assert.ok((await retry(6, asked)).value.undo_id);
      assert.deepEqual(await values(), [0, 1, 0, 1, 0, 1, 0]);
    });

    await step("what was approved meanwhile runs at the next start, unless its grant has ended", async () => {
      const [asked, { token }] = [await ask(7), agent];
      const revoked = await (await world.grant(agent)).ask("apply_changes", bump(1));
      await kill(agent);
      for (const request of [revoked, asked]) await approveUnserved(world, request);
      await world.output("revoke", stateOf(world, revoked).connection);
      agent.token = token;
      await Promise.all([restart(), world.spawn()]);
      await reaches(world, asked, "done");
      assert.deepEqual(await values(), [0, 1, 0, 1, 0, 1, 1]);
      assert.match((await reaches(world, revoked, "withdrawn")).outcome, /access was revoked/);
    });
  });
}

test("a run stops with its grant", { sql }, async (world) => {
  const asked = await (await world.agent()).ask("apply_changes", bump(1));
  await world.exec("UPDATE effort SET steps = 10000000000");
  await world.unchanged(async () => {
    await approveAndRun(world, asked);
    await world.output("revoke", (await reaches(world, asked, "running")).connection);
    assert.match((await reaches(world, asked, "stopped")).outcome, /access ended. Nothing was changed/);
  });
});

test("a server answers the links of one that has ended, and never names a port that it lacks", async (world) => {
  const args = { table: "o", where: "id = 10" };
  const first = await world.grant(await world.spawn());
  const second = Object.assign(await world.spawn(), { token: first.token });
  const asked = await first.ask("delete_rows", args);
  const retry = (agent, pattern) =>
    agent.refused(
      "confirmation_required",
      "delete_rows",
      { ...args, action_attestation_id: asked.attestation },
      pattern,
    );
  const moved = await retry(second, /the link has moved/);
  assert.notEqual(moved.link, asked.link);
  assert.equal((await retry(second, /the link is the same/)).link, moved.link);
  await kill(second);
  assert.match(await until(() => pageText(moved.link).catch(() => false)), /Delete 1 row from o/);
  assert.equal((await retry(first, /the link is the same/)).link, moved.link);

  await kill(first);
  // A killed process can hold its port for a moment after it has left the list of processes.
  const port = Number(new URL(moved.link).port);
  using _ = await until(() => Promise.try(() => Deno.listen({ hostname: "127.0.0.1", port })).catch(() => false));
  const third = Object.assign(await world.spawn(), { token: first.token });
  assert.equal((await retry(third, /the link has moved/)).link, asked.link);
  await world.approve(asked);
});

for (const engine of [Sqlite, Postgres]) {
  const settings = { limits: { query_seconds: 120 } };
  test(`${engine.engine}: a server that was held up does not take its own run for a dead one`, {
    ...{ engine, sql, settings },
  }, async (world) => {
    const agent = await world.grant(await world.spawn());
    const asked = await agent.ask("apply_changes", bump(1));
    await world.exec("UPDATE effort SET steps = 5000000");
    await approveAndRun(world, asked);
    await reaches(world, asked, "running");
    Deno.kill(agent.pid, "SIGSTOP");
    await until(() => stateOf(world, asked).aliveUntil < Date.now()).finally(() => Deno.kill(agent.pid, "SIGCONT"));
    await until(() => stateOf(world, asked).state !== "running");
    assert.equal(stateOf(world, asked).state, "done");
    assert.deepEqual(await world.column("SELECT v FROM n WHERE id = 1"), [1]);
  });

  test(`${engine.engine}: a run that another server took for dead commits nothing, and says so`, {
    ...{ engine, sql, settings },
  }, async (world) => {
    const agent = await world.grant(await world.spawn());
    const asked = await agent.ask("apply_changes", bump(1));
    await world.exec("UPDATE effort SET steps = 5000000");
    await world.spawn();
    await world.approve(asked);
    const reply = asked.retry();
    await reaches(world, asked, "running");
    // The statement is under way by the time of its first heartbeat.
    const { aliveUntil } = stateOf(world, asked);
    await until(() => stateOf(world, asked).aliveUntil > aliveUntil);
    Deno.kill(agent.pid, "SIGSTOP");
    await reaches(world, asked, "failed").finally(() => Deno.kill(agent.pid, "SIGCONT"));
    assert.equal((await reply).code, "cancelled");
    assert.match(stateOf(world, asked).outcome, /before it committed/);
    assert.deepEqual(await world.column("SELECT v FROM n WHERE id = 1"), [0]);
  });
}
