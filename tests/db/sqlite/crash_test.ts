// Processes are killed at each step between a confirmation and its reply. Locks hold the call at the step.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { recover } from "../../../auth/changes/recovery.ts";
import { descendants, isAlive, until } from "../../support/process.ts";
import { countOf, holdMidway, inBatches, items } from "../../support/batches.ts";
import { batch } from "../../support/changes.ts";
import { test, WITH_SCHEMA } from "../../support/world.ts";

const ADA = { table: "u", where: "id = 1" };

/** Each takes Ada and her orders away. */
const CALLS = {
  "a delete": () => ["delete_rows", ADA],
  "a batch": () => [
    "apply_changes",
    batch("ALTER TABLE secret ADD at", "UPDATE secret SET at = random()", "DELETE FROM u WHERE id = 1"),
  ],
  async "an undo"(world, agent) {
    const { undo_id } = await world.confirmed(agent, "delete_rows", ADA);
    return ["undo", { undo_id: (await world.confirmed(agent, "undo", { undo_id })).undo_id }];
  },
};
const EVERY_PROCESS = ["gate", "keeper", "engine"];
const CASES = [
  ["a delete", ["gate"]],
  ["a delete", ["engine"]],
  ...Object.keys(CALLS).map((call) => [call, EVERY_PROCESS]),
];

/** Each is entered as the service spends the confirmation, and resolves once the call stands at its step. */
const STEPS = {
  "as the confirmation is spent": () => {},
  "before the change starts": async ({ app, state, answer }) => {
    app.exec("BEGIN IMMEDIATE");
    answer();
    await until(() => state.prepare("SELECT 1 FROM confirmations WHERE status = 'running'").get());
  },
  "with the change made but not on record": async (scene) => {
    await STEPS["before the change starts"](scene);
    scene.state.exec("BEGIN IMMEDIATE");
    scene.app.exec("ROLLBACK");
    await until(() => existsSync(`${scene.world.database}-journal`));
  },
  "on record but not committed": async ({ app, state, answer }) => {
    app.exec("BEGIN; SELECT * FROM u");
    answer();
    await until(() => state.prepare("SELECT 1 FROM copies WHERE status = 'unknown'").get());
  },
  "committed, with no outcome on record": async (scene) => {
    await STEPS["on record but not committed"](scene);
    scene.state.exec("BEGIN IMMEDIATE");
    scene.app.exec("ROLLBACK");
    await until(() => scene.world.column("SELECT id FROM u").length === 2);
  },
};

for (const [step, reach] of Object.entries(STEPS)) {
  for (const [call, victims] of CASES) {
    test(`${call}: ${victims.join(", ")} killed ${step}`, { authority: "hosted" }, async (world) => {
      const agent = await world.grant(await world.spawn(), WITH_SCHEMA);
      const before = world.dump();
      const [tool, args] = await CALLS[call](world, agent);
      const asked = await agent.ask(tool, args);
      await world.approve(asked);
      const processes = [{ pid: agent.pid, role: "gate" }, ...await descendants(agent.pid)];
      using app = world.open();
      using state = new DatabaseSync(`${world.stateDir}/state.db`, { timeout: 5000 });

      const [spent, answered] = [Promise.withResolvers(), Promise.withResolvers()];
      world.service.tamper = (_path, body, answer) => {
        const response = answer();
        return body.action_attestation_id ? (spent.resolve(), answered.promise.then(() => response)) : response;
      };
      const replying = asked.retry().catch(() => ({}));
      await spent.promise;
      await reach({ world, app, state, answer: answered.resolve });
      for (const { pid, role } of processes) if (victims.includes(role)) Deno.kill(pid, "SIGKILL");
      for (const db of [app, state]) if (db.isTransaction) db.exec("ROLLBACK");
      answered.resolve();
      const reply = await replying;
      await agent.client.close();
      for (const { pid } of processes) await until(async () => !await isAlive(pid));

      assert.deepEqual(world.column("PRAGMA integrity_check"), ["ok"]);
      const done = world.column("SELECT id FROM u").length === 2;
      if (reply.text && reply.code !== "outcome_unknown") assert.equal(Boolean(reply.value), done, reply.text);
      if (step.startsWith("committed")) assert.ok(done);
      if (done) {
        assert.deepEqual(world.column("SELECT id FROM o"), [12]);
        await world.output("restore", world.records().findLast(({ event }) => event === "intent").undo_id);
      }
      assert.deepEqual(world.dump(), before);

      const restarted = Object.assign(await world.connect(), { token: agent.token });
      const again = await world.unchanged(() =>
        restarted.call(tool, { ...args, action_attestation_id: asked.attestation })
      );
      // An undo that ran to its end is known to have run.
      assert.match(again.code, tool === "undo" ? /^(confirmation_required|undo_conflict)$/ : /^confirmation_required$/);
      assert.match(await world.output("audit", "verify"), /intact/);
    });
  }
}

/** Kills every process while a delete is on record and not committed. */
async function crashOnRecord(world) {
  const agent = await world.grant(await world.spawn());
  const asked = await agent.ask("delete_rows", ADA);
  await world.approve(asked);
  const below = await descendants(agent.pid);
  using app = world.open();
  app.exec("BEGIN; SELECT * FROM u");
  const replying = asked.retry().catch(() => {});
  await until(() => world.records().some(({ event }) => event === "intent"));
  for (const { pid } of [agent, ...below]) Deno.kill(pid, "SIGKILL");
  await replying;
  app.exec("ROLLBACK");
  return { agent, asked };
}

test("a local approval is not run again after a crash, and its intent is settled by looking", async (world) => {
  const { agent, asked } = await crashOnRecord(world);
  const restarted = Object.assign(await world.connect(), { token: agent.token });
  assert.match(
    (await restarted.ask("delete_rows", { ...ADA, action_attestation_id: asked.attestation })).text,
    /used already/,
  );
  assert.deepEqual(world.column("SELECT id FROM u"), [1, 2, 3]);
  assert.equal((await until(() => world.records().find(({ intent }) => intent))).outcome, "failed");
});

test("two recoveries that settle the same commit at once record it once, and neither fails", async (world) => {
  await crashOnRecord(world);
  using state = new DatabaseSync(`${world.stateDir}/state.db`, { timeout: 5000 });
  await until(() => state.prepare("SELECT 1 FROM open_commits WHERE aliveUntil < ?").get(Date.now() - 100));
  const { setup } = (await world.connect()).gate;
  await Promise.all([1, 2].map(() => recover(setup, setup.subject.source)));
  assert.deepEqual(world.records().filter(({ intent }) => intent).map(({ outcome }) => outcome), ["failed"]);
  assert.deepEqual(world.column("SELECT id FROM u"), [1, 2, 3]);
});

test("a batch in doubt is not reported as if the whole change were", { base: items(2000) }, async (world) => {
  const agent = await world.grant(await world.spawn());
  const before = world.dump();
  const asked = await agent.ask("apply_changes", inBatches("UPDATE item SET note = 'new'", 50));
  await world.approve(asked);
  const workers = (await descendants(agent.pid)).filter(({ role }) => role === "engine");
  using state = new DatabaseSync(`${world.stateDir}/state.db`, { timeout: 5000 });
  using reader = world.open();
  const { reply, release } = await holdMidway(world, asked.retry, "note = 'new'");
  // A reader lets the next batch be written and put on record, and keeps it from committing.
  reader.exec("BEGIN");
  const { done } = reader.prepare("SELECT count(*) AS done FROM item WHERE note = 'new'").get();
  release();
  await until(() => state.prepare("SELECT 1 FROM open_commits WHERE batch = ?").get(done / 50 + 1));
  for (const { pid } of workers) Deno.kill(pid, "SIGKILL");
  const { code, text } = await reply;
  reader.exec("ROLLBACK");
  assert.equal(code, "outcome_unknown");
  assert.match(text, new RegExp(`stopped after ${done} of 2,000 rows, which stay changed.*list_changes`));
  assert.equal(await countOf(world, "item WHERE note = 'new'"), done);
  const inDoubt = world.records().find(({ event, outcome }) => event === "call" && outcome === "unknown");
  assert.equal(inDoubt.effect.tables[0].updated, done + 50);
  const { undo_id } = await until(async () => (await agent.ok("list_changes", {})).changes[0]);
  await world.confirmed(agent, "undo", { undo_id });
  assert.deepEqual(world.dump(), before);
});
