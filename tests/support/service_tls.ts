// A made-up host name with a certificate of its own, which leads to loopback for one test's clients and browser only.
import assert from "node:assert/strict";
import { hash, X509Certificate } from "node:crypto";
import { existsSync } from "node:fs";
import { connect, createServer } from "node:net";
import { delimiter, join } from "node:path";
import { run } from "./process.ts";
import { freePort } from "./service.ts";

const HOST = "db.team.test";

function onPath(...names) {
  return Deno.env.get("PATH").split(delimiter).flatMap((folder) => names.map((name) => join(folder, name))).find(
    existsSync,
  );
}

const executablePath = Deno.env.get("CHROMIUM") ?? onPath("chromium", "chromium-browser", "google-chrome");

export const NO_OPENSSL = !onPath("openssl") && "it needs openssl on PATH";
export const NO_BROWSER = !(executablePath && onPath("openssl")) && !Deno.env.get("REQUIRE_CHROMIUM") &&
  "it needs Chromium and openssl on PATH";

/** `fetch` takes no resolver, but it takes a proxy. Whatever this one is asked for, it connects to `port`. */
async function tunnelTo(world, port) {
  const sockets = [];
  const tunnel = createServer((near) =>
    near.once("data", () => {
      const far = connect(port, "127.0.0.1", () => near.write("HTTP/1.1 200 OK\r\n\r\n"));
      for (const socket of [near, far]) sockets.push(socket.on("error", () => near.destroy()));
      near.pipe(far).pipe(near);
    })
  );
  await new Promise((listening) => tunnel.listen(0, "127.0.0.1", listening));
  world.defer(() => (sockets.forEach((socket) => socket.destroy()), new Promise((closed) => tunnel.close(closed))));
  return `http://127.0.0.1:${tunnel.address().port}`;
}

/** Resolves to the paths of a new certificate for `host` and of its key. */
export async function certificateFor(world, host) {
  const [cert, key] = [`${world.folder}/cert.pem`, `${world.folder}/key.pem`];
  const { code, err } = await run("openssl", [
    ...`req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=${host} -addext subjectAltName=DNS:${host}`.split(" "),
    ...["-addext", "basicConstraints=critical,CA:FALSE", "-out", cert, "-keyout", key],
  ]);
  assert.equal(code, 0, err);
  return { cert, key };
}

/** Resolves to the `http` settings, and a `fetch` and a `browser` that reach that host and trust its certificate. */
export async function madeUpHost(world) {
  const [{ cert, key }, port] = [await certificateFor(world, HOST), freePort()];
  const pem = Deno.readTextFileSync(cert);
  const client = world.use(Deno.createHttpClient({ caCerts: [pem], proxy: { url: await tunnelTo(world, port) } }));
  const spki = hash("sha256", new X509Certificate(pem).publicKey.export({ type: "spki", format: "der" }), "base64");
  const args = [
    ...["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server"],
    `--host-resolver-rules=MAP ${HOST} 127.0.0.1`,
    `--ignore-certificate-errors-spki-list=${spki}`,
  ];
  const { chromium } = await import("playwright-core");
  return {
    http: { url: `https://${HOST}:${port}`, tls: { cert, key } },
    fetch: (url, init) => fetch(url, { ...init, client }),
    browser: world.adopt(await chromium.launch({ executablePath, args }), (browser) => browser.close()),
  };
}
