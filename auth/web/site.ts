/** The pages for one person on this machine, on a loopback port. */
import type { Hono } from "hono";
import type { Pages } from "../local/authority.ts";

export interface Listening {
  /** 0 takes any that is free. */
  port: number;
  warn(message: string): void;
}

export class Site implements Pages, AsyncDisposable {
  readonly rp = "localhost";
  readonly #servers: Deno.HttpServer<Deno.NetAddr>[] = [];
  #serving?: { origin: string; app: Promise<Hono> };

  constructor(
    private readonly appAt: (origin: string) => Hono | Promise<Hono>,
    private readonly listening: Listening,
  ) {}

  /** Nothing listens, and no page's code is loaded, until a link is first needed. */
  async link(path: string): Promise<string> {
    if (!this.#serving) {
      const { origin } = new URL(`http://localhost:${this.#listen(this.listening.port)}`);
      this.#serving = { origin, app: Promise.resolve(this.appAt(origin)) };
    }
    await this.#serving.app;
    return this.#serving.origin + path;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    // A browser's spare connection must not keep the process waiting.
    const closed = Promise.all(this.#servers.splice(0).map((server) => server.shutdown()));
    await Promise.race([closed, new Promise((resolve) => Deno.unrefTimer(setTimeout(resolve, 200)))]);
  }

  #listen(wanted: number): number {
    const serve = (hostname: string, port: number): number => {
      this.#servers.push(
        Deno.serve({ hostname, port, onListen() {} }, async (request) => (await this.#serving!.app).fetch(request)),
      );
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
    return port;
  }
}
