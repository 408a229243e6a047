// The whole way from a URL to a confirmed change: clients that others wrote, real Chromium, and TLS.
import assert from "node:assert/strict";
import * as oauth from "oauth4webapi";
import { Agent } from "../../support/agent.ts";
import { Human } from "../../support/browser.ts";
import { startTask, until } from "../../support/process.ts";
import { clientFor, Service } from "../../support/service.ts";
import { madeUpHost, NO_BROWSER } from "../../support/service_tls.ts";
import { test, World } from "../../support/world.ts";

const PHONE = { width: 375, height: 700 };

/** The client's own end of the redirect. */
function callbackOf(world) {
  const answers = [];
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, ({ url }) => {
    if (url.includes("/callback")) answers.push(new URL(url));
    return new Response("Connected", { headers: { connection: "close" } });
  });
  world.defer(() => void server.shutdown());
  return {
    uri: `http://127.0.0.1:${server.addr.port}/callback`,
    next: () => until(() => answers.shift(), "a redirect"),
  };
}

/** An official client that is given the URL and nothing else. `consent` plays the browser that it opens. */
async function connect(world, url, { fetch, generation, callback }, consent) {
  const kept = {};
  const authProvider = {
    redirectUrl: callback.uri,
    clientMetadata: { client_name: `SDK ${generation}`, redirect_uris: [callback.uri] },
    redirectToAuthorization: (address) => void (kept.address = address.href),
  };
  for (const name of ["ClientInformation", "Tokens", "CodeVerifier", "DiscoveryState"]) {
    authProvider[`save${name}`] = (value) => void (kept[name] = value);
    authProvider[name[0].toLowerCase() + name.slice(1)] = () => kept[name];
  }
  const [refused, first] = clientFor(url, { generation, authProvider, fetch });
  await assert.rejects(refused.connect(first));
  await consent(kept.address);
  const { searchParams } = await callback.next();
  await first.finishAuth(generation === 1 ? searchParams.get("code") : searchParams);
  const [client, transport] = clientFor(url, { generation, authProvider, fetch });
  world.defer(() => client.close());
  await client.connect(transport);
  return Object.assign(new Agent(client), { kept });
}

async function fits({ page }) {
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${page.url()} is too wide`);
}

test("a team's service, over TLS and in a browser", { prepared: false, skip: NO_BROWSER }, async (world, { step }) => {
  const { http, fetch, browser } = await madeUpHost(world);
  const sources = { shop: { database: "data.db" }, support: { database: "data.db", only: ["o"] } };
  const service = await Service.start(world, { http, sources });
  const [phone, computer] = [await Human.arrive(browser), await Human.arrive(browser)];
  await phone.page.setViewportSize(PHONE);
  const callback = callbackOf(world);
  const url = `${service.origin}/mcp/shop`;
  const allowAll = async () => {
    for (const scope of ["db:write", "db:delete"]) await phone.page.getByLabel(scope, { exact: true }).check();
    await fits(phone);
    await phone.shoot("service-grant");
    await phone.press("Approve");
  };
  let agent;

  await step("`enroll` prints a link to the service, and the passkey belongs to its host name", async () => {
    await using enrolment = await startTask(["enroll", "--name", "ana", "--config", world.configFile]);
    await phone.page.goto(enrolment.link);
    await phone.press("Create passkey");
    await phone.sees("Passkey created");
    assert.equal((await enrolment.status).code, 0);
    assert.equal(world.records().at(-1).rp, new URL(http.url).hostname);
  });

  await step("a 2025 client needs only the URL, and refreshes with no new touch", async () => {
    agent = await connect(world, url, { fetch, generation: 1, callback }, async (address) => {
      await phone.page.goto(address);
      await allowAll();
    });
    await phone.sees("Connected");
    const { refresh_token } = agent.kept.Tokens;
    service.sql("DELETE FROM oauth_secrets WHERE kind = 'access'");
    assert.deepEqual(await agent.rows("SELECT name FROM u WHERE id = 1"), [["Ada"]]);
    assert.notEqual(agent.kept.Tokens.refresh_token, refresh_token);
  });

  await step("a 2026 client's tab goes on by itself when the grant is approved on a phone", async () => {
    agent = await connect(world, url, { fetch, generation: 2, callback }, async (address) => {
      await computer.page.goto(address);
      await computer.page.waitForURL(/\/grant\/\w+$/);
      await computer.page.reload();
      await phone.page.goto(computer.page.url());
      await allowAll();
      await phone.sees("Access granted");
    });
    await computer.sees("Connected");
    assert.match(phone.page.url(), /\/grant\//);
    service.sql("DELETE FROM oauth_secrets WHERE kind = 'access'");
    await agent.ok("list_tables");
  });

  await step("rows appear after sign-in, and the change is confirmed on the phone", async () => {
    const asked = await agent.ask("delete_rows", { table: "o", where: "id = 10" });
    await phone.page.goto(asked.link);
    assert.doesNotMatch(await phone.page.content(), /kettle|Decline/);
    await phone.shoot("service-sign-in");
    await phone.press("Sign in");
    await phone.sees("kettle");
    await fits(phone);
    await phone.shoot("service-confirm");
    await phone.press("Approve");
    await phone.sees("Tell the agent to go on");
    assert.equal((await asked.retry()).value.deleted, 1);
  });

  await step("the console opens after sign-in", async () => {
    await phone.page.evaluate(() => localStorage.clear());
    await phone.page.goto(`${service.origin}/console`);
    await phone.press("Sign in");
    await phone.sees("Nothing is waiting");
    await phone.page.getByRole("link", { name: "Agents" }).click();
    await phone.page.getByRole("button", { name: "Revoke" }).first().waitFor();
    await phone.shoot("service-console");
  });

  await step("oauth4webapi accepts each answer: a decline, a code, a refresh and a revocation", async () => {
    const options = { [oauth.customFetch]: fetch };
    const issuer = new URL(service.origin);
    await oauth.processResourceDiscoveryResponse(
      new URL(url),
      await oauth.resourceDiscoveryRequest(new URL(url), options),
    );
    const as = await oauth.processDiscoveryResponse(
      issuer,
      await oauth.discoveryRequest(issuer, { ...options, algorithm: "oauth2" }),
    );
    const client = await oauth.processDynamicClientRegistrationResponse(
      await oauth.dynamicClientRegistrationRequest(as, { redirect_uris: ["http://127.0.0.1/callback"] }, options),
    );
    const [verifier, state, none] = [oauth.generateRandomCodeVerifier(), oauth.generateRandomState(), oauth.None()];
    const query = new URLSearchParams({
      ...{ client_id: client.client_id, redirect_uri: callback.uri, response_type: "code", state },
      ...{ code_challenge: await oauth.calculatePKCECodeChallenge(verifier), code_challenge_method: "S256" },
    });
    const answer = async (tab, button) => {
      await tab.page.goto(`${as.authorization_endpoint}?${query}`);
      await tab.shoot("service-sources");
      await tab.page.getByRole("link", { name: "support" }).click();
      await tab.page.waitForURL(/\/grant\/\w+$/);
      if (button === "Decline elsewhere") {
        await phone.page.evaluate(() => localStorage.clear());
        await phone.page.goto(tab.page.url());
        await phone.press("Decline");
      } else await tab.press(button);
      await tab.sees("Connected");
      return oauth.validateAuthResponse(as, client, await callback.next(), state);
    };
    for (const button of ["Decline", "Decline elsewhere"]) {
      await assert.rejects(answer(computer, button), { error: "access_denied" });
    }
    const granted = await answer(phone, "Approve");
    const first = await oauth.processAuthorizationCodeResponse(
      ...[as, client],
      await oauth.authorizationCodeGrantRequest(as, client, none, granted, callback.uri, verifier, options),
    );
    const { access_token, refresh_token } = await oauth.processRefreshTokenResponse(
      ...[as, client],
      await oauth.refreshTokenGrantRequest(as, client, none, first.refresh_token, options),
    );
    const use = () =>
      oauth.protectedResourceRequest(access_token, "GET", new URL("/mcp/support", url), undefined, null, options);
    assert.equal((await use()).status, 405);
    await oauth.processRevocationResponse(await oauth.revocationRequest(as, client, none, refresh_token, options));
    await assert.rejects(use(), ({ cause }) => cause[0].parameters.error === "invalid_token");
  });

  await step("the trail verifies, with passkeys of that host name", () => world.output("audit", "verify"));

  await step("with the hosted authority the one-time token goes into the page, and never to the client", async () => {
    await using other = await World.create({ authority: "hosted" });
    const { origin } = await Service.start(other);
    const agent = await connect(other, `${origin}/mcp`, { generation: 2, callback }, async (address) => {
      await phone.page.goto(address);
      await fits(phone);
      await phone.shoot("service-paste");
      const link = await phone.page.getByRole("link", { name: "Open AgentAdmit" }).getAttribute("href");
      await phone.page.getByLabel("One-time token").fill(other.service.grant(link, { scopes: ["db:read"] }));
      await phone.press("Approve");
    });
    assert.doesNotMatch(JSON.stringify([await agent.ok("list_tables"), agent.kept]), /ag_[ac]t_/);
  });
  assert.deepEqual([...phone.faults, ...computer.faults], []);
});
