// The console tells the truth about the chain and about itself, and shows what others wrote as text.
import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { browserTest, HOSTILE, Human } from "../../support/browser.ts";
import { consoleOf, ConsoleTab } from "../../support/console.ts";
import { post } from "../../support/passkey.ts";
import { test } from "../../support/world.ts";

const sql = `CREATE TABLE [${HOSTILE}](x); INSERT INTO [${HOSTILE}] VALUES ('<script>alert(2)</script>')`;

browserTest("the console, when things are odd", { sql }, async (world, human, browser, { step }) => {
  const { page } = human;
  const agent = await human.grant(await world.connect({ name: HOSTILE }));
  const before = world.dump();
  const drop = await agent.ask("drop_table", { table: HOSTILE });
  await human.approve(drop);
  await drop.retry();
  await agent.ask("delete_rows", { table: "u", where: "name <> '<img src=x>'" });
  const tab = await ConsoleTab.open(world, human);

  await step("names are text in each place, and in a filter", async () => {
    for (const place of ["Waiting", "Changes", "Agents", "Audit"]) {
      await tab.go(place);
      assert.ok((await page.innerText("[data-list]")).includes(HOSTILE), place);
      assert.equal(await page.locator("main img, main script").count(), 0);
    }
    await tab.go("Changes");
    assert.match((await tab.filter({ Table: HOSTILE, Key: "1" })).join(), /<script>alert/);
    assert.deepEqual(await tab.filter({ Table: "<img src=y>" }), []);
    await human.sees("No kept change touched this row of <img src=y>");
  });

  await step("its link opens it for one browser", async () => {
    const latecomer = await Human.arrive(browser);
    await latecomer.page.goto(tab.task.link);
    await latecomer.sees("already used");
    await latecomer.page.close();
    assert.equal((await post(`${tab.task.link}/view`)).status, 403);
  });

  await step("an undo that waits for a locked database shows that it is at work", async () => {
    await tab.go("Changes");
    await tab.follow("Drop table");
    using app = world.open();
    app.exec("BEGIN IMMEDIATE");
    await human.press("Undo");
    await page.getByRole("progressbar").waitFor();
    app.exec("ROLLBACK");
    await human.sees("Undo this change?");
    await human.press("Undo");
    await human.sees("It was undone");
    assert.deepEqual(world.dump(), before);
    await tab.follow("Console");
  });

  await step("revoking the last grant of the second page shows the rest", async () => {
    for (let i = 0; i < 20; i++) {
      const { link } = await agent.refused("authorization_required", "list_tables", { agentadmit_token: undefined });
      await human.signs(link, { scopes: ["db:read"], duration: "1h" });
    }
    await tab.go("Agents");
    await tab.follow("Older");
    assert.equal((await tab.filter()).length, 1);
    await human.press("Revoke");
    await human.press("Yes, revoke");
    await page.locator("#grants tbody button").nth(19).waitFor();
    await agent.refused("not_authorized", "list_tables");
  });

  await step("a flood and a failed refresh are reported", async () => {
    for (let i = 0; i < 105; i++) await agent.call("list_tables", { agentadmit_token: "made up" });
    await tab.go("Audit");
    await human.sees(/\d calls with no grant/);
    await page.route("**/view", (route) => route.abort());
    await tab.filter({ Search: "list" });
    await human.sees("This page is out of date");
    await page.unroute("**/view");
    await tab.filter({ Search: "" });
    assert.equal(await page.innerText("#stale"), "");
  });

  await step("so are a damaged record while the head is selected, a cut chain and another state file", async () => {
    const file = `${world.stateDir}/state.db`;
    using state = new DatabaseSync(file, { timeout: 5000 });
    await human.sees("The audit chain is intact");
    await page.locator("#head code").selectText();
    state.exec("UPDATE audit SET record = '{' WHERE seq = 120");
    await human.sees("The audit chain is broken. Record 120");
    await human.sees("Record 120 is damaged");
    assert.equal(await page.innerText("#head"), "");
    await human.fits("console-broken");
    state.exec("DELETE FROM audit WHERE seq >= 120");
    await tab.filter({ Search: "a" });
    await human.sees("The head went back");
    Deno.copyFileSync(file, `${file}.other`);
    Deno.renameSync(`${file}.other`, file);
    await tab.filter({ Search: "" });
    await human.sees("The state file was removed or replaced");
  });
});

test("hosted: the console lists a request, a change and a grant", { authority: "hosted" }, async (world) => {
  const agent = await world.agent(undefined, { agent: "analyst" });
  const { undo_id } = await world.confirmed(agent, "delete_rows", { table: "o", where: "id = 10" });
  const asked = await agent.ask("delete_rows", { table: "o", where: "1" });
  const { view, send, read } = await consoleOf(world);
  const { grants, waiting, copies } = await view({});
  assert.ok(grants.includes("analyst") && waiting.includes(asked.link) && copies.includes(undo_id));
  assert.match((await view({ table: "o", key: "10" })).copies, /kettle/);
  assert.match(await read(`/changes/${undo_id}`), /The change was committed.*kettle/s);
  const review = await read(`/changes/${asked.attestation}`);
  assert.match(review, /on the hosted service's page.*lamp/s);
  assert.doesNotMatch(review, /Approve and run/);

  assert.match((await send("restore", { id: undo_id })).text, /^Restored/);
  assert.deepEqual(world.column("SELECT id FROM o"), [10, 11, 12]);
  const [id] = /conn_\w+/.exec(grants);
  assert.match((await send("revoke", { id })).text, /^Revoked/);
  assert.equal(world.service.sent("revoke")[0].connection_id, id);
  await agent.refused("not_authorized", "list_tables");
});
