// Clients that are not a desktop program with a registration: those with a document, with no browser, or that ask for more.
import assert from "node:assert/strict";
import { ENV, follow, until } from "../../support/process.ts";
import { clientFor, REDIRECT, Service } from "../../support/service.ts";
import { certificateFor, NO_OPENSSL } from "../../support/service_tls.ts";
import { ALL, test, testBoth } from "../../support/world.ts";

const INSERT = { table: "u", data: {} };

test(
  "a client ID metadata document stands for a registration, on a listed host only",
  { skip: NO_OPENSSL },
  async (world) => {
    const paths = await certificateFor(world, "localhost");
    const [cert, key] = [paths.cert, paths.key].map((path) => Deno.readTextFileSync(path));
    const fetched = [];
    const host = Deno.serve({ hostname: "127.0.0.1", port: 0, cert, key, onListen() {} }, ({ url }) => {
      const name = url.split("/").at(-1);
      fetched.push(name);
      const faults = {
        other: { client_id: `${url}2` },
        secret: { token_endpoint_auth_method: "client_secret_basic" },
        script: { redirect_uris: ["javascript:x"] },
        long: { padding: "x".repeat(20_000) },
      };
      if (name === "moved") return Response.redirect(new URL("target", url));
      if (name === "text") return new Response("Hello");
      const document = { client_id: url, client_name: "Writer", redirect_uris: [REDIRECT], ...faults[name] };
      return Response.json(document, { headers: { "cache-control": name === "good" ? "max-age=600" : "no-store" } });
    });
    world.defer(() => host.shutdown());
    const at = (name) => `https://localhost:${host.addr.port}/${name}`;
    const options = { env: { ...ENV, DENO_CERT: paths.cert } };
    const service = await Service.start(world, { http: { client_hosts: ["localhost"] } }, options);
    const isOffered = async () =>
      (await service.get("/.well-known/oauth-authorization-server")).body.client_id_metadata_document_supported;

    assert.equal(await isOffered(), true);
    const tokens = await service.grant({ client: at("good") });
    assert.ok(await service.isLive(tokens));
    assert.equal(world.records().at(-1).agent, "Writer");
    assert.equal((await service.refresh(tokens)).status, 200);
    assert.equal((await service.authorize({ client: at("good"), redirect_uri: `${REDIRECT}2` })).status, 400);
    for (let i = 0; i < 2; i++) assert.ok((await service.authorize({ client: at("uncached") })).ticket);
    const bad = {
      other: /own URL/,
      secret: /public/,
      script: /redirect_uris/,
      long: /bytes/,
      moved: /302/,
      text: /not JSON/,
    };
    for (const [name, why] of Object.entries(bad)) {
      const { status, text } = await service.authorize({ client: at(name) });
      assert.equal(status, 400);
      assert.match(text, why);
    }
    const good = at("good");
    const unlisted = [["localhost", "127.0.0.1"], ["https", "http"], ["//", "//a@"], ["good", "a/../good"], [
      "good",
      "",
    ], [/$/, "#x"]];
    for (const change of unlisted) {
      assert.match(
        (await service.authorize({ client: good.replace(...change) })).text,
        /client_hosts/,
      );
    }

    await service.stop();
    world.configure({ http: { url: service.origin } });
    await service.launch(undefined, options);
    assert.equal(await isOffered(), false);
    assert.equal((await service.authorize({ client: good })).status, 400);
    assert.equal((await service.refresh(tokens)).status, 401);
    assert.deepEqual(fetched, ["good", "uncached", "uncached", ...Object.keys(bad)]);
  },
);

test("with http.step_up a missing scope is a challenge, where a grant could hold it", async (world) => {
  const sources = { shop: { database: "data.db" }, reads: { database: "data.db", scopes: ["db:read"] } };
  const service = await Service.start(world, { sources, http: { step_up: true } });
  const challenged = async (tokens, ...call) => {
    const { status, headers } = await world.unchanged(() => service.call(tokens, ...call));
    assert.equal(world.records().at(-1).verdict, "insufficient_scope");
    const challenge = /^Bearer error="insufficient_scope", scope="(.+?)", resource_metadata=".+\/mcp\/shop"$/;
    return [status, challenge.exec(headers.get("www-authenticate"))?.[1]];
  };
  const [reader, capped] = await Promise.all(
    ["shop", "reads"].map((source) => service.grant({ source, scopes: ["db:read"] })),
  );
  assert.deepEqual(await challenged(reader, "insert_row", INSERT), [403, "db:read db:write"]);
  assert.deepEqual(await challenged(reader, "update_rows", { table: "u", set: { name: "x" }, where: "1" }), [
    403,
    ALL.join(" "),
  ]);
  const migration = { statements: [{ sql: "CREATE TABLE n(x)" }], reason: "A new table" };
  assert.deepEqual(await challenged(await service.grant({ source: "shop" }), "apply_changes", migration), [
    403,
    `${ALL.join(" ")} db:schema`,
  ]);
  assert.deepEqual(await challenged(capped, "insert_row", INSERT), [200, undefined]);

  const kept = { tokens: { ...reader, issuer: service.origin } };
  const authProvider = {
    redirectUrl: REDIRECT,
    clientMetadata: { redirect_uris: [REDIRECT] },
    clientInformation: () => ({ client_id: reader.client, issuer: service.origin }),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => void (kept.tokens = tokens),
    saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
    codeVerifier: () => kept.verifier,
    redirectToAuthorization: (address) => void (kept.address = address),
  };
  const [client, transport] = clientFor(service.origin + reader.path, { generation: 2, authProvider });
  world.defer(() => client.close());
  await client.connect(transport);
  const insert = () => client.callTool({ name: "insert_row", arguments: INSERT });
  await assert.rejects(insert());
  const request = await service.open(kept.address);
  assert.match((await service.get(request.link)).text, /It asks for.*<code>db:read db:write</s);
  await transport.finishAuth(
    (await service.consent(request, { scopes: ["db:read", "db:write"] })).redirect.searchParams,
  );
  assert.equal((await insert()).structuredContent.inserted, 1);
});

testBoth("`token` prints a link, and once that is approved a token that lasts as long as its grant", async (world) => {
  const service = await Service.start(world);
  const start = (...flags) => world.use(follow(["token", "--name", "nightly", ...flags, "--config", world.configFile]));
  const command = start(...world.service ? [] : ["--for", "kim"]);
  const link = await until(() => command.lines()[0]);
  if (world.service) await command.type(`${world.service.grant(link, { scopes: ["db:read"] })}\r\n`);
  else await world.passkey.approve(link, { scopes: ["db:read"], duration: "90d" });
  const { code, err } = await command.ended;
  assert.equal(code, 0, err);
  const tokens = { access_token: command.lines()[1], path: "/mcp" };
  const agent = await service.agent(tokens);
  assert.deepEqual(await agent.rows("SELECT name FROM u WHERE id = 1"), [["Ada"]]);
  await world.unchanged(() => agent.refused("insufficient_scope", "insert_row", INSERT));
  const record = world.records().at(-1);
  assert.deepEqual([record.agent, record.for], ["nightly", world.service ? undefined : "kim"]);
  assert.equal(service.sql("SELECT 1 FROM oauth_secrets JOIN grants USING (expiresAt) WHERE id = grantId").length, 1);
  assert.ok(!(err + Deno.readTextFileSync(`${world.stateDir}/state.db-wal`)).includes(tokens.access_token));
  await world.output("revoke", record.connection);
  assert.equal((await service.call(tokens, "list_tables")).status, 401);
  await world.output("audit", "verify");
  if (world.service) return;

  const declined = start();
  await (await service.signIn()).decline({ link: await until(() => declined.lines()[0]) });
  assert.deepEqual([(await declined.ended).code, declined.lines().length], [1, 1]);
  await assert.rejects(service.consent(await service.authorize(), { duration: "90d" }), /Choose how long/);
  assert.match((await world.command("token")).err, /--name/);
});
