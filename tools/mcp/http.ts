/** MCP over Streamable HTTP, for both generations of the protocol. Nothing is kept from one request to the next. */
import {
  createMcpHandler,
  isLegacyRequest,
  type McpHttpHandler,
  SUPPORTED_PROTOCOL_VERSIONS,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import { type Context, Hono } from "hono";
import { randomId } from "../../auth/digest.ts";
import type { Gate } from "../../auth/gate/gate.ts";
import { RESOURCE_METADATA } from "../../auth/oauth/discovery.ts";
import type { Resources } from "../../auth/oauth/resources.ts";
import type { Tokens } from "../../auth/oauth/tokens.ts";
import { ownSiteOnly } from "../../auth/web/app.ts";
import { checkBodySize } from "../../auth/web/body_limit.ts";
import { Problem } from "../../auth/problem.ts";
import { collectEvery } from "../../db/runtime/heap.ts";
import type { Sender } from "./call.ts";
import { answerRead, asPlainRead } from "./plain_read.ts";
import { createServer, MAX_MESSAGE_LENGTH } from "./server.ts";

const MAX_REQUESTS_FOR_EACH_GRANT = 64;
/** A grant that has too many requests under way must still be able to cancel one. */
const MAX_CANCELLATION_BYTES = 2000;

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
  path: string;
  gate: Gate;
  modern: McpHttpHandler;
}

export interface HttpOptions {
  gates: Gate[];
  resources: Resources;
  tokens: Tokens;
  warn(message: string): void;
}

function rpcError(status: number, code: number, message: string, headers?: HeadersInit): Response {
  return Response.json({ jsonrpc: "2.0", id: null, error: { code, message } }, { status, headers });
}

/** Tells the client where to find out how to get a token (RFC 9728). */
function challenge(metadata: string, sentToken: boolean): Response {
  return Response.json({ error: "invalid_token", error_description: "A human must grant access first." }, {
    status: 401,
    headers: {
      "www-authenticate": `Bearer resource_metadata="${metadata}"${sentToken ? ', error="invalid_token"' : ""}`,
    },
  });
}

function hasUsualHeaders({ headers }: Request): boolean {
  return headers.get("accept") === "application/json, text/event-stream" &&
    headers.get("content-type") === "application/json" &&
    SUPPORTED_PROTOCOL_VERSIONS.includes(headers.get("mcp-protocol-version") ?? "");
}

/** Up to 2025-11-25. The SDK's own fallback answers with an event stream, which costs more and has nothing to carry. */
async function serveLegacy(gate: Gate, bearer: Bearer, request: Request, parsedBody: Message): Promise<Response> {
  const read = hasUsualHeaders(request) && asPlainRead(parsedBody);
  if (read) return Response.json(await answerRead(gate, bearer, read));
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
    const ownSite = ownSiteOnly(resources.origin);
    for (const gate of gates) {
      const modern = createMcpHandler(
        ({ authInfo }) => createServer(gate, "modern", authInfo!.extra!.bearer as Bearer),
        { legacy: "reject" },
      );
      this.#handlers.push(modern);
      for (const path of resources.pathsOf(gate.setup)) {
        this.routes.all(path, ownSite, (c) => this.#admit(c, { path, gate, modern }));
      }
    }
    this.routes
      .all("/mcp/*", ownSite, () => rpcError(404, -32000, "There is no source here. `connect` prints each one's URL."))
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

  /** Nothing of the body is read before the token is known to be live. */
  async #admit(c: Context, route: Route): Promise<Response> {
    const { tokens, resources } = this.options;
    this.#worked();
    const given = /^Bearer +(\S+)$/i.exec(c.req.header("authorization") ?? "")?.[1];
    const holder = given && tokens.authenticate(given, route.gate.setup);
    if (!holder) return challenge(resources.origin + RESOURCE_METADATA + route.path, given !== undefined);
    if (c.req.method !== "POST") return rpcError(405, -32000, "Only POST is served here.", { allow: "POST" });

    const { token, grant } = holder;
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

      const bearer = { token, client: grant.agent, signal: exchange.abort.signal };
      if (await isLegacyRequest(c.req.raw, message)) {
        exchange.name = nameOf(message.id);
        return await serveLegacy(route.gate, bearer, c.req.raw, message);
      }
      const authInfo = { token: "", clientId: grant.id, scopes: [], extra: { bearer } };
      return await route.modern.fetch(c.req.raw, { parsedBody: message, authInfo });
    } finally {
      exchanges.delete(exchange);
      if (exchanges.size === 0) this.#underWay.delete(grant.id);
    }
  }

  async #read(c: Context, crowded: boolean): Promise<Message | Response> {
    if (crowded) await checkBodySize(c, MAX_CANCELLATION_BYTES, TOO_MANY);
    else await checkBodySize(c, MAX_MESSAGE_LENGTH, TOO_LARGE);
    let message;
    try {
      const text = await c.req.text();
      this.#worked(text.length / 2000);
      message = JSON.parse(text);
    } catch {
      return rpcError(400, -32700, "The body is not JSON.");
    }
    // A batch would get many calls past a limit that counts requests.
    const isOne = typeof message === "object" && message !== null && !Array.isArray(message);
    return isOne ? message : rpcError(400, -32600, "Send one JSON-RPC message in each request.");
  }
}
