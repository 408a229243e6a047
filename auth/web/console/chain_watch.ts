/** What the console can say about the audit chain just now. */
import { setTimeout as sleep } from "node:timers/promises";
import type { AuditLog } from "../../audit/log.ts";
import { GENESIS } from "../../audit/record.ts";
import { type Finding, verifyChain } from "../../audit/verify.ts";
import type { State } from "../../store/state.ts";

const CHECK_EVERY_MS = 10_000;
const FIRST_WAIT_MS = 300;
const REPLACED: Finding = {
  ok: false,
  problem: "The state file was removed or replaced, and this page still shows the earlier one. Restart, and run " +
    "`audit verify --head` with a head that you have saved.",
};

/** Lets other requests in while a long chain is checked. */
async function* politely(pages: Iterable<string[]>): AsyncGenerator<string[]> {
  for (const page of pages) {
    yield page;
    await sleep(0);
  }
}

export class ChainWatch {
  #seen = GENESIS;
  #lost?: Finding;
  #finding?: Finding;
  #staleAt = 0;

  constructor(private readonly audit: AuditLog, private readonly state: State) {}

  /** The latest finding. A long chain is checked in the background, for at most a tenth of the time. */
  async finding(): Promise<Finding | undefined> {
    if (!this.state.isInPlace()) return REPLACED;
    // What is left of a chain that was cut is still a valid chain, so only the memory of its head gives that away.
    if (!this.#lost && !this.audit.holds(this.#seen)) {
      const problem =
        `The head went back: record ${this.#seen.seq} was here earlier, and has been removed or rewritten.`;
      this.#lost = { ok: false, problem };
    }
    const head = this.audit.head();
    if (this.audit.holds(head)) this.#seen = head;
    if (this.#staleAt < Date.now()) await Promise.race([this.#check(), sleep(FIRST_WAIT_MS)]);
    return this.#lost ?? this.#finding;
  }

  /** A listing met a record that it could not read, so "intact" must not stand until the next check. */
  damaged(seq: number): void {
    if (this.#finding?.ok !== false) this.#finding = { ok: false, problem: `Record ${seq} is bad: it cannot be read.` };
  }

  async #check(): Promise<void> {
    const started = Date.now();
    this.#staleAt = Infinity;
    this.#finding = await verifyChain(politely(this.audit.pages())).catch((error): Finding => ({
      ok: false,
      problem: error.message,
    }));
    this.#staleAt = started + Math.max(CHECK_EVERY_MS, 10 * (Date.now() - started));
  }
}
