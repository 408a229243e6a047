/** Runs what a human has approved with "Approve and run", and settles what a crash has left. Any process can. */
import { CallContext } from "../gate/call_context.ts";
import type { Gate } from "../gate/gate.ts";
import { CONFIRMED_SCOPE as scope } from "../scopes.ts";
import { type Confirmation, isUnderWay } from "../store/request.ts";
import { isStateError } from "../store/state.ts";
import { Attempt } from "./attempt.ts";
import { whyNothingRan } from "./explain.ts";
import { withdrawOutdated } from "./policy.ts";
import { recover } from "./recovery.ts";

const TICK_MS = 250;
/** A commit that the database cannot settle now is looked at again after this long. */
const RECOVER_MS = 2000;

export class Runner implements AsyncDisposable {
  readonly #timer = setInterval(() => this.#tick(), TICK_MS);
  /** By grant, since one agent's changes run in the order in which it asked. */
  readonly #running = new Map<string, CallContext>();
  #recovering?: Promise<void>;
  #recoverAt = 0;
  #recoveries = 0;

  constructor(private readonly gate: Gate) {
    const { store, subject } = gate.setup;
    store.tidy(() => withdrawOutdated(store, subject));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    clearInterval(this.#timer);
    for (const context of this.#running.values()) context.stop("The server was shut down.");
    await this.#recovering;
  }

  #tick(): void {
    const { setup } = this.gate;
    const { store, subject, authority, warn } = setup;
    store.tidy(() => {
      const active = store.confirmations.active(subject);
      for (
        const [next] of Map.groupBy(authority.remote ? [] : active.filter(isUnderWay), (a) => a.connection).values()
      ) {
        const isFree = next!.state === "approved" && next!.aliveUntil < Date.now() &&
          !this.#running.has(next!.connection);
        if (isFree && store.confirmations.claim(next!.id)) this.#run(next!);
      }
      const isLeft = [...active.filter(({ state }) => state !== "approved"), ...store.commits.of(subject.database)]
        .some(({ aliveUntil }) => aliveUntil < Date.now());
      if (!isLeft) this.#recoveries = 0;
      if (!isLeft || this.#recovering || Date.now() < this.#recoverAt) return;
      this.#recovering = recover(setup, subject.source)
        .catch((error) => isStateError(error) ? undefined : warn(`Settling a change in doubt failed: ${error.message}`))
        .finally(() =>
          [this.#recovering, this.#recoverAt] = [undefined, Date.now() + RECOVER_MS * this.#recoveries++ ** 2]
        );
    });
  }

  /** It passes the gate as a call of its grant, so the same checks hold and the same record is written. */
  #run(request: Confirmation): void {
    const { id, connection, tool, digest, summary, argumentsKey, plan, preview } = request;
    const { setup } = this.gate;
    const { confirmations, grants, copies } = setup.store;
    if (!preview || !copies.byId(request.copy)) {
      return void confirmations.settle(request, "withdrawn", { outcome: "Its rows were erased." });
    }
    const action = { scope, alsoNeeds: plan!.needs.slice(1), args: {}, proposal: preview.proposal } as const;
    const caller = {
      grant: connection,
      tokenIn: "header",
      client: grants.byId(connection)!.agent,
      signal: new AbortController().signal,
    } as const;
    const context = new CallContext(caller, { tool, attestation: id, action }, setup);
    this.#running.set(connection, context);
    Object.assign(context.entry, { scope, digest, summary });
    context.allowDetaching();
    this.gate.run(context, new Attempt(context, action, argumentsKey, 0, false).make(id)).then((reply) => {
      this.#running.delete(connection);
      // A state file that was locked may be free at the next try. Anything else would keep it from starting again.
      if (reply.ok || reply.code === "audit_unavailable" || context.signal.aborted) return;
      setup.store.tidy(() => {
        if (confirmations.byId(id)?.state !== "approved") return;
        confirmations.settle(request, "withdrawn", { outcome: whyNothingRan(reply) });
      });
    });
  }
}
