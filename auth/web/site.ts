/** The pages for one person on this machine, on loopback ports. */
import type { Hono } from "hono";
import type { Pages } from "../local/authority.ts";

const RESUME_MS = 1000;

/** The ports that links have named, which every process on one state file shares. */
export interface KnownPorts {
  /** The latest first. */
  list(): number[];
  add(port: number): void;
  /** Whether any link that was handed out still leads to something. */
  areInUse(): boolean;
}

export interface Listening {
  /** 0 takes any that is free. */
  port: number;
  known?: KnownPorts;
  warn(message: string): void;
}

interface Listener {
  servers: Deno.HttpServer<Deno.NetAddr>[];
  app?: Promise<Hono>;
}

const originOf = (port: number): string => new URL(`http://localhost:${port}`).origin;

export class Site implements Pages, AsyncDisposable {
  readonly rp = "localhost";
  readonly #listeners = new Map<number, Listener>();
  /** The port of new links. */
  #own?: number;
  #timer?: ReturnType<typeof setInterval>;

  constructor(
    private readonly appAt: (origin: string) => Hono | Promise<Hono>,
    private readonly listening: Listening,
  ) {}

  /** No page's code is loaded until a link is first needed. An `earlier` link is kept if this process answers it. */
  async link(path: string, earlier?: string): Promise<string> {
    const port = [...this.#listeners.keys()].find((port) => originOf(port) + path === earlier) ??
      (this.#own ??= this.#choose());
    this.listening.known?.add(port);
    await this.#appOn(port);
    return originOf(port) + path;
  }

  /** From now on it also answers the links of processes that have ended, its own before a restart among them. */
  resume(): void {
    const { known, warn } = this.listening;
    const takeOver = (): void => {
      try {
        const ports = known?.areInUse() ? known.list() : [];
        for (const port of this.#listeners.keys()) if (port !== this.#own && !ports.includes(port)) this.#close(port);
        for (const port of ports) this.#listen(port);
      } catch (error) {
        clearInterval(this.#timer);
        warn(`Earlier links cannot be answered here: ${(error as Error).message}`);
      }
    };
    this.#timer = setInterval(takeOver, RESUME_MS);
    takeOver();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    clearInterval(this.#timer);
    // A browser's spare connection must not keep the process waiting.
    const closed = Promise.all([...this.#listeners.keys()].map((port) => this.#close(port)));
    await Promise.race([closed, new Promise((resolve) => Deno.unrefTimer(setTimeout(resolve, 200)))]);
  }

  /** A link never names a port that another program holds, because that one could pose as these pages. */
  #choose(): number {
    const { port: wanted, known, warn } = this.listening;
    if (wanted && this.#listen(wanted)) return wanted;
    if (wanted) warn(`Port ${wanted} is in use, so this process serves its pages on another.`);
    let port = known?.list().find((port) => this.#listen(port));
    while (!port) port = this.#listen(0);
    return port;
  }

  #appOn(port: number): Promise<Hono> {
    return this.#listeners.get(port)!.app ??= Promise.resolve(this.appAt(originOf(port)));
  }

  /** Returns the port, or nothing if another process holds it. */
  #listen(wanted: number): number | undefined {
    if (this.#listeners.has(wanted)) return wanted;
    const servers: Listener["servers"] = [];
    let port = wanted;
    try {
      // Browsers try IPv6 first, so whoever held that side of the port could pose as this origin.
      for (const hostname of ["127.0.0.1", "[::1]"]) {
        servers.push(
          Deno.serve({ hostname, port, onListen() {} }, async (request) => (await this.#appOn(port)).fetch(request)),
        );
        port = servers[0]!.addr.port;
      }
    } catch (error) {
      if (error instanceof Deno.errors.AddrInUse) return void servers.pop()?.shutdown();
      if (servers.length === 0) throw error;
    }
    this.#listeners.set(port, { servers });
    return port;
  }

  #close(port: number): Promise<unknown> {
    const { servers } = this.#listeners.get(port)!;
    this.#listeners.delete(port);
    return Promise.all(servers.map((server) => server.shutdown()));
  }
}
