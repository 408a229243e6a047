// The console's four places, as an owner uses them. In real Chromium, on both engines.
import assert from "node:assert/strict";
import { browserTest } from "../../support/browser.ts";
import { batch } from "../../support/changes.ts";
import { ConsoleTab } from "../../support/console.ts";
import { Sqlite } from "../../support/engines.ts";
import { post } from "../../support/passkey.ts";
import { Postgres } from "../../support/postgres.ts";

const base = `
  CREATE TABLE customers(id integer PRIMARY KEY, name text, email text, city text);
  INSERT INTO customers VALUES (1, 'Ada', 'ada@x.test', 'London'), (2, 'Bo', 'bo@x.test', 'Oslo'), (3, 'Cy', NULL, 'Lima');
  CREATE TABLE orders(id integer PRIMARY KEY, customer integer REFERENCES customers ON DELETE CASCADE, item text);
  INSERT INTO orders VALUES (10, 1, 'kettle'), (11, 1, 'lamp'), (12, 2, 'mug'), (13, 3, 'rug');
  CREATE TABLE stock(shop text, item integer, units integer, PRIMARY KEY (shop, item));
  INSERT INTO stock VALUES ('São Paulo, Sé', 1, 5), ('São Paulo, Sé', 2, 5);
  CREATE TABLE visits(id integer PRIMARY KEY);`;

for (const engine of [Sqlite, Postgres]) {
  browserTest(
    `${engine.engine}: the console`,
    { engine, base, skip: engine.skip },
    async (world, human, _, { step }) => {
      const { page } = human;
      const cdp = await page.context().newCDPSession(page);
      // Its day is another than UTC's, whatever the hour.
      const timezoneId = new Date().getUTCHours() < 11 ? "Pacific/Pago_Pago" : "Pacific/Kiritimati";
      await cdp.send("Emulation.setTimezoneOverride", { timezoneId });
      const cleaner = await human.grant(await world.connect({ name: "cleanup-bot" }));
      const support = await human.grant(await world.connect({ name: "support-agent" }));
      const change = async (agent, tool, args) => {
        const asked = await agent.ask(tool, args);
        await human.approve(asked);
        return (await asked.retry()).value;
      };
      await change(support, "update_rows", { table: "customers", set: { city: "SÃO PAULO" }, where: "id = 1" });
      await change(support, "apply_changes", batch("UPDATE stock SET units = 4 WHERE item = 2 AND shop <> 'SÃO LUÍS'"));
      const before = await world.dump();
      await change(cleaner, "delete_rows", { table: "customers", where: "id = 1" });
      for (let id = 1; id <= 65; id++) await support.ok("insert_row", { table: "visits", data: { id } });
      await support.call("run_query", { sql: "SELECT nope FROM orders" });
      const declined = await cleaner.ask("delete_rows", { table: "orders", where: "id > 0" });
      await post(`${declined.link}/decline`, { note: "Only the old ones" });
      const waiting = await cleaner.ask("delete_rows", { table: "customers", where: "email IS NULL" });
      await human.approve(
        await support.ask("update_rows", { table: "customers", set: { city: "Bergen" }, where: "id = 2" }),
      );
      await (await world.connect({ name: "analyst" })).refused("authorization_required", "list_tables");
      const tab = await ConsoleTab.open(world, human);

      await step(
        "Waiting shows each request in its present state, and one is approved and run from there",
        async () => {
          await human.fits("console-waiting");
          const cards = () => page.getByRole("list", { name: "Requests" }).getByRole("listitem").allInnerTexts();
          const [first, second, third] = await cards();
          assert.match(first, /Waiting cleanup-bot.*Delete 1 row from customers.*orders 1 deleted.*Open until/s);
          assert.match(second, /Approved support-agent.*Approved by owner. The agent has yet to run it/s);
          assert.match(third, /analyst.*Asks for access/s);
          assert.equal(await page.innerText("#count"), "2");
          assert.match(
            await page.getByRole("table", { name: "Recently closed" }).innerText(),
            /from orders.*Declined/s,
          );
          await tab.follow("Review");
          await human.press("Approve and run");
          await human.sees("The change was committed");
          assert.equal((await waiting.retry()).value.deleted, 1);
          await tab.follow("Console");
          assert.equal((await cards()).length, 2);
        },
      );

      await step("a delete under 65 inserts is one click away, with its time, and its page has its rows", async () => {
        await tab.go("Changes");
        await human.fits("console-changes");
        await page.getByLabel("Deletes").check();
        const rows = await tab.filter();
        assert.equal(rows.length, 2);
        assert.match(rows[1], /^\d{4}-\d\d-\d\d \d\d:\d\d\s.*orders 2 deleted.*cleanup-bot\s+approved by owner.*Done/s);
        await tab.follow(/id = 1/);
        await human.sees("kettle");
        const [, time] = /committed (.*?\))/.exec(await page.innerText("#status"));
        await page.goBack();
        assert.deepEqual(await tab.filter(), rows);
        assert.ok((await tab.filter({ Since: time, Until: time })).includes(rows[1]));
      });

      await step("Older shows the top of the next page", async () => {
        await tab.go("Changes");
        await tab.follow("Older");
        assert.deepEqual([(await tab.filter()).length, await page.evaluate(() => scrollY)], [20, 0]);
        assert.equal((await tab.filter({ Table: "ORDERS" })).length, 2);
        assert.equal((await tab.filter({ Table: "", Agent: "cleanup" })).length, 2);
      });

      await step("a table and a key tell who changed the row, and what it was before", async () => {
        await tab.go("Changes");
        const [deleted, updated, ...others] = await tab.filter({ Table: "customers", Key: "1" });
        assert.match(deleted, /Deleted.*ada@x.test.*SÃO PAULO.*cleanup-bot/s);
        assert.match(updated, /Updated.*city\s+'London'.*'SÃO PAULO'.*support-agent\s+approved by owner/s);
        assert.deepEqual(others, []);
        await human.fits("console-history");
        await tab.follow("The whole row");
        await human.sees("ada@x.test");
        await page.goBack();
        assert.match((await tab.filter({ Table: "orders", Key: "id = 11" })).join(), /Deleted.*lamp/s);
        for (const Key of ["'São Paulo, Sé', 2", "item=2, SHOP='São Paulo, Sé'"]) {
          assert.match((await tab.filter({ Table: "stock", Key })).join(), /units\s+5\s*4/);
        }
        for (const Key of ["'São Paulo, Sé', 1", "2, 'São Paulo, Sé'", "<b>2"]) {
          assert.deepEqual(await tab.filter({ Key }), []);
        }
        await human.sees("Its key is shop, item.");
      });

      await step("Audit finds records by what is on the screen, and keeps its filters in the address", async () => {
        await tab.go("Audit");
        await human.fits("console-audit");
        assert.match(await page.innerText(".axis"), /\d+ asked.* 1 refused/s);
        const count = async (fields) => (await tab.filter(fields)).length;
        const [record, ...none] = await tab.filter({ Search: "nope" });
        assert.deepEqual(none, []);
        const [, number, time] = /^(\d+)\s+(\S+ \S+)/.exec(record);
        assert.equal(await count({ Since: time, Until: time }), 1);
        assert.equal(await count({ Since: time.slice(0, 10), Until: time.slice(0, 10) }), 1);
        await page.reload();
        assert.deepEqual([await tab.filter(), await page.getByLabel("Search").inputValue()], [[record], "nope"]);
        assert.equal(await count({ Since: "", Until: "2020-01-01" }), 0);
        await tab.filter({ Until: "2026-02-30" });
        await human.sees('"2026-02-30" is not a time');
        assert.deepEqual(await tab.filter({ Until: "", Search: `#${number}` }), [record]);
        assert.equal((await tab.filter({ Search: number }))[0], record);
        assert.equal(await count({ Search: "são" }), 2);
        // Neither the names of a record's fields nor chance digits of its hash are text of it.
        assert.equal(await count({ Search: "verdict" }), 0);
        assert.equal(await count({ Search: "", Tool: "grant", Source: world.database.split("/").at(-1) }), 2);
        assert.equal(await count({ Source: "another" }), 0);
        assert.equal(await count({ Source: "", Agent: "CLEANUP" }), 1);
        await tab.follow("cleanup-bot");
        await human.fits("console-audit-of-one");
      });

      await step("each record of a change leads to its page", async () => {
        await tab.go("Audit");
        assert.equal((await tab.filter({ Search: "where id = 1", Agent: "cleanup" })).length, 3);
        const links = await page.locator("#timeline .subject").evaluateAll((all) => all.map(({ href }) => href));
        assert.deepEqual([links.length, new Set(links).size], [3, 1]);
        assert.match((await tab.filter({ Search: "email IS NULL" }))[0], /an earlier result/);
        await tab.follow("email IS NULL");
        await human.sees("The change was committed");
        await tab.follow("Console");
      });

      await step("an undo shows its effect first, is listed, and an undo of it says that it deletes", async () => {
        const undo = async (name, shown) => {
          await tab.follow(name);
          await world.unchanged(async () => {
            await human.press("Undo");
            await human.sees(shown);
          });
          await page.locator("[data-action=runUndo]").first().click();
          await human.sees(/was undone|undo was committed/);
          await tab.follow("Console");
          await tab.go("Changes");
        };
        await tab.go("Changes");
        await undo(/email IS NULL/, /insert 1 row into customers/i);
        await page.getByLabel("Deletes").check();
        await tab.settled();
        await undo(/id = 1/, /insert 2 rows into orders/i);
        await world.exec("DELETE FROM visits");
        assert.deepEqual(await world.dump(), before);
        await tab.filter({ Table: "customers" });
        await human.fits("console-undone");
        await page.getByLabel("Undos").check();
        assert.equal((await tab.filter()).length, 2);
        await undo(/insert 2 rows into orders/i, /delete 2 rows from orders/i);
        assert.deepEqual(await world.column("SELECT id FROM customers ORDER BY id"), [2, 3]);
      });

      await step("an insert has a page too, and an undo that later work forbids says why", async () => {
        await support.ok("insert_row", { table: "visits", data: { id: 99 } });
        await tab.go("Changes");
        await tab.follow("Insert 1 row into visits");
        await human.sees("1 row inserted");
        await human.fits("insert");
        await world.exec("UPDATE visits SET id = 100");
        await world.unchanged(async () => {
          await human.press("Undo");
          await human.sees("The undo did not go through");
        });
        await human.fits("undo-refused");
        assert.match(await page.innerText("#status"), /visits.*99/s);
        await human.press("Back to the change");
        await human.sees("The change was committed");
        await tab.follow("Console");
      });

      await step("Revoke asks once for a double click, and ends that grant alone", async () => {
        await tab.go("Agents");
        await page.getByRole("button", { name: "Revoke" }).first().dblclick();
        await human.sees("End the access of support-agent");
        await human.shoot("console-revoke");
        await human.press("Yes, revoke");
        await page.getByRole("table", { name: "Ended grants" }).waitFor();
        await human.fits("console-agents");
        await cleaner.ok("list_tables");
        await support.refused("not_authorized", "list_tables");
        await tab.follow("Its changes");
        assert.equal((await tab.filter()).length, 2);
      });
    },
  );
}
