// The life of a request as agent and approver meet it: a preview, a note, the listings, and "Approve and run".
import assert from "node:assert/strict";
import { Store } from "../../auth/store/store.ts";
import { batch, counts, pageText } from "../support/changes.ts";
import { Sqlite } from "../support/engines.ts";
import { Passkey, post } from "../support/passkey.ts";
import { Postgres } from "../support/postgres.ts";
import { until } from "../support/process.ts";
import { approveAndRun, reaches, stateOf } from "../support/requests.ts";
import { ALL, test } from "../support/world.ts";

const BUMP = batch("UPDATE n SET v = v + 1 WHERE id = 1");
const sql = `CREATE TABLE n(id integer PRIMARY KEY, v integer); INSERT INTO n VALUES (1, 0), (2, 0);
  CREATE TABLE pair(a text, b integer, v text, PRIMARY KEY (a, b)); INSERT INTO pair VALUES ('São', 1, 'x'), ('São', 2, 'x');
  CREATE TABLE many(id integer PRIMARY KEY, v integer);
  INSERT INTO many WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 3000) SELECT i, 7 FROM s;`;

for (const engine of [Sqlite, Postgres]) {
  for (const authority of ["local", "hosted"]) {
    test(
      `${engine.engine}, ${authority}: previews and listings`,
      { engine, authority, sql },
      async (world, { step }) => {
        const agent = await world.agent();
        const requests = async () => (await agent.ok("list_changes", { requests: true })).requests;
        const history = async (table, key) => (await agent.ok("list_changes", { table, key })).changes;

        await step("a dry run gives the effect and rows, and asks nobody", async () => {
          const args = {
            ...batch("DELETE FROM u WHERE id = 1", "UPDATE u SET name = 'Bob' WHERE id = 2"),
            dry_run: true,
          };
          const result = await world.unchanged(() => agent.ok("apply_changes", args));
          assert.deepEqual(counts(result), ["u -1 ~1 +0", "o -2 ~0 +0"]);
          assert.deepEqual([result.can_undo, result.warnings], [true, []]);
          assert.deepEqual(result.sample.slice(0, 2), [
            { table: "u", change: "deleted", before: { id: 1, name: "Ada", email: "a@x.test" } },
            { table: "u", change: "updated", before: { id: 2, name: "Bo" }, after: { id: 2, name: "Bob" } },
          ]);
          assert.equal(world.records().at(-1).mode, "dry_run");
          const inBatches = { ...batch("UPDATE many SET v = 8"), dry_run: true, batch_rows: 1000 };
          assert.deepEqual(counts(await world.unchanged(() => agent.ok("apply_changes", inBatches))), [
            "many -0 ~3000 +0",
          ]);
          await agent.refused("sql_error", "apply_changes", { ...batch("DELETE FROM u WHERE nope"), dry_run: true });
          assert.deepEqual(await requests(), []);
          using store = new Store(world.stateDir);
          assert.deepEqual(store.state.all("SELECT id FROM copies WHERE expiresAt > 0"), []);
        });

        await step("a dry run spends no approval, and needs the scopes of the change", async () => {
          const asked = await agent.ask("apply_changes", BUMP);
          await world.approve(asked);
          assert.ok((await world.unchanged(() => asked.retry({ dry_run: true }))).value.sample);
          assert.ok((await asked.retry()).value.undo_id);
          const reader = await world.agent(["db:read"]);
          await reader.refused("insufficient_scope", "apply_changes", { ...BUMP, dry_run: true });
          assert.deepEqual(await reader.ok("list_changes", { requests: true }), { requests: [] });
        });

        await step("a grant's requests are listed with their present state", async () => {
          const [{ undo_id }] = await requests();
          await world.confirmed(agent, "undo", { undo_id });
          const declined = await agent.ask("delete_rows", { table: "o", where: "id = 12" });
          await world.decline(declined);
          assert.equal((await declined.retry()).code, "confirmation_declined");
          const { attestation: id, summary } = await agent.ask("delete_rows", { table: "o", where: "id = 11" });
          const listed = await requests();
          assert.deepEqual(listed.map(({ state }) => state), ["waiting", "declined", "done", "undone"]);
          assert.deepEqual(listed[0], { id, state: "waiting", summary });
        });

        await step("a row's changes are found by its key, in small changes and in large ones", async () => {
          const change = async (...statements) =>
            (await world.confirmed(agent, "apply_changes", batch(...statements))).undo_id;
          const found = async (...row) => (await history(...row)).map(({ undo_id, row }) => [undo_id, row]);
          const large = await change("UPDATE many SET v = 70 WHERE id <> 7");
          const moved = await change("UPDATE many SET id = 9000 WHERE id = 2900");
          const gone = await change("DELETE FROM many WHERE id = 9000");
          const { undo_id: made } = await agent.ok("insert_row", { table: "many", data: { id: 9000 } });
          assert.deepEqual(await found("many", { id: 2900 }), [[moved, "updated"], [large, "updated"]]);
          assert.deepEqual(await found("MANY", { ID: "9000" }), [[made, "inserted"], [gone, "deleted"], [
            moved,
            "updated",
          ]]);
          assert.deepEqual(await found("many", { id: 7 }), []);
          const paired = await change("UPDATE pair SET v = 'y' WHERE b = 2");
          assert.deepEqual(await found("pair", { b: 2, a: "São" }), [[paired, "updated"]]);
          assert.deepEqual(await found("pair", { a: "São", b: 1 }), []);
          const cascade = await change("DELETE FROM u WHERE id = 3 OR id = 1");
          assert.deepEqual(await found("o", { id: 10 }), [[cascade, "deleted"]]);
          for (
            const args of [{ table: "pair", key: { a: "São" } }, { table: "n", key: { v: 1 } }, { table: "n" }, {
              table: "n",
              key: {},
            }]
          ) {
            await agent.refused("invalid_arguments", "list_changes", args);
          }
        });
      },
    );
  }

  test(`${engine.engine}: the approver answers back, or has it run`, { engine, sql }, async (world, { step }) => {
    const agent = await world.agent();
    const value = async () => (await world.column("SELECT v FROM n WHERE id = 1"))[0];
    const runsOnce = async (work) => {
      const before = await value();
      await work(await agent.ask("apply_changes", BUMP));
      assert.equal(await value(), before + 1);
    };

    await step("the note comes with every refusal of that change, and is not in the audit", async () => {
      const [args, note] = [{ table: "o", where: "uid = 1" }, "Only the <b>2023</b> rows"];
      const asked = await agent.ask("delete_rows", args);
      await post(`${asked.link}/decline`, { note });
      await world.unchanged(async () => {
        assert.ok((await asked.retry()).text.endsWith(`Note from the human: ${note}`));
        await agent.refused("confirmation_declined", "delete_rows", args, /2023/);
        await agent.refused("confirmation_declined", "apply_changes", batch("DELETE FROM o WHERE id < 12"), /2023/);
      });
      assert.equal((await agent.ok("list_changes", { requests: true })).requests[0].note, note);
      assert.doesNotMatch(JSON.stringify(world.records()), /<b>2023/);
    });

    await step("the server commits by itself, and the retry gets that result", () =>
      runsOnce(async (asked) => {
        await approveAndRun(world, asked);
        const { result } = await reaches(world, asked, "done");
        assert.deepEqual(counts(result), ["n -0 ~1 +0"]);
        assert.equal((await asked.retry()).value.undo_id, result.undo_id);
        assert.equal((await asked.retry()).value.undo_id, result.undo_id);
      }));

    await step("so does a retry without the id, once", () =>
      runsOnce(async (asked) => {
        await approveAndRun(world, asked);
        const { undo_id } = await agent.ok("apply_changes", BUMP);
        assert.equal(undo_id, stateOf(world, asked).result.undo_id);
      }));

    await step(
      "plain Approve waits for the agent, who is told if it leaves the id out",
      () =>
        runsOnce(async (asked) => {
          await world.approve(asked);
          await agent.refused("confirmation_required", "apply_changes", BUMP, /has confirmed this already/);
          assert.equal(stateOf(world, asked).state, "approved");
          assert.ok((await asked.retry()).value);
        }),
    );

    await step("retries on two servers that race the run all get its one result", async () => {
      const other = Object.assign(await world.connect(), { token: agent.token });
      for (let turn = 0; turn < 3; turn++) {
        await runsOnce(async (asked) => {
          await approveAndRun(world, asked);
          const args = { ...BUMP, action_attestation_id: asked.attestation };
          const results = await Promise.all([agent, other, agent, other].map((one) => one.ok("apply_changes", args)));
          assert.equal(new Set(results.map(({ undo_id }) => undo_id)).size, 1);
          const own = world.records().filter(({ confirmation }) => confirmation === asked.attestation);
          assert.deepEqual(own.map(({ event }) => event), ["confirmation", "intent", "call"]);
        });
      }
    });

    await step(
      "two tabs that both press it, and an answer that is sent twice, run it once",
      () =>
        runsOnce(async (asked) => {
          const { link } = asked;
          const signed = async () =>
            world.passkey.assert(JSON.parse((await post(`${link}/options`, { run: true })).text), new URL(link).origin);
          const [one, other] = [await signed(), await signed()];
          await Promise.all([one, other, one].map((answer) => post(`${link}/approve`, answer)));
          const { result } = await reaches(world, asked, "done");
          await assert.rejects(approveAndRun(world, asked), /409/);
          assert.equal((await asked.retry()).value.undo_id, result.undo_id);
          const own = world.records().filter(({ confirmation }) => confirmation === asked.attestation);
          assert.deepEqual(own.map(({ event }) => event), ["confirmation", "intent", "call"]);
        }),
    );

    await step("if the rows have changed nothing runs, and the retry is told why", async () => {
      const asked = await agent.ask("apply_changes", BUMP);
      await world.exec("UPDATE n SET v = 500 WHERE id = 1");
      await world.unchanged(async () => {
        await approveAndRun(world, asked);
        assert.match((await reaches(world, asked, "failed")).outcome, /The rows changed.*\bv\b/);
        const again = await agent.refused(
          "confirmation_required",
          "apply_changes",
          BUMP,
          /nothing ran. The rows changed/,
        );
        assert.notEqual(again.link, asked.link);
      });
    });

    await step("a result that has been undone is not passed off as standing", async () => {
      const asked = await agent.ask("apply_changes", BUMP);
      await approveAndRun(world, asked);
      const { undo_id } = (await reaches(world, asked, "done")).result;
      await world.confirmed(agent, "undo", { undo_id });
      assert.match((await asked.retry()).text, /^confirmation_required: .*has been undone since/);
      assert.equal(await value(), 500);
      assert.match(await world.output("audit", "verify"), /intact/);
    });

    await step("once its grant has ended it cannot be approved, and the page says why", async () => {
      const asked = await agent.ask("apply_changes", BUMP);
      await world.output("revoke", stateOf(world, asked).connection);
      await world.unchanged(async () => {
        await assert.rejects(approveAndRun(world, asked), /409/);
        assert.match(await pageText(asked.link), /revoked/);
        assert.equal((await asked.retry()).code, "not_authorized");
      });
    });
  });

  test(`${engine.engine}: today's approvers decide about earlier requests`, { engine, sql }, async (world) => {
    const raj = await world.enrol(new Passkey(), "raj");
    const { token } = await world.agent();
    const restartWith = async (approvers) => {
      world.configure({ approvers });
      return Object.assign(await world.connect(), { token });
    };
    const earlier = await restartWith(["owner", "raj"]);
    const order = (id) => ({ table: "o", where: `id = ${id}` });
    const [waiting, approved] = [
      await earlier.ask("delete_rows", order(10)),
      await earlier.ask("delete_rows", order(11)),
    ];
    await raj.approve(approved.link);
    await restartWith(["raj", "owner"]);
    assert.equal(stateOf(world, waiting).state, "waiting");

    const agent = await restartWith(["owner"]);
    const why = /changed who must approve/;
    await world.unchanged(async () => {
      const { requests } = await agent.ok("list_changes", { requests: true });
      assert.deepEqual(requests.map(({ state }) => state), ["withdrawn", "withdrawn"]);
      await assert.rejects(raj.approve(waiting.link, { run: true }), /409/);
      assert.equal((await post(`${waiting.link}/decline`)).status, 409);
      assert.match(await pageText(waiting.link), why);
      assert.doesNotMatch(await pageText(waiting.link), /kettle/);
      const retry = { ...order(11), action_attestation_id: approved.attestation };
      const again = await agent.refused("confirmation_required", "delete_rows", retry, why);
      await assert.rejects(raj.approve(again.link), /403/);
      // The server with the earlier config is still up.
      const late = await earlier.ask("delete_rows", order(12));
      assert.notEqual((await agent.ask("delete_rows", order(12))).link, late.link);
      assert.match(stateOf(world, late).outcome, why);
    });
  });
}

test("confirm_minutes sets how long a request waits, but never past its grant", {
  settings: { limits: { confirm_minutes: 3 * 1440 } },
}, async (world) => {
  const args = { table: "o", where: "id = 10" };
  const minutesLeft = (asked) => Math.round((stateOf(world, asked).expiresAt - Date.now()) / 60_000);
  assert.equal(minutesLeft(await (await world.agent()).ask("delete_rows", args)), 60);
  const asked = await (await world.agent(ALL, { duration: "7d" })).ask("delete_rows", args);
  assert.equal(minutesLeft(asked), 3 * 1440);
  using store = new Store(world.stateDir);
  assert.equal(store.copies.byId(stateOf(world, asked).copy).expiresAt, stateOf(world, asked).expiresAt);
});

test("a request whose time is up runs nothing", { settings: { limits: { confirm_minutes: 0.02 } } }, async (world) => {
  const asked = await (await world.agent()).ask("delete_rows", { table: "o", where: "id = 10" });
  await until(() => stateOf(world, asked).state === "expired");
  await assert.rejects(approveAndRun(world, asked), /409/);
  assert.match((await world.unchanged(() => asked.retry())).text, /has expired/);
});
