/** Everything that the service answers, put together: MCP, OAuth, the pages and monitoring. */
import { once } from "node:events";
import type { Server } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { Hono } from "hono";
import type { Gate } from "../../auth/gate/gate.ts";
import { revokeConnection } from "../../auth/hosted/management.ts";
import { authorizeRoutes } from "../../auth/oauth/authorize.ts";
import { Clients } from "../../auth/oauth/clients.ts";
import { oauthEndpoints } from "../../auth/oauth/endpoints.ts";
import { Resources } from "../../auth/oauth/resources.ts";
import { ticketRoutes } from "../../auth/oauth/tickets.ts";
import { Tokens } from "../../auth/oauth/tokens.ts";
import type { Store } from "../../auth/store/store.ts";
import { createApp } from "../../auth/web/app.ts";
import { sharedConsole } from "../../auth/web/console/routes.ts";
import type { Config } from "../../config.ts";
import { McpEndpoints } from "../mcp/http.ts";
import { servedDatabases } from "./assemble.ts";
import { approversControls, policiesIn, serviceFor } from "./controls.ts";
import type { Log } from "./log.ts";
import { Monitor, MONITORING, routeOf } from "./monitor.ts";
import { type Peer, peerOf } from "./peer.ts";

/** After a signal, what is running has this long to finish before it is cancelled and rolled back. */
const FINISH_MS = 3000;
/** A client that never finishes its request, or never reads the answer, must not keep the process alive. */
const LINGER_MS = 1000;

interface Parts {
  config: Config;
  origin: string;
  store: Store;
  gates: Gate[];
  log: Log;
}

export class HttpService {
  readonly #app: Hono;
  readonly #mcp: McpEndpoints;
  readonly #monitor: Monitor;
  readonly #answering = new Set<Promise<Response>>();
  #stopping = false;

  constructor(private readonly parts: Parts) {
    const { config, origin, store, gates, log } = parts;
    const warn = log.warner();
    const setups = gates.map(({ setup }) => setup);
    const resources = new Resources(origin, setups);
    const clients = new Clients(store.oauthClients, config.http.client_hosts);
    const tokens = new Tokens(store, resources, clients, async ({ authority, id }) => {
      if (authority !== "hosted" || !config.account) return;
      await revokeConnection(serviceFor(config), id).catch((error) => warn(error.message));
    });
    const [policyOf, withDatabase] = [policiesIn(config), servedDatabases(setups)];
    const pages = createApp({ store, origin, shared: true, policyOf, withDatabase, warn }, (web) => [
      authorizeRoutes(store, resources, clients),
      ticketRoutes(store, resources, web.sessions),
      sharedConsole(web, approversControls(config, store, setups)),
    ]);
    this.#monitor = new Monitor(store, setups, tokens, log);
    const [stepUp, observe] = [config.http.step_up, this.#monitor.called];
    this.#mcp = new McpEndpoints({ gates, resources, tokens, clients, stepUp, observe, warn });
    this.#app = new Hono()
      .route("/", this.#monitor.routes)
      .route("/", this.#mcp.routes)
      .route("/", oauthEndpoints(resources, clients, tokens, warn))
      .notFound((c) => pages.fetch(c.req.raw, c.env));
    // The authority would end each of these at its next call. Until then it would be listed as live.
    for (const grant of store.grants.live()) {
      const subject = resources.named(grant.source)?.subject;
      if (subject?.database !== grant.database) continue;
      store.tidy(() => store.grants.revokeUnlessApprovedBy(grant, subject.approvers));
    }
  }

  async answer(request: Request, address: string): Promise<Response> {
    if (this.#stopping) return new Response("The service is stopping.\n", { status: 503 });
    const answer = this.#answer(request, peerOf(request, address, this.parts.config.http.trusted_proxy));
    this.#answering.add(answer);
    try {
      return await answer;
    } finally {
      this.#answering.delete(answer);
    }
  }

  /** Resolves once every call has committed or rolled back, and is on record. */
  async stop(servers: Server[]): Promise<void> {
    this.#stopping = true;
    const answered = Promise.allSettled(this.#answering);
    await Promise.race([answered, sleep(FINISH_MS)]);
    this.#mcp.cancelAll();
    await Promise.all(this.parts.gates.map((gate) => gate.drained()));
    await Promise.race([answered, sleep(LINGER_MS)]);
    await this.#mcp.close();
    await Promise.race([Promise.all(servers.map((server) => once(server.close(), "close"))), sleep(LINGER_MS)]);
    for (const server of servers) server.closeAllConnections();
  }

  async #answer(request: Request, peer: Peer): Promise<Response> {
    const isProtected = peer.near || this.parts.config.http.tls || MONITORING.includes(routeOf(request));
    const response = isProtected
      ? await this.#app.fetch(request, peer)
      : new Response("Plain HTTP is taken only from http.trusted_proxy.\n", { status: 403 });
    await this.#monitor.answered(request, peer, response);
    return response;
  }
}
