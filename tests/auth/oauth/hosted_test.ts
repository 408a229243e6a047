// The authorization server in front of the hosted service, whose token it takes from the human and keeps.
import assert from "node:assert/strict";
import { post } from "../../support/passkey.ts";
import { Service } from "../../support/service.ts";
import { test } from "../../support/world.ts";

const SOURCES = { shop: { database: "data.db" }, support: { database: "data.db" } };

test("the authorization server with the hosted authority", { authority: "hosted" }, async (world, { step }) => {
  const service = await Service.start(world, { sources: SOURCES, max_retries: 0 });
  const hosted = world.service;
  const shop = { source: "shop" };

  await step("the pasted token works once, and only if it is the owner's one-time token", async () => {
    const [request, second] = [await service.authorize(shop), await service.authorize(shop)];
    assert.deepEqual((await service.tab("wait", request)).body, {});
    const strangers = hosted.grant(request.link, { scopes: ["db:read"], user: "someone else" });
    for (const [token, status] of [["", 400], ["ag_at_12345678", 400], ["ag_ct_12345678", 403], [strangers, 403]]) {
      assert.equal((await service.tab("paste", request, { token })).status, status, token);
    }
    const token = hosted.grant(request.link, { scopes: ["db:read"] });
    const { body, text } = await service.redeem(request, (await service.tab("paste", request, { token })).answer.code);
    assert.doesNotMatch(text + Deno.readTextFileSync(`${world.stateDir}/state.db-wal`), /ag_[ac]t_/);
    assert.ok(await service.isLive({ ...body, path: "/mcp/shop" }));
    assert.equal((await service.call({ ...body, path: "/mcp/support" }, "list_tables")).status, 401);
    assert.equal((await service.tab("paste", second, { token })).status, 403);
    assert.equal((await service.tab("decline", second)).answer.error, "access_denied");
  });

  await step("every call is verified there, and an outage refuses", async () => {
    const agent = await service.agent(await service.grant(shop));
    const before = hosted.sent("verify").length;
    for (let i = 0; i < 3; i++) await agent.ok("list_tables");
    assert.equal(hosted.sent("verify").length, before + 3);
    const { tamper } = hosted;
    hosted.tamper = () => new Response("", { status: 503 });
    await world.unchanged(() => agent.refused("authority_unavailable", "insert_row", { table: "u", data: { id: 9 } }));
    assert.equal((await service.authorize(shop)).status, 503);
    hosted.tamper = tamper;
    await world.confirmed(agent, "delete_rows", { table: "u", where: "id = 3" });
    assert.deepEqual(world.column("SELECT id FROM u"), [1, 2]);
  });

  await step("a revocation on either side reaches the other", async () => {
    const [here, there] = [await service.grant(shop), await service.grant(shop)];
    await service.form("/revoke", { token: here.refresh_token });
    assert.deepEqual(hosted.sent("revoke").map(({ connection_id }) => connection_id), [here.id]);
    await post(`${hosted.url}/api/v1/revoke`, { connection_id: there.id }, {
      authorization: `Bearer ${hosted.apiKey}`,
    });
    assert.match((await service.call(there, "list_tables")).text, /not_authorized/);
    for (const tokens of [here, there]) assert.equal((await service.call(tokens, "list_tables")).status, 401);
  });
  await world.output("audit", "verify");
});
