/** MCP over Streamable HTTP, for both generations of the protocol. Nothing is kept from one request to the next. */
import {
  createMcpHandler,
  isLegacyRequest,
  type McpHttpHandler,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import { type Context, Hono } from "hono";
import { accepts } from "hono/accepts";
import { randomId } from "../../auth/digest.ts";
import type { Call } from "../../auth/gate/call.ts";
import type { Gate } from "../../auth/gate/gate.ts";
import type { Clients } from "../../auth/oauth/clients.ts";
import { RESOURCE_METADATA } from "../../auth/oauth/discovery.ts";
import { isOriginOf } from "../../auth/oauth/redirect_uri.ts";
import type { Resources } from "../../auth/oauth/resources.ts";
import { bearerOf, type Holder, type Tokens } from "../../auth/oauth/tokens.ts";
import type { Reply } from "../../auth/refusal.ts";
import type { Scope } from "../../auth/scopes.ts";
import { readBody } from "../../auth/web/body_limit.ts";
import { anySite, OTHER_SITE, otherSiteOf } from "../../auth/web/origin.ts";
import { Problem } from "../../auth/problem.ts";
import { collectEvery } from "../../db/runtime/heap.ts";
import type { Sender } from "./call.ts";
import { scopeChallenge, scopesToAskFor, tokenChallenge } from "./challenge.ts";
import { createServer, MAX_MESSAGE_LENGTH } from "./server.ts";

const MAX_REQUESTS_FOR_EACH_GRANT = 64;
/** A grant that has too many requests under way must still be able to cancel one. */
const MAX_CANCELLATION_BYTES = 2000;

const BOTH_TYPES = "application/json, text/event-stream";

const TOO_MANY = new Problem(429, `${MAX_REQUESTS_FOR_EACH_GRANT} requests are under way already. Wait for them.`);
const TOO_LARGE = new Problem(
  413,
  `invalid_arguments: The message is over ${MAX_MESSAGE_LENGTH} bytes, so nothing ran. Send less.`,
);

type Bearer = Required<Sender>;

/** As far as it is read here. The SDK checks the whole. */
interface Message {
  id?: unknown;
  method?: unknown;
  params?: { requestId?: unknown };
}

/** A request under way. `name` is what a 2025 client would cancel it by. */
interface Exchange {
  name?: string;
  abort: AbortController;
}

/** One source at one path. */
interface Route {
  /** The address of its resource metadata. */
  metadata: string;
  gate: Gate;
  modern: McpHttpHandler;
}

export interface HttpOptions {
  gates: Gate[];
  resources: Resources;
  tokens: Tokens;
  clients: Clients;
  /** Whether a missing scope is answered with a challenge, in place of the gate's refusal. */
  stepUp: boolean;
  observe(call: { source: string; grant: string; tool: string; reply: Reply; seconds: number }): void;
  warn(message: string): void;
}

function rpcError(status: number, code: number, message: string, headers?: HeadersInit): Response {
  return Response.json({ jsonrpc: "2.0", id: null, error: { code, message } }, { status, headers });
}

/** The SDK wants both types named, though the answer here is always JSON. */
function withUsualAccept(c: Context): Request {
  const { raw } = c.req;
  const given = raw.headers.get("accept");
  if (given === BOTH_TYPES) return raw;
  const match = (types: { type: string; q: number }[]): string =>
    types.some(({ type, q }) => q > 0 && /^(\*\/\*|application\/(\*|json))$/i.test(type)) ? BOTH_TYPES : given!;
  const headers = new Headers(raw.headers);
  headers.set("accept", accepts(c, { header: "Accept", supports: [], default: BOTH_TYPES, match }));
  return new Request(raw.url, { method: raw.method, headers, signal: raw.signal });
}

/** Up to 2025-11-25. The SDK's own fallback answers with an event stream, which costs more and has nothing to carry. */
async function serveLegacy(gate: Gate, bearer: Bearer, request: Request, parsedBody: Message): Promise<Response> {
  const server = createServer(gate, "legacy", bearer);
  const transport = new WebStandardStreamableHTTPServerTransport({ enableJsonResponse: true });
  await server.connect(transport);
  const response = await transport.handleRequest(request, { parsedBody }).finally(() => server.close());
  // Two chats can share a grant and both count their requests from 0. This id only tells their cancellations apart.
  if (parsedBody.method === "initialize") response.headers.set("mcp-session-id", randomId(""));
  return response;
}

export class McpEndpoints {
  readonly routes = new Hono();
  readonly #handlers: McpHttpHandler[] = [];
  readonly #underWay = new Map<string, Set<Exchange>>();
  readonly #worked = collectEvery(10_000);

  constructor(private readonly options: HttpOptions) {
    const { gates, resources, warn } = options;
    const site = anySite(resources.origin);
    for (const gate of gates) {
      const modern = createMcpHandler(
        ({ authInfo }) => createServer(gate, "modern", authInfo!.extra!.bearer as Bearer),
        { legacy: "reject" },
      );
      this.#handlers.push(modern);
      for (const path of resources.pathsOf(gate.setup)) {
        const route = { metadata: resources.origin + RESOURCE_METADATA + path, gate, modern };
        this.routes.all(path, site, (c) => this.#admit(c, route));
      }
    }
    this.routes
      .all("/mcp/*", site, () => rpcError(404, -32000, "There is no source here. `connect` prints each one's URL."))
      .onError((error) => {
        if (error instanceof Problem) {
          return rpcError(error.status, -32000, error.message, error === TOO_MANY ? { "retry-after": "1" } : {});
        }
        warn(`A request failed: ${error.message}`);
        return rpcError(500, -32603, "The server failed. Ask the owner to read its log.");
      });
  }

  /** Each call that is under way ends soon after, and its client is told how. */
  cancelAll(): void {
    for (const exchanges of this.#underWay.values()) for (const { abort } of exchanges) abort.abort();
  }

  async close(): Promise<void> {
    await Promise.all(this.#handlers.map((handler) => handler.close()));
  }

  /** No large body is read before the token is known to be live. */
  async #admit(c: Context, route: Route): Promise<Response> {
    const { tokens, clients, resources } = this.options;
    this.#worked();
    const given = bearerOf(c);
    const holder = given && tokens.authenticate(given, route.gate.setup);
    if (!holder) return tokenChallenge(route.metadata, given !== undefined);
    const site = otherSiteOf(c, resources.origin);
    if (site !== undefined && !isOriginOf(site, clients.known(holder.client)?.redirectUris ?? [])) throw OTHER_SITE;
    if (c.req.method !== "POST") return rpcError(405, -32000, "Only POST is served here.", { allow: "POST" });

    const { grant } = holder;
    const exchanges = this.#underWay.get(grant.id) ?? new Set();
    const crowded = exchanges.size >= MAX_REQUESTS_FOR_EACH_GRANT;
    const exchange: Exchange = { abort: new AbortController() };
    this.#underWay.set(grant.id, exchanges.add(exchange));
    c.req.raw.signal.addEventListener("abort", () => exchange.abort.abort());
    try {
      const message = await this.#read(c, crowded);
      if (message instanceof Response) return message;
      const nameOf = (id: unknown): string => JSON.stringify([c.req.header("mcp-session-id"), id]);
      if (message.method === "notifications/cancelled") {
        const name = nameOf(message.params?.requestId);
        for (const other of exchanges) if (other.name === name) other.abort.abort();
        return c.body(null, 202);
      }
      if (crowded) throw TOO_MANY;

      const isLegacy = await isLegacyRequest(c.req.raw, message);
      if (isLegacy) exchange.name = nameOf(message.id);
      return await this.#answer(route, holder, exchange.abort.signal, (bearer) => {
        if (isLegacy) return serveLegacy(route.gate, bearer, withUsualAccept(c), message);
        const authInfo = { token: "", clientId: grant.id, scopes: [], extra: { bearer } };
        return route.modern.fetch(c.req.raw, { parsedBody: message, authInfo });
      });
    } finally {
      exchanges.delete(exchange);
      if (exchanges.size === 0) this.#underWay.delete(grant.id);
    }
  }

  /** The gate refuses and records a call that lacks a scope, and only then does a challenge take the refusal's place. */
  async #answer(
    { gate: { setup: { subject } }, metadata }: Route,
    { token, grant, scopes }: Holder,
    signal: AbortSignal,
    serve: (bearer: Bearer) => Promise<Response>,
  ): Promise<Response> {
    const started = performance.now();
    let wanted: Scope[] | undefined;
    const observe = (call: Call, reply: Reply): void => {
      const seconds = (performance.now() - started) / 1000;
      this.options.observe({ source: subject.source, grant: grant.id, tool: call.tool, reply, seconds });
      if (!reply.ok && reply.code === "insufficient_scope") wanted = scopesToAskFor(call, scopes, subject.scopes);
    };
    const response = await serve({ token, client: grant.agent, scopes, signal, observe });
    return wanted && this.options.stepUp ? scopeChallenge(metadata, wanted) : response;
  }

  async #read(c: Context, crowded: boolean): Promise<Message | Response> {
    const text =
      await (crowded ? readBody(c, MAX_CANCELLATION_BYTES, TOO_MANY) : readBody(c, MAX_MESSAGE_LENGTH, TOO_LARGE));
    this.#worked(text.length / 2000);
    let message;
    try {
      message = JSON.parse(text);
    } catch {
      return rpcError(400, -32700, "The body is not JSON.");
    }
    // A batch would get many calls past a limit that counts requests.
    const isOne = typeof message === "object" && message !== null && !Array.isArray(message);
    return isOne ? message : rpcError(400, -32600, "Send one JSON-RPC message in each request.");
  }
}
