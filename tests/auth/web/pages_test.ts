// The pages on which a human decides, and the console, in real Chromium.
import assert from "node:assert/strict";
import { mock } from "node:test";
import { browserTest, Human } from "../../support/browser.ts";
import { post } from "../../support/passkey.ts";
import { startTask } from "../../support/process.ts";
import { World } from "../../support/world.ts";

const HOSTILE = `<img src=x onerror=alert(1)>"'</td>&amp;`;
const ADA = { table: "u", where: "id = 1" };

browserTest(
  "the grant page gives what was ticked, for as long and as often as was chosen",
  {},
  async (world, human) => {
    const { page } = human;
    const agent = await world.connect({ name: HOSTILE });
    const { link, token } = await agent.refused("authorization_required", "list_tables");
    agent.token = token;
    await page.goto(link);
    await human.sees(HOSTILE);
    await human.sees(world.database);
    await page.getByLabel("db:read", { exact: true }).uncheck();
    await human.press("Approve");
    await human.sees("Choose at least one");
    await page.getByLabel("db:write", { exact: true }).check();
    await page.getByLabel("7 days").check();
    await page.getByLabel("Call limit").fill("1");
    await human.press("Approve");
    await human.sees("in 7 days");
    await human.shoot("granted");
    await agent.refused("insufficient_scope", "list_tables");
    await agent.ok("insert_row", { table: "u", data: {} });
    await agent.refused("bound_exceeded", "insert_row", { table: "u", data: {} });
    await page.reload();
    await human.sees("This link is now used");
  },
);

browserTest("the confirmation page shows the change, and says what became of it", {}, async (world, human) => {
  const { page } = human;
  const agent = await human.grant(await world.connect());
  const update = await agent.ask("update_rows", {
    table: "u",
    set: { name: HOSTILE },
    where: "email = ?",
    params: ["a@x.test"],
  });
  await page.setViewportSize({ width: 375, height: 600 });
  await page.goto(update.link);
  await human.shoot("update-narrow");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375);
  assert.deepEqual(await page.locator("del, ins").allTextContents(), ["'Ada'", `'${HOSTILE.replace("'", "''")}'`]);
  assert.match(await page.innerText("main"), /email = \?\s+Parameter 1\s+'a@x.test'.*kept on this machine for 7 days/s);
  await human.approve(update);
  assert.equal((await update.retry()).value.updated, 1);
  await page.reload();
  await human.sees("The change was committed");

  const drop = await agent.ask("drop_table", { table: "u" });
  await page.goto(drop.link);
  await human.press("Decline");
  await human.sees("It stays refused until");
  assert.equal((await world.unchanged(drop.retry)).code, "confirmation_declined");

  await page.goto(`${drop.link}0`);
  await human.sees("This link is unknown");
  const late = await agent.ask("delete_rows", ADA);
  mock.timers.enable({ apis: ["Date"], now: Date.now() + 16 * 60_000 });
  await page.goto(late.link).finally(() => mock.timers.reset());
  await human.sees("This link has expired");
});

browserTest(
  "a stranger, a failed check, a replay and another origin approve nothing",
  {},
  async (world, human, browser) => {
    const { page } = human;
    const agent = await human.grant(await world.connect());
    const [first, second] = [
      await agent.ask("delete_rows", { table: "o", where: "id = 12" }),
      await agent.ask("delete_rows", ADA),
    ];

    await using elsewhere = await World.create({ prepared: false });
    const stranger = await Human.arrive(browser);
    await stranger.enrol(elsewhere);
    await stranger.page.goto(second.link);
    await stranger.press("Approve");
    await stranger.sees("Nothing was approved");
    await stranger.shoot("failed");

    const [sent] = await Promise.all([page.waitForRequest(/approve$/), human.approve(first)]);
    await post(`${second.link}/options`);
    assert.equal((await post(`${second.link}/approve`, sent.postDataJSON())).status, 403);

    // Another program on localhost shares the relying party, so the browser lets it use the owner's own passkey.
    const other = world.adopt(
      Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, () => new Response("Hello")),
      (server) => server.shutdown(),
    );
    await page.goto(`http://localhost:${other.addr.port}`);
    const phished = await page.evaluate(async (options) => {
      const publicKey = PublicKeyCredential.parseRequestOptionsFromJSON(options);
      return (await navigator.credentials.get({ publicKey })).toJSON();
    }, JSON.parse((await post(`${second.link}/options`)).text));
    assert.equal((await post(`${second.link}/approve`, phished)).status, 403);

    await human.setVerified(false);
    await page.goto(second.link);
    await human.press("Approve");
    await human.sees("Nothing was approved");
    assert.match((await world.unchanged(second.retry)).text, /has not confirmed yet/);
    await page.close();
  },
);

browserTest("the console shows hostile names as text, and restores and revokes", {
  sql: `CREATE TABLE [${HOSTILE}](x); INSERT INTO [${HOSTILE}] VALUES ('<script>alert(2)</script>')`,
}, async (world, human, browser) => {
  const { page } = human;
  const agent = await human.grant(await world.connect({ name: HOSTILE }));
  const before = world.dump();
  const drop = await agent.ask("drop_table", { table: HOSTILE });
  await human.approve(drop);
  await drop.retry();
  await agent.ask("delete_rows", ADA);

  await using console = await startTask(["console", "--config", world.configFile]);
  await page.goto(console.link);
  await human.sees("The audit chain is intact");
  await human.shoot("console-hostile");
  const section = (name) => page.getByRole("group", { name }).innerText();
  assert.ok((await section("Grants")).includes(HOSTILE));
  assert.match(await section("Confirmations"), /Delete 1 row from u/);
  assert.equal(await page.locator("main img, main script").count(), 0);
  assert.ok(await page.locator("svg rect").count() > 0);
  await page.getByLabel("Search").fill("executed");
  await page.locator("#timeline tbody tr:only-child").waitFor();
  assert.ok((await section("Records")).includes(`${HOSTILE}: 1 row deleted`));

  const latecomer = await Human.arrive(browser);
  await latecomer.page.goto(console.link);
  await latecomer.sees("already used");
  assert.equal((await post(`${console.link}/view`)).status, 403);

  await human.press("Restore");
  await human.press("Yes, restore");
  await human.sees(/Restored undo_/);
  assert.deepEqual(world.dump(), before);
  await human.press("Revoke");
  await human.press("Yes, revoke");
  await human.sees("No agent has access");
  await agent.refused("not_authorized", "list_tables");
});
