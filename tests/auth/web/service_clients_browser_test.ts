// A client that is a web page, and the people who let it in. In real Chromium.
import assert from "node:assert/strict";
import { browserTest, Human } from "../../support/browser.ts";
import { Service } from "../../support/service.ts";

/** Runs in the client's page. It knows only the URL, and signs in through a popup. */
async function connectFromPage(url) {
  const post = (address, body, headers) => fetch(address, { method: "POST", body, headers });
  const json = { "content-type": "application/json", "mcp-protocol-version": "2025-11-25" };
  const get = async (address) => await (await fetch(address, { headers: json })).json();
  const call = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "list_tables" } });
  const challenge = (await post(url, call, json)).headers.get("www-authenticate");
  const { authorization_servers: [issuer] } = await get(/"(.+?)"/.exec(challenge)[1]);
  const server = await get(`${issuer}/.well-known/oauth-authorization-server`);
  const metadata = { client_name: "Web client", redirect_uris: [`${location.origin}/callback`] };
  const { client_id } = await (await post(server.registration_endpoint, JSON.stringify(metadata), json)).json();
  const code_verifier = crypto.randomUUID().repeat(2);
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(code_verifier)));
  const code_challenge = digest.toBase64({ alphabet: "base64url", omitPadding: true });
  const query = new URLSearchParams({
    client_id,
    response_type: "code",
    code_challenge,
    code_challenge_method: "S256",
  });
  open(`${server.authorization_endpoint}?${query}`, "sign-in", "popup");
  const { data: code } = await new Promise((resolve) => addEventListener("message", resolve));
  const form = new URLSearchParams({ grant_type: "authorization_code", client_id, code, code_verifier });
  const { access_token } = await (await post(server.token_endpoint, form)).json();
  return await (await post(url, call, { ...json, authorization: `Bearer ${access_token}` })).json();
}

browserTest(
  "a client in another site's page, for a colleague who cannot approve",
  {},
  async (world, owner, browser) => {
    const lee = await Human.arrive(browser);
    await lee.enrol(world, "lee", owner);
    const service = await Service.start(world, { approvers: ["owner"] });
    const callback = "<script>opener.postMessage(new URL(location).searchParams.get('code'), origin)</script>";
    const site = Deno.serve(
      { hostname: "127.0.0.1", port: 0, onListen() {} },
      ({ url }) =>
        new Response(url.includes("/callback") ? callback : "", {
          headers: { "content-type": "text/html", connection: "close" },
        }),
    );
    world.defer(() => void site.shutdown());

    await lee.page.goto(`${service.origin}/console`);
    await lee.press("Sign in");
    await lee.sees("Signed in as lee");
    await lee.page.goto((await service.authorize()).link);
    await lee.press("Approve");
    await lee.sees("That is lee's passkey, and only owner can approve this.");

    await lee.page.goto(`http://127.0.0.1:${site.addr.port}/`);
    const opened = lee.page.waitForEvent("popup");
    const reply = lee.page.evaluate(connectFromPage, `${service.origin}/mcp`);
    const popup = await Promise.race([opened, reply]);
    await popup.waitForFunction(() => document.querySelector("[name=for]")?.value === "lee");
    await owner.page.goto(popup.url());
    await owner.shoot("service-grant-for");
    await owner.press("Approve");
    await owner.sees("granted by owner for lee");
    assert.equal((await reply).result.structuredContent.total, 3);

    await lee.page.setViewportSize({ width: 375, height: 700 });
    for (const page of [lee.page, popup]) {
      await page.goto(`${service.origin}/console?place=agents`);
      await page.getByRole("button", { name: "Revoke" }).waitFor();
    }
    await lee.shoot("service-signed-in");
    const authorization = `Bearer ${await lee.page.evaluate(() => localStorage.session)}`;
    await lee.press("Sign out");
    for (const page of [lee.page, popup]) await page.getByRole("button", { name: "Sign in" }).waitFor();
    assert.equal((await service.json("/console/view", {}, { authorization })).status, 401);
    assert.deepEqual(lee.faults, []);
  },
);
