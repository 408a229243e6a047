/** The loopback ports that links have named, so that a process that starts later can answer them. */
import type { Store } from "./store.ts";

/** Beside these, the port of every open request is kept. */
const LATEST = 8;

export class Ports {
  constructor(private readonly store: Store) {}

  list(): number[] {
    return JSON.parse(this.store.state.note("ports") ?? "[]");
  }

  add(port: number): void {
    const { state, confirmations } = this.store;
    if (this.list().slice(0, LATEST / 2).includes(port)) return;
    this.store.tidy(() =>
      state.quickTransaction(() => {
        const open = new Set(confirmations.open().map(({ link }) => Number(URL.parse(link)?.port)));
        const kept = [...new Set([port, ...this.list()])].filter((port, i) => i < LATEST || open.has(port));
        state.setNote("ports", JSON.stringify(kept));
      })
    );
  }

  areInUse(): boolean {
    const { state, grants } = this.store;
    return state.get("SELECT 1 FROM confirmations LIMIT 1") !== undefined || grants.requested().length > 0;
  }
}
