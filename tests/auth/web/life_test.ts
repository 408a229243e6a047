// One page through the whole life of a change: it always says the present state. In real Chromium.
import assert from "node:assert/strict";
import { mock } from "node:test";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { Store } from "../../../auth/store/store.ts";
import { countOf, holdMidway, inBatches, items } from "../../support/batches.ts";
import { browserTest, HOSTILE, Human } from "../../support/browser.ts";
import { batch } from "../../support/changes.ts";
import { ConsoleTab } from "../../support/console.ts";
import { Sqlite } from "../../support/engines.ts";
import { Postgres } from "../../support/postgres.ts";
import { isAlive, until } from "../../support/process.ts";
import { stateOf } from "../../support/requests.ts";
import { WITH_ADMIN } from "../../support/world.ts";

const order = (id) => ({ table: "o", where: `id = ${id}` });
const statusOn = ({ page }) => page.innerText("#status");

async function undo(human, question) {
  await human.press("Undo");
  await human.sees(question);
  await human.press("Undo");
  await human.sees("It was undone");
}

/** What the page says once that many minutes have passed. */
async function later(human, minutes) {
  const url = human.page.url();
  await human.page.goto("about:blank");
  mock.timers.enable({ apis: ["Date"], now: Date.now() + minutes * 60_000 });
  const markup = await fetch(url).then((response) => response.text()).finally(() => mock.timers.reset());
  await human.page.goto(url);
  return markup;
}

for (const engine of [Sqlite, Postgres]) {
  const options = { engine, sql: items(1000), skip: engine.skip };
  browserTest(`${engine.engine}: the life of a change`, options, async (world, human, _, { step }) => {
    const { page } = human;
    const agent = await human.grant(await world.connect());

    await step("it is approved, run and undone at one address", async () => {
      const asked = await agent.ask("delete_rows", { table: "u", where: "id = 1" });
      await world.unchanged(async () => {
        await page.goto(asked.link);
        await page.getByRole("button", { name: "Approve and run" }).dblclick();
        await human.sees("The change was committed");
        await human.fits("done");
        assert.equal(await countOf(world, "o"), 1);
        await human.press("Undo");
        await human.sees("Undo this change?");
        await human.fits("undo");
        assert.match(await page.innerText("#rows"), /1 row inserted.*Ada/s);
        assert.equal(await countOf(world, "o"), 1);
        await human.press("Undo");
        await human.sees("It was undone");
      });
      await page.goto(asked.link);
      await human.fits("undone");
      assert.match(await statusOn(human), /It was undone .* by owner/);
      assert.equal(await page.getByRole("button", { name: "Undo" }).count(), 0);
    });

    await step("along a chain of undos, every page says whether the change is in effect", async () => {
      const asked = await agent.ask("update_rows", { table: "item", set: { note: "chain" }, where: "id = 900" });
      await human.approve(asked);
      const { undo_id } = (await asked.retry()).value;
      for (
        const [question, heading, count] of [
          ["Undo this change?", "Undone", 0],
          ["Make the change again?", "Undone, and then made again", 1],
          ["Undo the change again?", "Undone", 0],
        ]
      ) {
        await undo(human, question);
        await page.goto(asked.link);
        assert.deepEqual([await page.innerText("h1"), await countOf(world, "item WHERE note = 'chain'")], [
          heading,
          count,
        ]);
        assert.equal(stateOf(world, asked).state, count ? "done" : "undone");
        const { changes } = await agent.ok("list_changes");
        assert.equal(changes.find((change) => change.undo_id === undo_id).status, count ? "kept" : "undone");
        if (count) await agent.refused("undo_conflict", "undo", { undo_id }, new RegExp(changes[0].undo_id));
        await human.follow(/the undo did|made it again/);
      }
    });

    await step("an undo that leaves a row out says so, before and after", async () => {
      const asked = await agent.ask("apply_changes", inBatches("UPDATE item SET note = 'part' WHERE id > 997", 2));
      await human.approve(asked);
      await asked.retry();
      await world.exec("UPDATE item SET note = 'later' WHERE id = 999");
      await undo(human, "1 row has been edited since, and stays changed");
      assert.equal(await page.innerText("h1"), "Undone, except for 1 row");
      assert.deepEqual(await world.column("SELECT id FROM item WHERE note IN ('part', 'later')"), [999]);
    });

    await step("a press in a stale tab shows the present state", async () => {
      const asked = await agent.ask("update_rows", { table: "item", set: { note: "stale" }, where: "id = 800" });
      await page.goto(asked.link);
      // A hidden tab does not keep itself current.
      await page.evaluate(() => Object.defineProperty(document, "hidden", { value: true }));
      await human.signs(asked.link, {});
      await asked.retry();
      await human.press("Decline");
      await human.sees("That press came too late");
      assert.equal(await page.innerText("h1"), "Done");
    });

    await step("a decline says who, the note as text, and whether it still holds", async () => {
      const asked = await agent.ask("delete_rows", order(12));
      await page.goto(asked.link);
      await page.getByLabel("Note to the agent").fill(`Only 2023 ${HOSTILE}`);
      await human.press("Approve");
      await human.sees("A note goes to the agent only with Decline");
      await human.press("Decline");
      await human.sees("It stays refused until");
      await human.fits("declined");
      assert.match(await statusOn(human), /Declined by owner/);
      assert.equal(await page.innerText("#status q"), `Only 2023 ${HOSTILE}`);
      assert.match((await world.unchanged(asked.retry)).text, /^confirmation_declined.*Only 2023/s);
      assert.match(await later(human, 45), /The refusal ended/);
    });

    await step("an approval says when it lapses, and runs nothing once the rows have changed", async () => {
      const asked = await agent.ask("delete_rows", order(11));
      await human.approve(asked);
      await human.fits("approved");
      assert.match(await statusOn(human), /The approval lapses .*\(in \d+ minutes\)/);
      await world.exec("UPDATE o SET name = 'lantern' WHERE id = 11");
      await world.unchanged(asked.retry);
      await human.sees("Approved, but nothing ran");
      await human.fits("failed");
    });

    await step("a change in batches shows its progress, and Stop keeps what has committed", async () => {
      const asked = await agent.ask("apply_changes", inBatches("UPDATE item SET note = 'new'", 20));
      await page.goto(asked.link);
      await world.unchanged(async () => {
        const { release } = await holdMidway(world, () => human.press("Approve and run"), "note = 'new'", 1000);
        await human.sees(/[\d,]+ of 1,000 rows/);
        await human.shoot("running");
        await human.press("Stop");
        await human.sees(/Stopp(ing|ed)/);
        await release();
        await human.sees("Stopped part of the way");
        await human.fits("stopped");
        const done = await countOf(world, "item WHERE note = 'new'");
        assert.ok(done > 0 && done < 1000, String(done));
        assert.match(await statusOn(human), /stopped by owner/);
        assert.ok((await page.innerText(".totals")).includes(`${done.toLocaleString("en")} rows updated`));
        await human.press("Undo");
        await human.sees("Undo this change?");
        await human.press("Undo");
        await human.sees("It was undone");
      });
    });

    for (const [version, modern, id] of [["2025-11-25", false, 1], ["2026-07-28", true, 3]]) {
      await step(`${version}: a client opens the review by URL elicitation, and its call gets the answer`, async () => {
        const client = await world.connect({ capabilities: { elicitation: { url: {} } }, modern });
        client.token = agent.token;
        const answer = async (id, decide) => {
          const opened = Promise.withResolvers();
          client.client.setRequestHandler(modern ? "elicitation/create" : ElicitRequestSchema, async ({ params }) => {
            opened.resolve(await page.goto(params.url));
            return { action: "accept" };
          });
          const reply = client.call("delete_rows", { table: "item", where: `id = ${id}` });
          await opened.promise.then(decide);
          return await reply;
        };
        assert.equal((await answer(id, () => human.press("Approve"))).value.deleted, 1);
        await human.sees("The change was committed");
        assert.equal((await answer(id + 1, () => human.press("Approve and run"))).value.deleted, 1);
        const declined = await answer(id + 10, async () => {
          await page.getByLabel("Note to the agent").fill("Keep this one");
          await human.press("Decline");
        });
        assert.match(declined.text, /^confirmation_declined.*Keep this one/s);
        assert.equal(await countOf(world, "item"), 999 - id);
      });
    }
  });
}

browserTest("a request ends with its grant, and its page says so", {
  settings: { limits: { confirm_minutes: 600 } },
}, async (world, human) => {
  const asked = await (await human.grant(await world.connect())).ask("delete_rows", order(10));
  await human.page.goto(asked.link);
  assert.match(await later(human, 58), /in 2 minutes.*when the agent&#39;s access ends/s);
  assert.match(await later(human, 61), /has expired|nothing ran/);
});

browserTest("an open tab outlives its server, and says what to do meanwhile", {}, async (world, human) => {
  const agent = await human.grant(await world.spawn());
  const asked = await agent.ask("delete_rows", order(10));
  await human.approve(asked);
  Deno.kill(agent.pid, "SIGKILL");
  await until(async () => !await isAlive(agent.pid));
  await human.press("Withdraw");
  await human.page.getByText(/The request stands.*Start the agent's client again/).waitFor();
  await human.fits("offline");
  const restarted = Object.assign(await world.spawn(), { token: agent.token });
  await human.page.locator("#offline").waitFor({ state: "hidden" });
  assert.equal(await human.page.innerText("[role=alert]"), "");
  await human.press("Withdraw");
  await human.sees("Withdrawn, and nothing ran");
  const retry = { ...order(10), action_attestation_id: asked.attestation };
  assert.equal((await world.unchanged(() => restarted.call("delete_rows", retry))).value, undefined);
});

browserTest("a request whose server is killed in the rehearsal ends, and says why", {
  sql: items(20_000),
}, async (world, human) => {
  const agent = await human.grant(await world.spawn());
  await world.unchanged(async () => {
    const call = agent.call("apply_changes", inBatches("UPDATE item SET note = 'new'", 1)).catch(() => {});
    using store = new Store(world.stateDir);
    await until(() => store.confirmations.active().length > 0);
    await human.page.goto(new URL(`/confirm/${store.confirmations.active()[0].id}`, human.page.url()).href);
    await human.sees("Being rehearsed");
    Deno.kill(agent.pid, "SIGKILL");
    await call;
    const restarted = Object.assign(await world.spawn(), { token: agent.token });
    await human.sees("The server stopped while it was being rehearsed");
    const { requests } = await restarted.ok("list_changes", { requests: true });
    assert.deepEqual(requests.map(({ state }) => state), ["failed"]);
  });
});

browserTest("someone who is not an approver presses Approve, and is told who is", {
  settings: { approvers: ["owner"] },
}, async (world, owner, browser) => {
  const lee = await Human.arrive(browser);
  await lee.enrol(world, "lee", owner);
  const asked = await (await owner.grant(await world.connect())).ask("delete_rows", order(10));
  await lee.page.goto(asked.link);
  for (const button of ["Approve", "Approve and run"]) {
    await lee.press(button);
    await lee.sees("That is lee's passkey, and only owner can approve this.");
  }
  await lee.fits("not-an-approver");
  assert.equal((await world.unchanged(asked.retry)).code, "confirmation_required");
  await owner.approve(asked);
  await lee.sees("Approved by owner");
});

browserTest("a change with no copy", {
  engine: Postgres,
  skip: Postgres.skip,
  settings: { scopes: WITH_ADMIN },
  sql: "CREATE TABLE events AS SELECT i AS id, i AS kind FROM generate_series(1, 260000) AS i;",
}, async (world, human, _, { step }) => {
  const { page } = human;
  const agent = await human.grant(await world.connect(), WITH_ADMIN.slice(1));
  const run = async (args, ending = "The change was committed") => {
    const asked = await agent.ask("apply_changes", args);
    await page.goto(asked.link);
    await human.press("Approve and run");
    await human.sees(ending);
    await page.reload();
    return asked;
  };

  await step("its page keeps the SQL and the definitions for undo.days, and the loss after that", async () => {
    await run(batch("ALTER TABLE events DROP COLUMN kind"));
    const loss = /What was lost\s+Drops kind from events; 260,000 values are lost/;
    const sweepAfter = async (days) => {
      using store = new Store(world.stateDir);
      mock.timers.enable({ apis: ["Date"], now: Date.now() + days * 86_400_000 });
      try {
        store.sweep();
      } finally {
        mock.timers.reset();
      }
      await page.reload();
      assert.match(await page.innerText("#overview"), loss);
      return await page.innerText("#sql");
    };
    assert.match(await sweepAfter(1), /- +kind integer.*ALTER TABLE events DROP COLUMN kind/s);
    assert.equal((await sweepAfter(366)).trim(), "");
  });

  await step("a script that stopped after it had committed is among the changes", async () => {
    await run(
      batch("DO $$ BEGIN DELETE FROM o WHERE id = 10; COMMIT; RAISE 'Nothing was changed.'; END $$"),
      "did not run to its end",
    );
    assert.equal(await countOf(world, "o WHERE id = 10"), 0);
    assert.match(await page.innerText("#sql"), /COMMIT; RAISE/);
    const tab = await ConsoleTab.open(world, human);
    assert.doesNotMatch(await page.innerText("main"), /Recently closed/);
    await tab.go("Changes");
    assert.match((await tab.filter())[0], /DELETE FROM o.*Stopped\s+may have written/s);
  });

  await step("forget reaches that SQL", async () => {
    await run(batch("DO $$ BEGIN PERFORM 'Zebedee'; END $$"));
    assert.match(await page.innerText("#sql"), /Zebedee/);
    await world.output("forget", "Zebedee");
    await page.reload();
    assert.doesNotMatch(await page.innerText("main"), /Zebedee/);
  });
});
