/** The one way to the database. Every call is authenticated, verified, run and recorded here, in that order. */
import { Buffer } from "node:buffer";
import { digestOf } from "../digest.ts";
import { type Refusal, refuse, type Reply } from "../refusal.ts";
import { CONFIRMED_SCOPE } from "../scopes.ts";
import { isStateError } from "../store/state.ts";
import { brief } from "../text.ts";
import { Revoked } from "./actor.ts";
import type { Call, Caller, DestructiveAction } from "./call.ts";
import { CallContext, type GateSetup } from "./call_context.ts";
import { explainInvitation, MAX_TURN_WAIT_MS, renewal, TOO_LATE } from "./explain.ts";
import { KeyedMutex } from "./keyed_mutex.ts";
import { PERMITS } from "./permits.ts";
import { acceptNoEffect, withScriptSplit } from "./script.ts";

const MAX_CALLS_IN_FLIGHT = 256;
/** With its one destructive call that makes three, and an engine runs four jobs at once. So one grant never has all. */
const JOBS_FOR_EACH_GRANT = 2;

/** With `later`, the reply is for now only. The work goes on, and is recorded when it ends. */
export type Decision = Reply & { later?: Promise<Reply> };

/** The way of a destructive call, from its rehearsal to its commit. */
export interface DestructivePath {
  describe(action: DestructiveAction): { summary: string; sql?: string };
  pass(context: CallContext, action: DestructiveAction): Promise<Decision>;
}

export class Gate {
  readonly #jobs = new KeyedMutex(JOBS_FOR_EACH_GRANT);
  readonly #inFlight = new Set<Promise<unknown>>();
  readonly #callsOf = new Map<string | undefined, number>();

  constructor(readonly setup: GateSetup, private readonly destructive: DestructivePath) {}

  /** Never rejects. */
  pass(caller: Caller, call: Call): Promise<Reply> {
    // On stdio one client has the whole process, whatever tokens it sends.
    const key = caller.tokenIn === "header" ? caller.token : undefined;
    const calls = this.#callsOf.get(key) ?? 0;
    const context = new CallContext(caller, call, this.setup);
    this.#callsOf.set(key, calls + 1);
    return this.run(context, this.#decide(context, calls >= MAX_CALLS_IN_FLIGHT)).finally(() => {
      const left = this.#callsOf.get(key)! - 1;
      if (left > 0) this.#callsOf.set(key, left);
      else this.#callsOf.delete(key);
    });
  }

  /** Records what the work comes to. Never rejects. */
  run(context: CallContext, work: Promise<Decision>): Promise<Reply> {
    const reply = this.#finish(context, work).finally(() => this.#inFlight.delete(reply));
    this.#inFlight.add(reply);
    return reply;
  }

  /** Resolves once every call that has come in so far is answered and recorded. */
  async drained(): Promise<void> {
    while (this.#inFlight.size > 0) await Promise.all(this.#inFlight);
  }

  async #finish(context: CallContext, work: Promise<Decision>): Promise<Reply> {
    const { later, ...decided }: Decision = await work.catch((error) => this.#fault(context, error));
    let reply: Reply = decided;
    if (later) this.run(context, later);
    try {
      try {
        if (later && !reply.ok) context.recordInterim(reply.code);
        else context.record(reply);
      } catch (error) {
        if (!(error instanceof Revoked)) throw error;
        context.record(reply = this.#fault(context, error));
      }
    } catch (error) {
      // A write with an intent is on record and may have happened, so its caller must hear the truth.
      const fault = this.#fault(context, error);
      if (!context.entry.intent) reply = fault;
    }
    if (!reply.ok) reply = this.#bounded(reply, context.caller);
    const { token, caller } = context;
    if (!token || token === caller.token || caller.tokenIn === "header") return reply;
    // The one-time token is spent, so the lasting one must get through whatever became of the call.
    return reply.ok
      ? { ok: true, value: { ...reply.value, access_token: token } }
      : { ...reply, message: `${reply.message}\nFrom now on send agentadmit_token="${token}".` };
  }

  async #decide(context: CallContext, crowded: boolean): Promise<Decision> {
    const { caller, call: { tool }, entry } = context;
    const { authority, database, subject, notify } = this.setup;
    const action = withScriptSplit(context.call.action, database);
    if ("args" in action) {
      entry.scope = action.scope;
      const digest = digestOf({ tool, arguments: action.args, database: subject.database });
      const { summary, sql } = "proposal" in action ? this.destructive.describe(action) : action;
      context.describe(digest, summary, sql);
    }
    if (crowded) {
      return refuse("busy", `${MAX_CALLS_IN_FLIGHT} calls are under way already. Wait for them, then call again.`);
    }
    if (!caller.token && !("unknown" in action)) {
      const invitation = await authority.invite(caller.client);
      if (invitation.kind !== "invitation") return context.explain(invitation, []);
      notify(`${caller.client} asks for access.`, invitation.link);
      return explainInvitation(invitation);
    }
    if (!("args" in action)) return action;

    const exchanged = await authority.exchange(caller.token!, caller.client);
    if (exchanged.kind !== "token") return context.explain(exchanged, [action.scope]);
    context.token = exchanged.token;
    if (action.scope === CONFIRMED_SCOPE) {
      return acceptNoEffect(context, action, await this.destructive.pass(context, action));
    }
    return await this.#jobs.take(context.token, MAX_TURN_WAIT_MS, async () => {
      const verdict = await context.verify({ scope: action.scope, digest: entry.digest!, summary: action.summary });
      return verdict.kind === "granted"
        ? await action.run(PERMITS[action.scope](context))
        : context.explain(verdict, [action.scope]);
    }) ?? TOO_LATE;
  }

  /** A refusal can repeat what the caller or the database said, which may be of any length. */
  #bounded({ code, message }: Refusal, caller: Caller): Refusal {
    const told = code === "insufficient_scope" && message.endsWith("lacks.")
      ? `${message} ${renewal(caller)}`
      : message;
    const room = this.setup.maxBytes - code.length - 5;
    // A link and its id must get through whole, and such a refusal has a fixed bound.
    if (/^(authorization|confirmation)_/.test(code) || Buffer.byteLength(told) <= room) return refuse(code, told);
    return refuse(code, `${Buffer.from(told.slice(0, room)).subarray(0, room - 3).toString()}…`);
  }

  #fault(context: CallContext, error: unknown): Refusal {
    if (error instanceof Revoked) return context.explain({ kind: "dead", reason: "it was revoked" }, []);
    const cause = brief(error instanceof Error ? error.message : String(error), 200);
    if (!isStateError(error)) {
      this.setup.warn(`A call failed unexpectedly: ${cause}`);
      return refuse("internal_error", "The server failed, and nothing was changed. Ask the owner to read its log.");
    }
    this.setup.warn(`The state file cannot be written: ${cause}`);
    return refuse(
      "audit_unavailable",
      `The call cannot be recorded (${cause}), so nothing was changed or returned. Try again, or tell the owner.`,
    );
  }
}
