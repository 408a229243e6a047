// The pages on which a human decides, in real Chromium.
import assert from "node:assert/strict";
import { mock } from "node:test";
import { Store } from "../../../auth/store/store.ts";
import { browserTest, HOSTILE, Human } from "../../support/browser.ts";
import { post } from "../../support/passkey.ts";
import { test, World } from "../../support/world.ts";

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
  await human.sees("There is no such change");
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

test("an authenticator whose counter stays 0 approves again and again", async (world) => {
  const agent = await world.agent();
  for (const id of [10, 11]) await world.confirmed(agent, "delete_rows", { table: "o", where: `id = ${id}` });
  using store = new Store(world.stateDir);
  assert.equal(store.passkeys.list()[0].counter, 0);
  assert.match(await world.output("audit", "verify"), /3 passkey signatures/);
});
