// The HTTP service in a process of its own, with the requests that a client and a signed-in person make of it.
import assert from "node:assert/strict";
import { hash, randomBytes } from "node:crypto";
import { DatabaseSync } from "node:sqlite";
import * as modern from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { launchArguments, needsOf } from "../../tools/server/launch.ts";
import { Agent } from "./agent.ts";
import { post } from "./passkey.ts";
import { ENV, PROGRAM, until } from "./process.ts";
import { ALL } from "./world.ts";

export const REDIRECT = "http://127.0.0.1:1/callback";
export const MCP_HEADERS = { "content-type": "application/json", accept: "application/json, text/event-stream" };

/** Below the range from which the system picks, so that no other test's connection takes it meanwhile. */
export function freePort() {
  for (;;) {
    const port = 10_000 + Math.floor(Math.random() * 20_000);
    try {
      Deno.listen({ hostname: "127.0.0.1", port }).close();
      return port;
    } catch { /* It is taken. */ }
  }
}

export async function read(pending) {
  const response = await pending;
  const text = await response.text();
  const { status, headers } = response;
  return { status, headers, text, body: /json/.test(headers.get("content-type")) ? JSON.parse(text) : undefined };
}

/** An official client of either generation, and its transport. */
export function clientFor(url, { generation = 1, capabilities = {}, ...options }) {
  const info = { name: "test agent", version: "1" };
  const versionNegotiation = { mode: { pin: "2026-07-28" } };
  return generation === 1
    ? [new Client(info, { capabilities }), new StreamableHTTPClientTransport(new URL(url), options)]
    : [
      new modern.Client(info, { capabilities, versionNegotiation }),
      new modern.StreamableHTTPClientTransport(new URL(url), options),
    ];
}

export class Service {
  /** What it wrote to stdout and stderr. */
  log = "";

  constructor(world, origin) {
    Object.assign(this, { world, origin });
    world.defer(() => this.stop());
  }

  static async start(world, settings = {}, options) {
    const url = settings.http?.url ?? `http://localhost:${freePort()}`;
    world.configure({ ...settings, http: { url, ...settings.http } });
    return await new Service(world, url).launch(undefined, options);
  }

  async launch(args, { command = PROGRAM.executable, ...options } = {}) {
    if (!args) {
      const config = await this.world.config();
      const { read, write, net } = needsOf(config);
      const words = ["serve", "--http", "--config", config.file];
      const { tls = {}, client_hosts: hosts } = config.http;
      args = launchArguments(
        PROGRAM,
        { write, read: [...read, ...Object.values(tls)], net: [...net, ...hosts] },
        words,
      );
    }
    const pipes = { stdin: "null", stdout: "piped", stderr: "piped" };
    const child = this.child = new Deno.Command(command, { args, env: ENV, ...pipes, ...options }).spawn();
    const from = this.log.length;
    const output = [child.stdout, child.stderr].map(async (stream) => {
      for await (const text of stream.pipeThrough(new TextDecoderStream())) this.log += text;
    });
    this.exited = Promise.all([child.status, ...output]).then(([{ code }]) => (this.child = undefined, code));
    await until(() => !this.child || this.log.includes("The console is at", from), "the service listens");
    assert.ok(this.child, this.log);
    return this;
  }

  /** Resolves to the exit code. */
  stop() {
    this.child?.kill("SIGTERM");
    return this.exited;
  }

  /** The lines of its log that are JSON. */
  failures() {
    return this.log.split("\n").slice(0, -1).filter((line) => line.startsWith("{")).map((line) => JSON.parse(line));
  }

  get(path, headers) {
    return read(fetch(new URL(path, this.origin), { headers, redirect: "manual" }));
  }

  form(path, fields) {
    const body = new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined));
    return read(fetch(this.origin + path, { method: "POST", body }));
  }

  json(path, body, headers, signal) {
    const text = typeof body === "string" ? body : JSON.stringify(body);
    return read(
      fetch(this.origin + path, { method: "POST", body: text, headers: { ...MCP_HEADERS, ...headers }, signal }),
    );
  }

  async register(metadata) {
    const { body } = await this.json("/register", {
      client_name: "test agent",
      redirect_uris: [REDIRECT],
      ...metadata,
    });
    return body.client_id;
  }

  /** What a client sends the browser to. The reply also has the grant page's `link` and the tab's `ticket`. */
  async authorize({ source, client, ...changes } = {}) {
    client ??= await this.register();
    const verifier = randomBytes(32).toString("base64url");
    const parameters = {
      ...{ response_type: "code", client_id: client, redirect_uri: REDIRECT, state: "s 1" },
      ...{ code_challenge: hash("sha256", verifier, "base64url"), code_challenge_method: "S256" },
      resource: this.origin + (source ? `/mcp/${source}` : "/mcp"),
      ...changes,
    };
    const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== undefined));
    return { ...await this.open(`/authorize?${query}`), client, verifier };
  }

  async open(address) {
    const reply = await this.get(address);
    const [link, ticket] = reply.headers.get("location")?.split("#") ??
      [/href="(.+?)" target/, /name="ticket" value="(.+?)"/].map((pattern) => pattern.exec(reply.text)?.[1]);
    return { ...reply, link, ticket };
  }

  /** What the waiting tab asks. `answer` is what it would take to the client. */
  async tab(step, { ticket }, more) {
    const reply = await this.json(`/authorize/${step}`, { ticket, ...more });
    const redirect = reply.body?.redirect && new URL(reply.body.redirect);
    return { ...reply, redirect, answer: redirect && Object.fromEntries(redirect.searchParams) };
  }

  /** The human says yes, to either authority. */
  async consent(request, { scopes = ALL, passkey = this.world.passkey, ...terms } = {}) {
    const hosted = this.world.service;
    if (hosted) return await this.tab("paste", request, { token: hosted.grant(request.link, { scopes, ...terms }) });
    await passkey.approve(request.link, { scopes, duration: "1h", ...terms });
    return await this.tab("wait", request);
  }

  redeem({ client, verifier }, code, changes) {
    const fields = { grant_type: "authorization_code", client_id: client, code_verifier: verifier, code };
    return this.form("/token", { ...fields, redirect_uri: REDIRECT, ...changes });
  }

  refresh({ client, refresh_token }, changes) {
    return this.form("/token", { grant_type: "refresh_token", client_id: client, refresh_token, ...changes });
  }

  /** The whole flow. Resolves to the tokens, with their `client`, `path` and grant `id`. */
  async grant({ source, client, ...terms } = {}) {
    const request = await this.authorize({ source, client });
    const { body, text } = await this.redeem(request, (await this.consent(request, terms)).answer.code);
    assert.ok(body.access_token, text);
    const [{ grantId: id }] = this.sql(
      "SELECT grantId FROM oauth_secrets WHERE hash = ?",
      hash("sha256", body.access_token),
    );
    return { ...body, id, client: request.client, path: source ? `/mcp/${source}` : "/mcp" };
  }

  /** One message as a 2025 client sends it. */
  rpc({ access_token, path = "/mcp" }, message, headers, signal) {
    const body = typeof message === "string" ? message : { jsonrpc: "2.0", ...message };
    return this.json(path, body, { authorization: `Bearer ${access_token}`, ...headers }, signal);
  }

  call(tokens, name, args = {}, { id = 1, headers, signal } = {}) {
    return this.rpc(tokens, { id, method: "tools/call", params: { name, arguments: args } }, headers, signal);
  }

  async isLive(tokens) {
    return (await this.call(tokens, "list_tables")).body.result?.structuredContent !== undefined;
  }

  async agent({ access_token, path }, options) {
    const requestInit = { headers: { authorization: `Bearer ${access_token}` } };
    const [client, transport] = clientFor(this.origin + path, { requestInit, ...options });
    this.world.defer(() => client.close());
    await client.connect(transport);
    await client.listTools();
    return new Agent(client);
  }

  async signIn(passkey = this.world.passkey) {
    const headers = {
      authorization: `Bearer ${await passkey.approve(`${this.origin}/sign-in/${crypto.randomUUID()}`)}`,
    };
    return {
      headers,
      sees: async ({ link }) => (await this.get(link, headers)).text,
      decline: ({ link }) => post(`${link}/decline`, {}, headers),
      console: (step, body) => post(`${this.origin}/console/${step}`, body, headers),
      approve: async ({ link }, key = passkey) => {
        const options = await post(`${link}/options`, {}, headers);
        if (options.status !== 200) return options;
        return await post(`${link}/approve`, key.assert(JSON.parse(options.text), this.origin), headers);
      },
    };
  }

  /** Reads the state file, or moves one of its times so that no test has to wait. */
  sql(sql, ...params) {
    using state = new DatabaseSync(`${this.world.stateDir}/state.db`, { timeout: 5000 });
    return state.prepare(sql).all(...params);
  }
}
