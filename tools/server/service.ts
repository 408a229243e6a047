/** Everything that the service answers, put together: MCP, OAuth, the pages and the health check. */
import { setTimeout as sleep } from "node:timers/promises";
import { Hono } from "hono";
import type { Gate } from "../../auth/gate/gate.ts";
import { revokeConnection } from "../../auth/hosted/management.ts";
import { authorizeRoutes } from "../../auth/oauth/authorize.ts";
import { oauthEndpoints } from "../../auth/oauth/endpoints.ts";
import { Resources } from "../../auth/oauth/resources.ts";
import { ticketRoutes } from "../../auth/oauth/tickets.ts";
import { Tokens } from "../../auth/oauth/tokens.ts";
import type { Store } from "../../auth/store/store.ts";
import { createApp } from "../../auth/web/app.ts";
import { sharedConsole } from "../../auth/web/console/routes.ts";
import type { Config } from "../../config.ts";
import { McpEndpoints } from "../mcp/http.ts";
import { approversControls, serviceFor } from "./controls.ts";

/** After a signal, what is running has this long to finish before it is cancelled and rolled back. */
const FINISH_MS = 3000;
/** A client that never finishes its request, or never reads the answer, must not keep the process alive. */
const LINGER_MS = 1000;

interface Parts {
  config: Config;
  origin: string;
  store: Store;
  gates: Gate[];
  warn(message: string): void;
}

export class HttpService {
  readonly #app: Hono;
  readonly #mcp: McpEndpoints;
  readonly #answering = new Set<Promise<Response>>();
  #stopping = false;

  constructor(private readonly parts: Parts) {
    const { config, origin, store, gates, warn } = parts;
    const setups = gates.map(({ setup }) => setup);
    const resources = new Resources(origin, setups);
    const tokens = new Tokens(store, resources, async ({ authority, id }) => {
      if (authority !== "hosted" || !config.account) return;
      await revokeConnection(serviceFor(config), id).catch((error) => warn(error.message));
    });
    const pages = createApp({ store, origin, shared: true, warn }, (web) => [
      authorizeRoutes(store, resources),
      ticketRoutes(store, resources),
      sharedConsole(web, approversControls(config, store, setups)),
    ]);
    this.#mcp = new McpEndpoints({ gates, resources, tokens, warn });
    this.#app = new Hono()
      // A monitor calls by address rather than by name, so this alone takes any Host.
      .get("/healthz", (c) => this.#canRecord() ? c.text("ok\n") : c.text("The state file cannot be written.\n", 503))
      .route("/", this.#mcp.routes)
      .route("/", oauthEndpoints(resources, store.oauthClients, tokens, warn))
      .notFound((c) => pages.fetch(c.req.raw, c.env));
  }

  async answer(request: Request, info: Deno.ServeHandlerInfo): Promise<Response> {
    if (this.#stopping) return new Response("The service is stopping.\n", { status: 503 });
    const response = Promise.resolve(this.#app.fetch(request, info));
    this.#answering.add(response);
    try {
      return await response;
    } finally {
      this.#answering.delete(response);
    }
  }

  /** Resolves once every call has committed or rolled back, and is on record. */
  async stop(servers: Deno.HttpServer[]): Promise<void> {
    this.#stopping = true;
    const answered = Promise.allSettled(this.#answering);
    await Promise.race([answered, sleep(FINISH_MS)]);
    this.#mcp.cancelAll();
    await Promise.all(this.parts.gates.map((gate) => gate.drained()));
    await Promise.race([answered, sleep(LINGER_MS)]);
    await this.#mcp.close();
    await Promise.race([Promise.all(servers.map((server) => server.shutdown())), sleep(LINGER_MS)]);
  }

  #canRecord(): boolean {
    try {
      return this.parts.store.state.quickTransaction(() => true);
    } catch {
      return false;
    }
  }
}
