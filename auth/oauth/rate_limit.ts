import type { Context } from "hono";

const WINDOW_MS = 60_000;

/** At most so many in a minute for each key. It remembers no key for longer than that. */
export class RateLimit {
  readonly #counts = new Map<string, number>();
  #until = 0;

  constructor(private readonly perMinute: number) {}

  admits(key: string): boolean {
    if (performance.now() >= this.#until) {
      this.#counts.clear();
      this.#until = performance.now() + WINDOW_MS;
    }
    const count = (this.#counts.get(key) ?? 0) + 1;
    this.#counts.set(key, count);
    return count <= this.perMinute;
  }
}

/** The other end of the connection. Anyone can write a forwarded header, so behind a proxy all callers count as one. */
export function addressOf(c: Context): string {
  return (c.env as Deno.ServeHandlerInfo<Deno.NetAddr>).remoteAddr.hostname;
}
