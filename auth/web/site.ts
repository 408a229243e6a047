/** A web server for one person on this machine. It answers to its own address and to no other page's requests. */
import { isStateError } from "../store/state.ts";
import ceremony from "./assets/ceremony.js" with { type: "text" };
import { Html } from "./html.ts";
import { notice, page } from "./layout.ts";
import style from "./assets/style.css" with { type: "text" };

const MAX_BODY_BYTES = 65_536;
const HEADERS = {
  "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; " +
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "x-frame-options": "DENY",
  // The address is the secret, and the page can hold stored values.
  "referrer-policy": "same-origin",
  "cache-control": "no-store",
};

export interface Visit {
  /** The second part of the path. */
  id: string;
  origin: string;
  body: unknown;
  headers: Headers;
}

/** By method and path, such as `POST /grant/:id/approve`. */
export type Routes = Record<string, (visit: Visit) => Html | Response | Promise<Html | Response>>;

export interface Listening {
  /** 0 takes any that is free. */
  port: number;
  warn(message: string): void;
}

/** An expected refusal. The visitor is shown its message. */
export class Problem extends Error {
  constructor(readonly status: number, message: string) {
    super(message);
  }
}

export function asset(type: string, text: string, status: number = 200): Response {
  return new Response(text, { status, headers: { "content-type": `text/${type}; charset=utf-8` } });
}

export class Site {
  readonly #routes: Routes;
  readonly #servers: Deno.HttpServer<Deno.NetAddr>[] = [];
  #origin = "";

  constructor(routes: Routes, private readonly listening: Listening) {
    this.#routes = {
      "GET /style.css": () => asset("css", style),
      "GET /ceremony.js": () => asset("javascript", ceremony),
      ...routes,
    };
  }

  /** Nothing listens until a link is first needed. */
  link(path: string): string {
    if (!this.#origin) this.#listen(this.listening.port);
    return this.#origin + path;
  }

  async close(): Promise<void> {
    // A browser's spare connection must not keep the process waiting.
    const closed = Promise.all(this.#servers.splice(0).map((server) => server.shutdown()));
    await Promise.race([closed, new Promise((resolve) => Deno.unrefTimer(setTimeout(resolve, 200)))]);
  }

  #listen(wanted: number): void {
    const serve = (hostname: string, port: number): number => {
      this.#servers.push(Deno.serve({ hostname, port, onListen() {} }, (request) => this.#respond(request)));
      return this.#servers.at(-1)!.addr.port;
    };
    let port;
    try {
      port = serve("127.0.0.1", wanted);
      // Browsers try IPv6 first, so whoever held that side of the port could pose as this origin.
      serve("[::1]", port);
    } catch (error) {
      if (error instanceof Deno.errors.AddrInUse) {
        if (wanted) this.listening.warn(`Port ${wanted} is in use, so this process serves its pages on another.`);
        this.#servers.pop()?.shutdown();
        return this.#listen(0);
      }
      if (!port) throw error;
    }
    this.#origin = new URL(`http://localhost:${port}`).origin;
  }

  async #respond(request: Request): Promise<Response> {
    const answer = await this.#route(request).catch((error) => this.#explain(request, error));
    const response = answer instanceof Html ? asset("html", answer.markup.trim()) : answer;
    for (const [name, value] of Object.entries(HEADERS)) response.headers.set(name, value);
    return response;
  }

  async #route(request: Request): Promise<Html | Response> {
    const { method, headers } = request;
    const origin = this.#origin;
    // A name that an outside site has pointed at this machine shows in Host.
    if (`http://${headers.get("host")}` !== origin) throw new Problem(403, `This page is served at ${origin} only.`);
    if (method !== "GET" && headers.get("origin") !== origin) throw new Problem(403, "Another site sent this request.");
    const parts = new URL(request.url).pathname.split("/");
    const id = parts[2] ?? "";
    const handler = this.#routes[`${method} ${(id ? parts.with(2, ":id") : parts).join("/")}`];
    if (!handler) throw new Problem(404, "There is no page here. Check that you copied the whole link.");
    if (method === "GET") return await handler({ id, origin, headers, body: undefined });
    if (!(Number(headers.get("content-length") ?? NaN) <= MAX_BODY_BYTES)) {
      throw new Problem(413, `A request must state its length, and be at most ${MAX_BODY_BYTES} bytes.`);
    }
    return await handler({ id, origin, headers, body: await request.json().catch(() => undefined) });
  }

  #explain(request: Request, error: Error): Response {
    if (!(error instanceof Problem)) this.listening.warn(`A page failed: ${error.message}`);
    const cause = isStateError(error) ? "The state file is locked or full" : "The server failed";
    const { status, message } = error instanceof Problem ? error : new Problem(500, `${cause}; nothing was changed.`);
    if (request.method !== "GET") return asset("plain", message, status);
    return asset("html", page("Not available", notice("plain", "Not available", message)).markup.trim(), status);
  }
}
