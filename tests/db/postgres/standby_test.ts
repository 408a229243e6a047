// A source on a hot standby, which is how docs/service.md takes reads off the primary.
import assert from "node:assert/strict";
import { cluster, Postgres, useOwnCluster } from "../../support/postgres.ts";
import { Service } from "../../support/service.ts";
import { test } from "../../support/world.ts";

useOwnCluster();

test("a standby serves reads, and refuses a write", { engine: Postgres }, async (world) => {
  const server = cluster();
  server.stop();
  server.write("data/standby.signal", "");
  server.start();
  await world.engine.db.reconnect();
  const service = await Service.start(world);
  const agent = await service.agent(await service.grant());
  assert.deepEqual(await agent.rows("SELECT pg_is_in_recovery(), name FROM u WHERE id = 1"), [[true, "Ada"]]);
  assert.equal((await agent.ok("list_tables")).total, 3);
  assert.equal((await agent.ok("describe_table", { table: "o" })).columns.length, 3);
  assert.equal((await service.get("/readyz")).status, 200);
  await world.unchanged(async () => {
    await agent.refused("not_permitted", "insert_row", { table: "o", data: { id: 13 } }, /read-only/);
    await agent.refused("not_permitted", "delete_rows", { table: "o", where: "id = 10" }, /read-only/);
  });
});
