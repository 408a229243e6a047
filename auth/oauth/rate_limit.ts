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

/** The service says who is calling, since only it knows which proxy to believe. */
export function addressOf(c: Context): string {
  return (c.env as { address: string }).address;
}
