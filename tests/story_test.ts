// The whole story on real data: an MCP client over stdio, and a passkey in Chromium.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { SHOP } from "../examples/scripts.ts";
import { browserTest } from "./support/browser.ts";
import { ROOT, run, startTask, task } from "./support/process.ts";
import { test } from "./support/world.ts";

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

test("the demo plays on Chinook, from the source and from the bundle", { skip, prepared: false }, async (world) => {
  const bundle = `${world.folder}/bundle.js`;
  await run(Deno.execPath(), [
    "bundle",
    "--minify",
    "--config",
    `${ROOT}deno.json`,
    "--output",
    bundle,
    `${ROOT}main.ts`,
  ]);
  for (const flags of [[], ["--program", bundle]]) {
    const { code, out, err } = await task(["demo", "--db", CHINOOK, ...flags]);
    assert.equal(code, 0, err);
    assert.match(out, /8,715 rows.*confirmation_declined.*\[\[1\.09,58\]\].*\[\[0\.99,59\]\].*intact/s);
  }
});

browserTest("the README's story, in the demo shop", { base: "" }, async (world, human) => {
  const database = `${world.folder}/shop.db`;
  await world.output("seed", "--db", database);
  world.engine.database = database;
  const { mcpServers } = JSON.parse(await world.output("connect", "--db", database, "--json"));
  const agent = await human.grant(await world.spawn({ name: "assistant", ...mcpServers["demo-database-shop"] }));
  assert.equal((await agent.rows(SHOP.read.sql)).length, 4);
  await agent.refused("not_permitted", "run_query", { sql: "DELETE FROM orders" });
  const before = world.dump();
  const asked = await agent.ask("apply_changes", SHOP.task);
  await human.page.goto(asked.link);
  await human.sees("2 rows updated");
  await human.approve(asked);
  await asked.retry();
  assert.deepEqual(world.column("SELECT id FROM customers ORDER BY id"), [1, 2, 4]);
  await agent.ask("update_rows", { table: "customers", set: { city: "Porto" }, where: "id = 1" });

  await using console = await startTask(["console", "--config", world.configFile]);
  await human.page.goto(console.link);
  await human.follow(/update 1 row in customers/i);
  assert.equal(await human.page.innerText("ins"), "'Porto'");
  await human.follow("Console");
  await human.follow("Changes");
  await human.follow(/update 2 rows in orders/i);
  await human.press("Undo");
  await human.page.locator("[data-action=runUndo]").first().click();
  await human.sees(/was undone|undo was committed/);
  assert.deepEqual(world.dump(), before);
  await human.follow("Console");
  await human.follow("Agents");
  await human.press("Revoke");
  await human.press("Yes, revoke");
  await human.sees("No agent has access");
  await agent.refused("not_authorized", "list_tables");
});
