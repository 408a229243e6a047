import type { Access, JobContext } from "../../db/database.ts";
import type { Entry } from "../audit/record.ts";
import type { Authority, Granted, Subject, Verdict, VerifyRequest } from "../authority.ts";
import type { Refusal, RefusalCode, Reply } from "../refusal.ts";
import type { Scope } from "../scopes.ts";
import { attribution, standingOf } from "../store/grants.ts";
import { redact } from "../text.ts";
import { Actor, type ActorSetup, outcomeOf, Revoked } from "./actor.ts";
import type { Call, Caller } from "./call.ts";
import { explainVerdict } from "./explain.ts";

/** Everything that one source's gate works with. */
export interface GateSetup extends ActorSetup, Omit<Access, "scopes"> {
  authority: Authority;
  subject: Subject;
  maxBytes: number;
  confirmWaitSeconds: number;
  /** Tells the approvers of a request that is waiting. It never fails, and is not waited for. */
  notify(summary: string, link: string): void;
  warn(message: string): void;
}

/** One call on its way through the gate, and what has been established about it. */
export class CallContext extends Actor {
  readonly started = performance.now();
  /** The token that the authority is asked about: the caller's own, or the one that it was exchanged for. */
  token = "";
  /** Set once the caller has been answered, while the work goes on. */
  isDetached = false;
  readonly #abort = new AbortController();
  #signal?: AbortSignal;
  #granted?: Granted;

  constructor(readonly caller: Caller, readonly call: Call, override readonly setup: GateSetup) {
    const { authority, subject: { database, source } } = setup;
    const about = { authority: authority.name, agent: caller.client, database, source: source || undefined };
    super({ event: "call", ...about, tool: call.tool }, setup);
  }

  /** Ends the work. Until it is detached, the caller can do that too. */
  get signal(): AbortSignal {
    return this.#signal ?? this.caller.signal;
  }

  /** Lets the work outlive its caller, and be stopped by others. */
  allowDetaching(): void {
    const { signal } = this.caller;
    this.#signal = this.#abort.signal;
    if (signal.aborted) this.stop("The call was cancelled.");
    signal.addEventListener("abort", () => this.isDetached || this.stop("The call was cancelled."), { once: true });
  }

  /** `reason` is a sentence. */
  stop(reason: string): void {
    this.#abort.abort(reason);
  }

  describe(digest: string, summary: string, sql: string | undefined): void {
    // Canonical JSON has no form for half a surrogate pair.
    const whole = sql && !summary.includes(sql) ? redact(sql).toWellFormed() : undefined;
    Object.assign(this.entry, { digest, summary, sql: whole });
  }

  /** Asks the authority, and does not take its yes for more than it says or than the source offers. */
  async verify(about: Omit<VerifyRequest, "token" | "grant" | "tool">): Promise<Verdict> {
    const { authority, subject } = this.setup;
    const needs = about.scope ? [about.scope] : about.needs ?? [];
    const verdict = await authority.verify({
      ...about,
      token: this.token,
      grant: this.caller.grant,
      tool: this.call.tool,
    }, this.signal);
    if (verdict.kind !== "granted") return verdict;
    const { grant } = verdict;
    if (grant.database !== subject.database || grant.source !== subject.source) {
      return { kind: "dead", reason: "it was granted for another database" };
    }
    Object.assign(this.entry, attribution(grant));
    if (grant.status === "revoked") return { kind: "dead", reason: "it was revoked" };
    const recorded = grant.scopes.split(" ").filter((scope) => this.caller.scopes?.includes(scope) ?? true);
    const scopes = subject.scopes.filter((scope) => verdict.scopes.includes(scope) && recorded.includes(scope));
    if (!needs.every((scope) => scopes.includes(scope))) return { kind: "lacks_scope", scopes };
    return this.#granted = { ...verdict, scopes };
  }

  /** For work that takes long: whether the grant still allows it. This is not counted, and spends nothing. */
  async recheck(needs: Scope[]): Promise<Verdict> {
    const granted = this.#granted;
    const { digest, summary } = this.entry;
    const verdict = await this.verify({ digest: digest!, summary: summary!, needs, isRecheck: true });
    this.#granted = granted;
    return verdict;
  }

  explain(verdict: Exclude<Verdict, Granted>, needs: Scope[]): Refusal {
    return explainVerdict(verdict, needs, this.caller, this.setup.subject);
  }

  /** Exists only once the authority has said yes on this call. Of the grant's scopes it holds those named. */
  job(...scopes: Scope[]): JobContext {
    const { only, hide, trusted, statistics, ownerRole } = this.setup;
    const [held, offered] = [this.#granted!.scopes, this.setup.subject.scopes];
    return {
      access: {
        scopes: scopes.filter((scope) => held.includes(scope)),
        offered,
        only,
        hide,
        trusted,
        statistics,
        ownerRole,
      },
      signal: this.signal,
    };
  }

  /** Throws if the record cannot be written. */
  record(reply: Reply<unknown>): void {
    const { store: { state, audit, grants }, authority } = this.setup;
    const outcome = outcomeOf(reply);
    const vouched = this.entry.connection !== undefined ||
      (this.#attribute() && (reply.ok || reply.code !== "bound_exceeded"));
    const entry: Entry = { ...this.entry, verdict: reply.ok ? "allowed" : reply.code, outcome };
    const receipt = this.#granted?.receipt;
    if (receipt && outcome !== "unknown" && (entry.scope === "db:write" || entry.confirmation)) {
      authority.report(receipt, reply.ok ? "executed" : "failed");
    }
    if (!vouched) return audit.appendAnonymous({ ...entry, sql: undefined });
    state.quickTransaction(() => {
      if (reply.ok && !entry.intent && grants.isRevoked(entry.connection!)) throw new Revoked();
      this.conclude(entry);
    });
  }

  /** For an answer that is given while the work goes on. */
  recordInterim(code: RefusalCode): void {
    this.setup.store.audit.append({
      ...this.entry,
      intent: undefined,
      effect: undefined,
      undo_id: undefined,
      verdict: code,
    });
  }

  /** Names a caller that the authority did not vouch for, if its token is known. Returns whether its grant is live. */
  #attribute(): boolean {
    const { database, source } = this.entry;
    const known = this.setup.store.grants.byToken(this.token || (this.caller.token ?? ""));
    if (known) Object.assign(this.entry, attribution(known), { database, source });
    return known !== undefined && standingOf(known) === "granted";
  }
}
