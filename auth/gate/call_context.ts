import type { Changed, CommitHooks, Database, JobContext } from "../../db/database.ts";
import type { Entry } from "../audit/record.ts";
import type { Authority, Granted, Subject, Verdict, VerifyRequest } from "../authority.ts";
import type { Call, Caller } from "./call.ts";
import { explainVerdict } from "./explain.ts";
import type { Refusal, RefusalCode, Reply } from "../refusal.ts";
import type { Scope } from "../scopes.ts";
import { attribution, standingOf } from "../store/grants.ts";
import type { Store } from "../store/store.ts";
import type { CopyWriter } from "../store/copies.ts";
import { redact } from "../text.ts";

/** The call was let through, and the database could not carry it out. */
const FAILURES: RefusalCode[] = ["sql_error", "timeout", "cancelled", "database_unavailable", "internal_error"];

/** Everything that one source's gate works with. */
export interface GateSetup {
  database: Database;
  authority: Authority;
  store: Store;
  subject: Subject;
  only?: string[];
  hide: string[];
  undo: { days: number; max_bytes: number };
  maxBytes: number;
  confirmWaitSeconds: number;
  /** Tells the approvers of a request that is waiting. It never fails, and is not waited for. */
  notify(summary: string, link: string): void;
  warn(message: string): void;
}

/** The grant was revoked between the authority's yes and the record. */
export class Revoked extends Error {}

/** One call on its way through the gate: what has been established about it, and its audit record as that grows. */
export class CallContext {
  readonly entry: Entry;
  readonly started = performance.now();
  /** The token that the authority is asked about: the caller's own, or the one that it was exchanged for. */
  token = "";
  #granted?: Granted;

  constructor(readonly caller: Caller, readonly call: Call, readonly setup: GateSetup) {
    const { authority, subject: { database, source } } = setup;
    this.entry = {
      event: "call",
      authority: authority.name,
      agent: caller.client,
      database,
      source: source || undefined,
      tool: call.tool,
    };
  }

  describe(digest: string, summary: string, sql: string | undefined): void {
    // Canonical JSON has no form for half a surrogate pair.
    const whole = sql && !summary.includes(sql) ? redact(sql).toWellFormed() : undefined;
    Object.assign(this.entry, { digest, summary, sql: whole });
  }

  /** Asks the authority, and does not take its yes for more than it says or than the source offers. */
  async verify(about: Omit<VerifyRequest, "token" | "tool">): Promise<Verdict> {
    const { authority, subject } = this.setup;
    const needs = about.scope ? [about.scope] : about.needs ?? [];
    const verdict = await authority.verify({ ...about, token: this.token, tool: this.call.tool }, this.caller.signal);
    if (verdict.kind !== "granted") return verdict;
    const { grant } = verdict;
    if (grant.database !== subject.database || grant.source !== subject.source) {
      return { kind: "dead", reason: "it was granted for another database" };
    }
    Object.assign(this.entry, attribution(grant));
    if (grant.status === "revoked") return { kind: "dead", reason: "it was revoked" };
    const recorded = grant.scopes.split(" ");
    const scopes = subject.scopes.filter((scope) => verdict.scopes.includes(scope) && recorded.includes(scope));
    if (!needs.every((scope) => scopes.includes(scope))) return { kind: "lacks_scope", scopes };
    return this.#granted = { ...verdict, scopes };
  }

  explain(verdict: Exclude<Verdict, Granted>, needs: Scope[]): Refusal {
    return explainVerdict(verdict, needs, this.caller, this.setup.subject);
  }

  /** Exists only once the authority has said yes on this call. Of the grant's scopes it holds those named. */
  job(...scopes: Scope[]): JobContext {
    const { only, hide } = this.setup;
    const held = this.#granted!.scopes;
    return {
      access: { scopes: scopes.filter((scope) => held.includes(scope)), only, hide },
      signal: this.caller.signal,
    };
  }

  writeCopy(maxLength?: number): CopyWriter {
    const { database, source = "", agent, connection, tool } = this.entry as Required<Entry>;
    return this.setup.store.copies.write({ database, source, agent, connection, tool }, maxLength);
  }

  /** `copyOf` readies the change's copy and returns its id, if there is to be one. */
  intend(copyOf: (changed: Changed) => string | undefined): CommitHooks["intend"] {
    const { store: { state, audit, copies, grants }, undo } = this.setup;
    const { entry } = this;
    return (changed) => {
      Object.assign(
        entry,
        state.transaction(() => {
          if (grants.isRevoked(entry.connection!)) throw new Revoked();
          const done = { undo_id: copyOf(changed), effect: changed.effect };
          if (done.undo_id) copies.promote(done.undo_id, entry.summary!, undo.days);
          return {
            ...done,
            intent: audit.append({ ...entry, ...done, event: "intent", verdict: "allowed", outcome: "unknown" }),
          };
        }),
      );
    };
  }

  /** Throws if the record cannot be written. */
  record(reply: Reply<unknown>): void {
    const { store: { state, audit, copies, grants }, authority } = this.setup;
    const outcome = reply.ok
      ? "executed"
      : reply.code === "outcome_unknown"
      ? "unknown"
      : FAILURES.includes(reply.code)
      ? "failed"
      : "refused";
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
      if (outcome === "failed" || outcome === "refused") {
        if (entry.undo_id) copies.discard(entry.undo_id);
        entry.undo_id = entry.effect = undefined;
      }
      if (entry.undo_id && reply.ok) copies.mark(entry.undo_id, "kept");
      if (entry.undoes && reply.ok) copies.mark(entry.undoes, "restored");
      audit.append(entry);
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
