// The whole story on real data: an MCP client over stdio, and a passkey in Chromium.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { browserTest } from "./support/browser.ts";
import { ROOT, startTask } from "./support/process.ts";

/** The Chinook sample database by Luis Rocha (github.com/lerocha/chinook-database, MIT). */
const CHINOOK = Deno.env.get("CHINOOK") ?? `${ROOT}../shared/data/chinook/chinook.sqlite`;
const skip = !existsSync(CHINOOK) && "set CHINOOK to the Chinook sample database";

browserTest(
  "an agent explores Chinook, is stopped, confirmed, undone and revoked",
  { skip, base: "" },
  async (world, human) => {
    Deno.writeFileSync(world.database, Deno.readFileSync(CHINOOK));
    const agent = await human.grant(await world.spawn({ name: "analyst" }));
    assert.equal((await agent.ok("list_tables")).total, 11);
    assert.equal((await agent.ok("describe_table", { table: "track" })).foreign_keys.length, 3);
    const best = "SELECT BillingCountry, round(sum(Total), 2) FROM Invoice GROUP BY 1 ORDER BY 2 DESC LIMIT 1";
    assert.deepEqual(await agent.rows(best), [["USA", 523.06]]);

    await world.unchanged(async () => {
      await agent.refused("sql_error", "delete_rows", { table: "Artist", where: "Name = 'AC/DC'" }, /FOREIGN KEY/);
      const asked = await agent.ask("drop_table", { table: "PlaylistTrack" });
      assert.match(asked.summary, /^Drop table PlaylistTrack with its 8,715 rows/);
      await human.approve(asked);
      await world.output("restore", (await asked.retry()).value.undo_id);
    });
    await world.output("revoke", world.records().find(({ event }) => event === "grant").connection);
    await agent.refused("not_authorized", "list_tables");
    assert.match(await world.output("audit", "verify"), /2 passkey signatures/);
  },
);

browserTest("a day in the demo shop, which the README's pictures show", { base: "" }, async (world, human) => {
  world.configure({ database: "demo.db" });
  const agent = await human.grant(await world.spawn({ name: "assistant" }));
  await agent.rows("SELECT city, sum(cents) FROM orders JOIN customers c ON c.id = customer_id GROUP BY city");
  await agent.refused("not_permitted", "run_query", { sql: "DELETE FROM orders" });
  const tidy = await agent.ask("delete_rows", { table: "customers", where: "name = 'Test Account'" });
  await human.page.goto(tidy.link);
  await human.sees("orders: 2 of 2 rows");
  await human.shoot("confirm");
  await human.approve(tidy);
  await tidy.retry();
  await agent.ask("update_rows", { table: "orders", set: { status: "paid" }, where: "status = 'open'" });

  await using console = await startTask(["console", "--config", world.configFile]);
  await human.page.setViewportSize({ width: 1280, height: 500 });
  await human.page.goto(console.link);
  await human.sees("customers: 1 row deleted; orders: 2 rows deleted");
  await human.shoot("console");
  const [review] = await Promise.all([
    human.page.context().waitForEvent("page"),
    human.page.getByText("Review").click(),
  ]);
  assert.equal(await review.innerText("ins"), "'paid'");
});
