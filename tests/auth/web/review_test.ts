// The review of a change never misleads: every row can be reached, and every value read in full. In real Chromium.
import assert from "node:assert/strict";
import { browserTest } from "../../support/browser.ts";
import { batch } from "../../support/changes.ts";
import { startTask } from "../../support/process.ts";

const range = (length, make) => Array.from({ length }, (_, i) => make(i + 1));
const WIDE = `CREATE TABLE wide(id INTEGER PRIMARY KEY, ${range(20, (i) => `c${i} DEFAULT 'value ${i}'`)});
  INSERT INTO wide(id) VALUES (1), (2); UPDATE wide SET c2 = printf('%.199c', 'x') || 'a', c3 = printf('%.5000c', 'y') || 'end';
  CREATE TABLE many(id INTEGER PRIMARY KEY); INSERT INTO many VALUES ${range(120, (i) => `(${i})`)};
  ${
  range(25, (i) =>
    `CREATE TABLE child${i}(m REFERENCES many ON DELETE CASCADE, v); INSERT INTO child${i} VALUES (1, 'in ${i}');`)
    .join("")
}`;

browserTest(
  "changed columns lead, the difference is marked, and everything can be reached",
  { sql: WIDE },
  async (world, human) => {
    const { page } = human;
    const agent = await human.grant(await world.connect());
    const asked = await agent.ask(
      "apply_changes",
      batch(
        "UPDATE wide SET c15 = 'new', c2 = substr(c2, 1, 199) || 'b', c3 = replace(c3, 'end', 'END') WHERE id = 1",
        ["UPDATE u SET name = ? WHERE id = 1", "a\\nb"],
        ["UPDATE u SET name = ? WHERE id = 2", "a\nb"],
        ["UPDATE u SET name = ? WHERE id = 3", "👨‍👩‍👧 می‌خواهم \u202eevil"],
        "ALTER TABLE o ADD note TEXT",
        "DELETE FROM many",
      ),
    );
    await page.goto(asked.link);
    await human.shoot("review");
    assert.match(
      await page.innerText("main"),
      /What will happen.*reason, which nobody has checked.*Schema.*\+ +note TEXT.*SQL.*wide\s+1 row updated/s,
    );
    const rowsOf = (table) => page.getByRole("group", { name: `Rows of ${table}`, exact: true });
    assert.deepEqual((await rowsOf("wide").locator("th").allTextContents()).slice(1, 6), [
      "id",
      "c2",
      "c3",
      "c15",
      "c1",
    ]);
    assert.deepEqual((await rowsOf("wide").locator("mark").allTextContents()).slice(0, 4), ["a", "b", "end", "END"]);
    assert.equal(await rowsOf("wide").locator("ins").first().textContent(), `'${"x".repeat(199)}b'`);
    assert.deepEqual(await rowsOf("u").locator("ins").allTextContents(), [
      "'a\\nb'",
      "'a↵\nb'",
      "'👨‍👩‍👧 می‌خواهم U+202Eevil'",
    ]);

    await page.setViewportSize({ width: 375, height: 700 });
    await human.shoot("review-phone");
    const fits = async () => assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375);
    const follow = async (name) => {
      await page.getByRole("link", { name }).last().focus();
      await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
      await fits();
    };
    await fits();
    await follow("Open in full (5,003 characters)");
    assert.equal(await page.textContent("ins"), `'${"y".repeat(5000)}END'`);
    await follow("Back to the whole change");
    await follow(/See all 1 row of child/);
    await human.sees(/'in \d+'/);
    await follow("Back to the whole change");
    await follow("See all 120 rows of many");
    const seen = [];
    for (;; await follow("Next")) {
      seen.push(...await page.locator("td:nth-child(2)").allTextContents());
      if (await page.getByRole("link", { name: "Next" }).count() === 0) break;
    }
    assert.deepEqual(seen, range(120, String));

    await human.approve(asked);
    const { undo_id } = (await asked.retry()).value;
    await page.reload();
    assert.match(await page.innerText("main"), new RegExp(`committed.*What happened.*120 rows.*${undo_id}`, "s"));
  },
);

browserTest("without db:read the link shows no rows until the human signs in", {}, async (world, human) => {
  const agent = await world.connect();
  const { link, token } = await agent.refused("authorization_required", "list_tables");
  await human.page.goto(link);
  await human.page.getByLabel("db:read", { exact: true }).uncheck();
  await human.page.getByLabel("db:delete", { exact: true }).check();
  await human.page.getByLabel("Call limit").fill("2-3");
  await human.page.keyboard.press("Enter");
  await human.sees("The call limit is a whole number");
  await human.page.getByLabel("Call limit").fill("");
  await human.page.keyboard.press("Enter");
  await human.sees("Access granted");
  const asked = await agent.ask("delete_rows", { table: "u", where: "id = 1", agentadmit_token: token });
  assert.doesNotMatch(await (await fetch(`${asked.link}/rows/0`)).text(), /Ada/);
  await human.page.goto(asked.link);
  await human.press("Sign in");
  await human.sees("'kettle'");
});

browserTest("a security key with no resident key works, once enrolled, also through a password manager's wrapper", {
  authenticator: { transport: "usb", hasResidentKey: false },
}, async (world, human) => {
  await using again = await startTask(["enroll", "--config", world.configFile]);
  await human.page.goto(again.link);
  await human.press("Create passkey");
  await human.sees("Already enrolled");
  await human.page.addInitScript(() => {
    const get = navigator.credentials.get.bind(navigator.credentials);
    navigator.credentials.get = async (options) => {
      const { id, rawId, type, response: { authenticatorData, clientDataJSON, signature } } = await get(options);
      const lookalike = { id, rawId, type, response: { authenticatorData, clientDataJSON, signature } };
      return Object.setPrototypeOf(lookalike, PublicKeyCredential.prototype);
    };
  });
  await (await human.grant(await world.connect())).ok("list_tables");
});
