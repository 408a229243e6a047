import type { Entry } from "./audit/record.ts";
import type { Authority, Granted, Verdict, VerifyRequest } from "./authority.ts";
import type { Call, Permit } from "./call.ts";
import { attribution, standingOf } from "./store/grants.ts";
import type { Answer, RefusalCode } from "./refusal.ts";
import type { Store } from "./store/store.ts";
import { redact } from "./text.ts";

/** The call was let through, and the database could not carry it out. */
const FAILURES: RefusalCode[] = ["sql_error", "timeout", "cancelled", "database_unavailable", "internal_error"];

/** One call on its way through the gate: what has been established about it, and its audit record as that grows. */
export class CallContext {
  readonly entry: Entry;
  readonly started = performance.now();
  /** The token that the authority is asked about: the caller's own, or the one that it was exchanged for. */
  token = "";
  #granted?: Granted;

  constructor(
    readonly call: Call,
    private readonly authority: Authority,
    private readonly store: Store,
    private readonly database: string,
  ) {
    this.entry = { event: "call", authority: authority.name, agent: call.client, database, tool: call.tool };
  }

  describe(digest: string, summary: string, sql: string | undefined): void {
    // Canonical JSON has no form for half a surrogate pair.
    const whole = sql && !summary.includes(sql) ? redact(sql).toWellFormed() : undefined;
    Object.assign(this.entry, { digest, summary, sql: whole });
  }

  /** Asks the authority, and does not take its yes for more than it says. */
  async verify(about: Omit<VerifyRequest, "token" | "tool">): Promise<Verdict> {
    const { signal, tool } = this.call;
    const verdict = await this.authority.verify({ ...about, token: this.token, tool }, signal);
    if (verdict.kind !== "granted") return verdict;
    if (verdict.grant.database !== this.database) {
      return { kind: "dead", reason: "it was granted for another database" };
    }
    Object.assign(this.entry, attribution(verdict.grant));
    if (about.scope && !verdict.scopes.includes(about.scope)) return { kind: "lacks_scope", scopes: verdict.scopes };
    return this.#granted = verdict;
  }

  /** Exists only once the authority has said yes on this call. */
  get permit(): Permit {
    const { state, audit, copies } = this.store;
    const { entry } = this;
    return {
      mayRead: this.#granted!.scopes.includes("db:read"),
      signal: this.call.signal,
      hooks: {
        keep: (part) => copies.addPart(entry.undo_id!, part),
        intend: ({ effect, manifest }) => {
          entry.intent = state.transaction(() => {
            if (manifest) copies.complete(entry.undo_id!, manifest);
            return audit.append({ ...entry, event: "intent", verdict: "allowed", effect, outcome: "unknown" });
          });
          entry.effect = effect;
        },
      },
    };
  }

  /** Throws if the record cannot be written. */
  record(answer: Answer<unknown>): void {
    const { state, audit, copies } = this.store;
    const outcome = answer.ok
      ? "executed"
      : answer.code === "outcome_unknown"
      ? "unknown"
      : FAILURES.includes(answer.code)
      ? "failed"
      : "refused";
    const vouched = this.entry.connection !== undefined ||
      (this.#attribute() && (answer.ok || answer.code !== "bound_exceeded"));
    const entry: Entry = { ...this.entry, verdict: answer.ok ? "allowed" : answer.code, outcome };
    const receipt = this.#granted?.receipt;
    if (receipt && outcome !== "unknown" && (entry.scope === "db:write" || entry.confirmation)) {
      this.authority.report(receipt, answer.ok ? "executed" : "failed");
    }
    if (!vouched) return audit.appendForStranger({ ...entry, sql: undefined });
    state.quickTransaction(() => {
      if (outcome === "failed" || outcome === "refused") {
        if (entry.undo_id) copies.discard(entry.undo_id);
        entry.undo_id = entry.effect = undefined;
      }
      if (entry.undo_id && answer.ok) copies.mark(entry.undo_id, "kept");
      audit.append(entry);
    });
  }

  /** Names a caller that the authority did not vouch for, if its token is known. Returns whether its grant is live. */
  #attribute(): boolean {
    const known = this.store.grants.byToken(this.token || (this.call.token ?? ""));
    if (known) Object.assign(this.entry, attribution(known), { database: this.database });
    return known !== undefined && standingOf(known) === "granted";
  }
}
