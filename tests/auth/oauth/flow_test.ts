// The authorization server, as a client and a browser tab meet it.
import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { MAX_CLIENTS } from "../../../auth/store/oauth_clients.ts";
import { Passkey, post } from "../../support/passkey.ts";
import { read, REDIRECT, Service } from "../../support/service.ts";
import { test } from "../../support/world.ts";

const refusal = ({ status, body }) => [status, body.error];
const INVALID_GRANT = [400, "invalid_grant"];
const SOURCES = { shop: { database: "data.db" }, support: { database: "data.db", only: ["o"], scopes: ["db:read"] } };

test("the authorization server", async (world, { step }) => {
  const service = await Service.start(world, { sources: SOURCES });
  const { origin } = service;
  const shop = { source: "shop" };
  const requests = () => service.sql("SELECT id FROM grants").length;

  await step("a request with no live token gets 401, which leads to the metadata", async () => {
    for (const authorization of ["", "Bearer ddm_access_00", "Basic YTpi"]) {
      const { status, headers } = await service.json("/mcp/support", { id: 1, method: "initialize" }, {
        authorization,
      });
      assert.equal(status, 401);
      const { body } = await service.get(/^Bearer resource_metadata="(.+?)"/.exec(headers.get("www-authenticate"))[1]);
      assert.deepEqual([body.resource, body.authorization_servers], [`${origin}/mcp/support`, [origin]]);
      assert.deepEqual(body.scopes_supported, ["db:read"]);
    }
    for (const path of ["/mcp", "/mcp/other"]) assert.equal((await service.json(path, {})).status, 404);
  });

  await step("only an address that leads to a client can be registered", async () => {
    const register = (uri) => service.json("/register", { redirect_uris: [uri] });
    for (const uri of ["https://a.test/cb?x=1", "http://localhost/cb", "cursor://a.b/cb", "test.app:/cb"]) {
      assert.equal((await register(uri)).status, 201, uri);
    }
    const bad = ["javascript:alert(1)", " JavaScript:x", "data:text/html,x", "file:///x", "http://a.test/", "/cb", 7];
    for (const uri of [...bad, "https://a.test/#x", "https://good.test@a.test/", "https://a.test/\r\nx: y"]) {
      assert.deepEqual(refusal(await register(uri)), [400, "invalid_redirect_uri"], uri);
    }
    assert.deepEqual(refusal(await service.json("/register", "{")), [400, "invalid_client_metadata"]);
    assert.equal((await service.json("/register", { client_name: "x".repeat(20_000) })).status, 413);
  });

  await step("nothing is ever sent to an address that is not registered", async () => {
    const before = requests();
    const client = await service.register({ redirect_uris: [REDIRECT, "https://a.test/cb"] });
    const others = [
      "https://a.test:444/cb",
      "https://a.test/cb/x",
      `${REDIRECT}?x`,
      "http://127.0.0.1:1@b.test/callback",
    ];
    for (const changes of [...[...others, undefined].map((redirect_uri) => ({ redirect_uri })), { client_id: "x" }]) {
      const { status, headers } = await service.authorize({ ...shop, client, response_type: "token", ...changes });
      assert.deepEqual([status, headers.get("location")], [400, null]);
    }
    assert.equal(requests(), before);
    assert.ok((await service.authorize({ ...shop, client, redirect_uri: "http://127.0.0.1:2/callback" })).ticket);
  });

  await step("a request without PKCE S256, or for another resource, reaches no human", async () => {
    const before = requests();
    for (
      const [changes, error] of [
        [{ code_challenge: undefined }, "invalid_request"],
        [{ code_challenge_method: "plain" }, "invalid_request"],
        [{ response_type: "token" }, "unsupported_response_type"],
        [{ resource: "https://a.test/mcp/shop" }, "invalid_target"],
      ]
    ) {
      const { searchParams } = new URL((await service.authorize({ ...shop, ...changes })).link);
      assert.deepEqual(["error", "state", "iss"].map((name) => searchParams.get(name)), [error, "s 1", origin]);
    }
    assert.equal(requests(), before);
  });

  await step("a link here leads to no other site unless a human has answered", async () => {
    const site = "https://a.test/cb";
    for (const uri of [site, REDIRECT]) {
      const { status, headers, text } = await service.get(
        `/authorize?client_id=${await service.register({ redirect_uris: [uri] })}`,
      );
      assert.deepEqual([status, headers.get("location")], [400, null]);
      assert.match(text, /<h1>.*response_type/s);
    }
    const client = await service.register({ redirect_uris: [site] });
    assert.equal(
      (await service.authorize({ ...shop, client, redirect_uri: site, response_type: "token" })).status,
      400,
    );
    const request = await service.authorize({ ...shop, client, redirect_uri: site });
    service.sql("UPDATE grants SET expiresAt = 1 WHERE id = ?", request.link.split("/").at(-1));
    assert.equal((await service.tab("wait", request)).status, 410);
  });

  await step("the human chooses the source if the client names none", async () => {
    const request = await service.authorize({ resource: undefined });
    const address = /href="([^"]+)">support/.exec(request.text)[1].replaceAll("&#38;", "&");
    const { answer } = await service.consent(await service.open(address), { scopes: ["db:read"] });
    const { body } = await service.redeem(request, answer.code);
    assert.ok(await service.isLive({ ...body, path: "/mcp/support" }));
  });

  await step("only a passkey approves, and only the tab that asked gets the code", async () => {
    const client = await service.register({ client_name: "<b>Boss</b>\u202e" });
    const request = await service.authorize({ ...shop, client });
    const { text } = await service.get(request.link);
    assert.match(text, /&#60;b&#62;Boss.*\\u\{202e\}[^]*http:\/\/127.0.0.1:1</);
    assert.ok(!text.includes("data.db"));
    await assert.rejects(new Passkey().approve(request.link, { scopes: ["db:read"], duration: "1h" }), /403/);
    assert.deepEqual((await service.tab("wait", request)).body, {});
    assert.equal((await service.tab("paste", request, { token: "ag_ct_12345678" })).status, 410);
    const page = await world.passkey.approve(request.link, { scopes: ["db:read"], duration: "1h" });
    assert.doesNotMatch(page + (await service.get(request.link)).text, /ddm_/);
    assert.equal((await service.tab("wait", { ticket: request.link.split("/").at(-1) })).status, 410);
    const { answer } = await service.tab("wait", request);
    assert.deepEqual([answer.state, answer.iss], ["s 1", origin]);
    assert.equal((await service.tab("wait", request)).status, 410);
    assert.equal((await service.redeem(request, answer.code)).body.scope, "db:read");
  });

  await step("a request is declined by the tab that asked or after sign-in, and not by its link alone", async () => {
    const [own, other] = [await service.authorize(shop), await service.authorize(shop)];
    assert.equal((await post(`${other.link}/decline`)).status, 401);
    assert.deepEqual((await service.tab("wait", other)).body, {});
    await (await service.signIn()).decline(other);
    assert.equal(world.records().at(-1).by, "owner");
    assert.equal((await service.tab("wait", other)).answer.error, "access_denied");
    assert.equal((await service.tab("decline", own)).answer.error, "access_denied");
    await assert.rejects(service.consent(own), /409/);
  });

  await step("a code needs its verifier, client, address and resource, and works once", async () => {
    const request = await service.authorize(shop);
    const { code } = (await service.consent(request)).answer;
    const others = [{ code_verifier: "x".repeat(43) }, { client_id: await service.register() }];
    for (const changes of [...others, { redirect_uri: `${REDIRECT}2` }, { code: request.ticket }]) {
      assert.deepEqual(refusal(await service.redeem(request, code, changes)), INVALID_GRANT);
    }
    assert.equal((await service.redeem(request, code, { code_verifier: undefined })).body.error, "invalid_request");
    assert.equal(
      (await service.redeem(request, code, { resource: `${origin}/mcp/support` })).body.error,
      "invalid_target",
    );
    assert.equal(
      (await service.redeem(request, code, { grant_type: "password" })).body.error,
      "unsupported_grant_type",
    );
    const { body, headers } = await service.redeem(request, code);
    assert.equal(headers.get("cache-control"), "no-store");
    const tokens = { ...body, path: "/mcp/shop" };
    assert.ok(await service.isLive(tokens));
    assert.deepEqual(refusal(await service.redeem(request, code)), INVALID_GRANT);
    assert.ok(!await service.isLive(tokens));
  });

  await step("a token works for its own source only, and no other secret works as one", async () => {
    const tokens = await service.grant({ source: "support", scopes: ["db:read"] });
    assert.ok(await service.isLive(tokens));
    const onStdio = await world.grant(await world.connect({ source: "support" }), ["db:read"]);
    for (
      const changes of [{ path: "/mcp/shop" }, { access_token: tokens.refresh_token }, { access_token: onStdio.token }]
    ) {
      assert.equal((await service.call({ ...tokens, ...changes }, "list_tables")).status, 401);
    }
    assert.equal((await service.json(`/mcp/support?access_token=${tokens.access_token}`, {})).status, 401);
    assert.deepEqual(refusal(await service.refresh(tokens, { refresh_token: tokens.access_token })), INVALID_GRANT);
    assert.deepEqual(refusal(await service.refresh(tokens, { client_id: await service.register() })), INVALID_GRANT);
  });

  await step("refresh tokens rotate, and an old one is refused after 30 seconds while the grant goes on", async () => {
    const first = await service.grant(shop);
    const age = (ms) =>
      service.sql("UPDATE oauth_secrets SET usedAt = ? WHERE usedAt AND grantId = ?", Date.now() - ms, first.id);
    const next = (await Promise.all([1, 2, 3].map(() => service.refresh(first)))).map(({ body }) => ({
      ...first,
      ...body,
    }));
    assert.equal(new Set([first, ...next].map(({ refresh_token }) => refresh_token)).size, 4);
    age(15_000);
    assert.equal((await service.refresh(first)).status, 200);
    age(31_000);
    for (const tokens of next) assert.ok(await service.isLive(tokens));
    const before = world.records().length;
    for (let i = 0; i < 3; i++) assert.deepEqual(refusal(await service.refresh(first)), INVALID_GRANT);
    assert.deepEqual(world.records().slice(before).map(({ event, connection }) => [event, connection]), [[
      "refresh",
      first.id,
    ]]);
    assert.ok(await service.isLive(next[0]));
    assert.equal((await service.refresh(next[1])).status, 200);
  });

  await step("a refresh with fewer scopes gives a token that holds only those, and never more", async () => {
    const tokens = await service.grant({ ...shop, scopes: ["db:read", "db:write"] });
    const narrow = {
      ...tokens,
      ...(await service.refresh(tokens, { scope: "db:read db:delete offline_access" })).body,
    };
    assert.equal(narrow.scope, "db:read");
    const insert = (tokens) => service.call(tokens, "insert_row", { table: "u", data: {} });
    assert.match((await world.unchanged(() => insert(narrow))).text, /insufficient_scope/);
    assert.ok(await service.isLive(narrow));
    assert.deepEqual(refusal(await service.refresh(narrow, { scope: "db:delete" })), [400, "invalid_scope"]);
    const whole = { ...tokens, ...(await service.refresh(narrow)).body };
    assert.equal((await insert(whole)).body.result.structuredContent.inserted, 1);
    assert.deepEqual(refusal(await service.refresh(whole, { client_id: "forgotten" })), [401, "invalid_client"]);
  });

  await step("an access token is short, and every token ends with its grant", async () => {
    const tokens = await service.grant(shop);
    assert.equal(tokens.expires_in, 900);
    service.sql("UPDATE oauth_secrets SET expiresAt = 1 WHERE hash = ?", hash("sha256", tokens.access_token));
    assert.equal((await service.call(tokens, "list_tables")).status, 401);
    const renewed = { ...tokens, ...(await service.refresh(tokens)).body };
    assert.ok(await service.isLive(renewed));
    service.sql("UPDATE grants SET expiresAt = 1 WHERE id = ?", tokens.id);
    assert.equal((await service.call(renewed, "list_tables")).status, 401);
    assert.deepEqual(refusal(await service.refresh(renewed)), INVALID_GRANT);
  });

  await step("the state file, the audit trail and the log hold no usable token", async () => {
    const tokens = await service.grant(shop);
    await service.call(tokens, "run_query", { sql: `SELECT '${tokens.access_token}', '${tokens.refresh_token}'` });
    await service.authorize(shop);
    const files = ["state.db", "state.db-wal"].map((name) => Deno.readTextFileSync(`${world.stateDir}/${name}`));
    assert.match(files.join(), /ddm_access_\[removed\]/);
    assert.doesNotMatch(files.join() + service.log, /ddm_[a-z]+_[\da-f]{8}/);
  });

  await step("another site reaches the OAuth endpoints only, and another host name nothing", async () => {
    const tokens = await service.grant(shop);
    const byAddress = origin.replace("localhost", "127.0.0.1");
    for (const path of ["/mcp/shop", "/register", "/token", "/revoke", "/authorize/wait", "/console/view"]) {
      const authorization = `Bearer ${tokens.access_token}`;
      const { status } = await service.json(path, {}, { authorization, origin: "https://a.test" });
      assert.equal(status, /register|token|revoke/.test(path) ? 400 : 403, path);
      const headers = { authorization, "x-forwarded-host": new URL(origin).host };
      assert.equal((await read(fetch(byAddress + path, { method: "POST", headers }))).status, 403, path);
    }
    for (const path of ["/authorize", "/.well-known/oauth-authorization-server"]) {
      assert.equal((await service.get(byAddress + path)).status, 403, path);
    }
    assert.equal((await service.get(`${byAddress}/healthz`)).text, "ok\n");
  });

  await step("a full table forgets only clients that are old and hold no token", async () => {
    const tokens = await service.grant(shop);
    service.sql(
      `WITH RECURSIVE n(i) AS (SELECT count(*) + 1 FROM oauth_clients UNION ALL SELECT i + 1 FROM n WHERE i < ?)
       INSERT INTO oauth_clients SELECT 'filler' || i, '{}', ?, NULL FROM n`,
      ...[MAX_CLIENTS, Date.now()],
    );
    service.sql("UPDATE oauth_clients SET createdAt = 1 WHERE id = ?", tokens.client);
    assert.equal((await service.json("/register", { redirect_uris: [REDIRECT] })).status, 429);
    service.sql("UPDATE oauth_clients SET createdAt = 2 WHERE id LIKE 'filler%'");
    assert.ok(await service.register());
    assert.equal(service.sql("SELECT id FROM oauth_clients").length, MAX_CLIENTS);
    assert.equal((await service.refresh(tokens)).status, 200);
  });

  await step("a request past the most that may wait is refused, and none is dropped for it", async () => {
    const waiting = await service.authorize(shop);
    service.sql(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 199)
      INSERT INTO oauth_secrets SELECT i, 'ticket', 'filler', '', NULL, NULL, 1e15, NULL FROM n`);
    const { status, headers } = await service.authorize(shop);
    assert.deepEqual([status, headers.get("retry-after")], [429, "60"]);
    assert.ok((await service.consent(waiting)).answer.code);
    service.sql("DELETE FROM oauth_secrets WHERE client = 'filler'");
  });

  await step("a flood gets 429, and neither drops a waiting request nor starves a refresh or a sign-in", async () => {
    const [tokens, greedy, waiting] = [
      await service.grant(shop),
      await service.grant(shop),
      await service.authorize(shop),
    ];
    const attempt = `${origin}/sign-in/real`;
    const challenge = JSON.parse((await post(`${attempt}/options`)).text);
    const flood = async (count, send) => {
      const statuses = new Set();
      for (let i = 0; i < count; i++) statuses.add((await send(i)).status);
      return statuses;
    };
    const client = await service.register();
    assert.deepEqual(await flood(21, () => service.authorize({ ...shop, client })), new Set([302, 429]));
    service.sql(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 250)
      INSERT INTO grants (id, authority, tokenHash, database, user, agent, scopes, status)
      SELECT 'filler' || i, 'local', i, '', '', '', '', 'declined' FROM n`);
    const churn = async () => {
      const request = await service.authorize({ ...shop, client: tokens.client });
      return request.ticket ? await service.tab("decline", request) : request;
    };
    assert.deepEqual(await flood(201, churn), new Set([200, 429]));
    assert.ok((await flood(201, () => service.json("/register", { redirect_uris: [REDIRECT] }))).has(429));
    assert.ok((await flood(121, async () => {
      const reply = await service.refresh(greedy);
      Object.assign(greedy, reply.body);
      return reply;
    })).has(429));
    await flood(200, () => service.refresh(tokens, { refresh_token: "guess" }));
    await flood(1001, (i) => post(`${origin}/sign-in/${i}/options`));

    assert.equal((await service.refresh(tokens)).status, 200);
    assert.ok((await service.consent(waiting)).answer.code);
    const signed = world.passkey.assert(challenge, origin);
    assert.equal((await post(`${attempt}/approve`, signed)).status, 200);
    assert.equal((await post(`${attempt}/approve`, signed)).status, 409);
    assert.equal((await post(`${origin}/sign-in/other/approve`, signed)).status, 403);
  });
  await world.output("audit", "verify");
});
