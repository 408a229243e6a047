// The console tells the truth, and does one thing for one click. In real Chromium.
import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { Store } from "../../../auth/store/store.ts";
import { browserTest } from "../../support/browser.ts";
import { post } from "../../support/passkey.ts";
import { startTask } from "../../support/process.ts";
import { test } from "../../support/world.ts";

async function openConsole(world, human) {
  const { link } = world.use(await startTask(["console", "--config", world.configFile]));
  await human.page.goto(link);
  await human.sees("The audit chain is");
}

browserTest("filters combine, lists page, and each row names its database and grant", {}, async (world, human) => {
  const { page } = human;
  const [first, second] = [
    await human.grant(await world.connect({ name: "first" })),
    await human.grant(await world.connect({ name: "second" })),
  ];
  for (let i = 0; i < 25; i++) await first.ok("insert_row", { table: "u", data: {} });
  for (let i = 0; i < 30; i++) await second.rows("SELECT * FROM o");
  await second.call("run_query", { sql: "SELECT nope FROM u" });
  await openConsole(world, human);
  await human.shoot("console-busy");
  const count = (list, rows) =>
    page.waitForFunction(([list, rows]) => document.querySelectorAll(`#${list} tbody tr`).length === rows, [
      list,
      rows,
    ]);
  await count("copies", 20);
  await page.locator("#copies").getByText("Older").click();
  await count("copies", 5);
  await page.locator("#timeline").getByText("Older").click();
  await count("timeline", 11);
  await page.getByLabel("Agent").fill("second");
  await page.getByLabel("Since").fill("1h");
  await page.getByLabel("Table").fill("u");
  await page.getByLabel("Verdict").selectOption("refused");
  await count("timeline", 1);
  assert.match(await page.innerText("#timeline tbody"), /second\s+grant_\w+.*data\.db.*nope/s);

  await page.setViewportSize({ width: 375, height: 700 });
  await human.shoot("console-phone");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375);
  await page.locator("#copies button").first().focus();
  const place = () => page.evaluate(() => [document.activeElement.dataset.id, document.activeElement.textContent]);
  const focused = await place();
  await first.ok("insert_row", { table: "u", data: {} });
  await count("copies", 6);
  assert.deepEqual(await place(), focused);

  await page.locator("#grants button").first().dblclick();
  await human.sees("End the access of second");
  await human.press("Yes, revoke");
  await count("grants", 1);
  await first.ok("list_tables");
  await second.refused("not_authorized", "list_tables");
});

browserTest(
  "a failed refresh, a flood, a damaged record and a cut chain are each reported",
  {},
  async (world, human) => {
    const { page } = human;
    const agent = await human.grant(await world.connect());
    for (let i = 0; i < 105; i++) await agent.call("list_tables", { agentadmit_token: "made up" });
    await openConsole(world, human);
    await human.sees("5 calls with no grant");
    const refresh = (text) => page.getByLabel("Search").fill(text);
    await page.route("**/view", (route) => route.abort(), { times: 1 });
    await refresh("list");
    await human.sees("This page is out of date");
    await page.getByText("This page is out of date").waitFor({ state: "hidden" });

    using state = new DatabaseSync(`${world.stateDir}/state.db`, { timeout: 5000 });
    state.exec("UPDATE audit SET record = '{' WHERE seq = 100");
    await refresh("");
    await human.sees("Record 100 is damaged");
    await human.sees("The audit chain is broken. Record 100");
    assert.equal(await page.locator("#timeline tbody tr").count(), 50);
    state.exec("DELETE FROM audit WHERE seq >= 100");
    await refresh("a");
    await human.sees("The head went back");
  },
);

test("a hosted grant is shown, and revoked at the service", { authority: "hosted" }, async (world) => {
  const agent = await world.agent(undefined, { agent: "analyst" });
  const asked = await agent.ask("delete_rows", { table: "o", where: "1" });
  await using console = await startTask(["console", "--config", world.configFile]);
  const headers = { authorization: `Bearer ${(await post(`${console.link}/open`)).text}` };
  const { grants, waiting } = JSON.parse((await post(`${console.link}/view`, {}, headers)).text);
  assert.ok(grants.includes("analyst") && waiting.includes(asked.link));
  const [id] = /conn_\w+/.exec(grants);
  assert.match((await post(`${console.link}/revoke`, { id }, headers)).text, /^Revoked/);
  assert.equal(world.service.sent("revoke")[0].connection_id, id);
  await agent.refused("not_authorized", "list_tables");
});

test("an authenticator whose counter stays 0 approves again and again", async (world) => {
  const agent = await world.agent();
  for (const id of [10, 11]) await world.confirmed(agent, "delete_rows", { table: "o", where: `id = ${id}` });
  using store = new Store(world.stateDir);
  assert.equal(store.passkeys.list()[0].counter, 0);
  assert.match(await world.output("audit", "verify"), /3 passkey signatures/);
});
