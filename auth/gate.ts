/** The one way to the database. Every call is authenticated, verified, run and recorded here, in that order. */
import type { Authority } from "./authority.ts";
import type { Call } from "./call.ts";
import { Confirmer } from "./confirm.ts";
import { digestOf } from "./digest.ts";
import { explainInvitation, explainVerdict } from "./explain.ts";
import { CallContext } from "./call_context.ts";
import { type Answer, type Refusal, refuse } from "./refusal.ts";
import { CONFIRMED_SCOPE } from "./scopes.ts";
import { isStateError } from "./store/state.ts";
import type { Store } from "./store/store.ts";
import { brief } from "./text.ts";

const MAX_CALLS_IN_FLIGHT = 256;

export interface GateSettings {
  /** The real path of the database. */
  database: string;
  confirmWaitSeconds: number;
}

export class Gate {
  readonly #confirmer: Confirmer;
  readonly #inFlight = new Set<Promise<unknown>>();

  constructor(
    private readonly authority: Authority,
    private readonly store: Store,
    private readonly settings: GateSettings,
    private readonly warn: (message: string) => void,
  ) {
    this.#confirmer = new Confirmer(authority, store, settings.confirmWaitSeconds);
  }

  /** Never rejects. */
  pass(call: Call): Promise<Answer<object>> {
    const answer = this.#pass(new CallContext(call, this.authority, this.store, this.settings.database));
    this.#inFlight.add(answer);
    return answer.finally(() => this.#inFlight.delete(answer));
  }

  /** Resolves once every call that has come in so far is answered and recorded. */
  async drained(): Promise<void> {
    await Promise.all(this.#inFlight);
  }

  async #pass(context: CallContext): Promise<Answer<object>> {
    let answer = await this.#decide(context).catch((error) => this.#fault(error));
    try {
      context.record(answer);
    } catch (error) {
      // A write with an intent is on record and may have happened, so its caller must hear the truth.
      const fault = this.#fault(error);
      if (!context.entry.intent) answer = fault;
    }
    const { token, call } = context;
    if (!token || token === call.token) return answer;
    // The one-time token is spent, so the lasting one must get through whatever became of the call.
    return answer.ok
      ? { ok: true, value: { ...answer.value, access_token: token } }
      : { ...answer, message: `${answer.message}\nFrom now on send agentadmit_token="${token}".` };
  }

  async #decide(context: CallContext): Promise<Answer<object>> {
    const { call, entry } = context;
    const { action } = call;
    if ("args" in action) {
      entry.scope = action.scope;
      const digest = digestOf({ tool: call.tool, arguments: action.args, database: this.settings.database });
      context.describe(digest, action.summary, action.sql);
    }

    if (this.#inFlight.size >= MAX_CALLS_IN_FLIGHT) {
      return refuse("busy", `${MAX_CALLS_IN_FLIGHT} calls are under way already. Wait for them, then call again.`);
    }
    if (!call.token) {
      const invitation = await this.authority.invite(call.client);
      return invitation.kind === "invitation" ? explainInvitation(invitation) : explainVerdict(invitation, "");
    }
    if (!("args" in action)) return action;

    const exchanged = await this.authority.exchange(call.token, call.client);
    if (exchanged.kind !== "token") return explainVerdict(exchanged, action.scope);
    context.token = exchanged.token;

    if (action.scope === CONFIRMED_SCOPE) return await this.#confirmer.pass(context, action);
    const verdict = await context.verify({ scope: action.scope, digest: entry.digest!, summary: action.summary });
    return verdict.kind === "granted" ? await action.run(context.permit) : explainVerdict(verdict, action.scope);
  }

  #fault(error: unknown): Refusal {
    const cause = brief(error instanceof Error ? error.message : String(error), 200);
    if (!isStateError(error)) {
      this.warn(`A call failed unexpectedly: ${cause}`);
      return refuse("internal_error", "The server failed, and nothing was changed. Ask the owner to read its log.");
    }
    this.warn(`The state file cannot be written: ${cause}`);
    return refuse(
      "audit_unavailable",
      `The call cannot be recorded (${cause}), so nothing was changed or returned. Try again, or tell the owner.`,
    );
  }
}
