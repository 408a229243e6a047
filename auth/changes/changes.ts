/** The gate's path for a destructive call: it takes turns, waits for the human, and lets long work go on by itself. */
import { setTimeout as sleep } from "node:timers/promises";
import type { DestructiveAction } from "../gate/call.ts";
import type { CallContext } from "../gate/call_context.ts";
import { MAX_TURN_WAIT_MS, TOO_LATE } from "../gate/explain.ts";
import type { Decision, DestructivePath } from "../gate/gate.ts";
import { KeyedMutex } from "../gate/keyed_mutex.ts";
import type { Reply } from "../refusal.ts";
import { Attempt, type Outcome } from "./attempt.ts";
import { explainProgress } from "./explain.ts";
import { sqlTextOf, summarizeRequest } from "./summary.ts";

/** How long a call waits for its work, where the setting has turned waiting for the human off. */
const USUAL_WAIT_SECONDS = 40;
/** How long the reply of detached work waits for the agent. What has run is in the state file anyway. */
const UNCLAIMED_MS = 15 * 60_000;
const REPORT_MS = 500;

interface Detached {
  attempt: Attempt;
  reply: Promise<Reply>;
}

function replyOf(outcome: Outcome): Reply {
  const { open: _, ...reply } = outcome;
  return reply;
}

/** Resolves to nothing if the time comes first. */
function until<T>(deadline: number, work: Promise<T>): Promise<T | undefined> {
  const { promise, resolve } = Promise.withResolvers<undefined>();
  const timer = setTimeout(() => resolve(undefined), Math.max(0, deadline - performance.now()));
  return Promise.race([work, promise]).finally(() => clearTimeout(timer));
}

export class Changes implements DestructivePath {
  readonly #mutex = new KeyedMutex();
  /** By token and arguments. */
  readonly #detached = new Map<string, Detached>();

  describe({ proposal }: DestructiveAction): { summary: string; sql?: string } {
    return { summary: summarizeRequest(proposal), sql: sqlTextOf(proposal) };
  }

  async pass(context: CallContext, action: DestructiveAction): Promise<Decision> {
    const deadline = context.started + Math.max(1, context.setup.confirmWaitSeconds || USUAL_WAIT_SECONDS) * 1000;
    const attempt = new Attempt(context, action, context.entry.digest!, deadline - REPORT_MS / 2);
    const key = `${context.token} ${attempt.argumentsKey}`;
    const earlier = this.#detached.get(key);
    if (earlier) return await this.#join(context, key, earlier, deadline);
    context.allowDetaching();
    const work = this.#ask(attempt);
    let reply = await until(deadline, work);
    // A call that only waits, for its turn or for the human, ends by itself.
    while (!reply && !attempt.watch?.isAtWork) reply = await until(performance.now() + REPORT_MS, work);
    if (reply) return reply;
    context.isDetached = true;
    context.setup.store.tidy(() => attempt.watch!.beat());
    const detached = { attempt, reply: work };
    this.#detached.set(key, detached);
    const forget = (): unknown => this.#detached.get(key) === detached && this.#detached.delete(key);
    work.then(() => Deno.unrefTimer(setTimeout(forget, UNCLAIMED_MS)), forget);
    return { ...explainProgress(!!context.entry.confirmation, context.progress), later: work };
  }

  /** Stops the work that no call is waiting for. */
  stopAll(reason: string): void {
    for (const { attempt } of this.#detached.values()) attempt.context.stop(reason);
  }

  async #join(context: CallContext, key: string, { attempt, reply: work }: Detached, deadline: number): Promise<Reply> {
    const { digest, summary } = context.entry;
    const verdict = await context.verify({ digest: digest!, summary: summary!, needs: attempt.needs, isRecheck: true });
    if (verdict.kind !== "granted") return context.explain(verdict, attempt.needs);
    const { entry } = attempt.context;
    while (performance.now() < deadline && !context.signal.aborted) {
      const reply = await until(Math.min(deadline, performance.now() + REPORT_MS), work);
      if (!reply) {
        attempt.watch?.report(context);
        continue;
      }
      this.#detached.delete(key);
      Object.assign(context.entry, { mode: "result", undo_id: entry.undo_id });
      if (entry.confirmation) context.setup.store.confirmations.markDelivered(entry.confirmation);
      return reply;
    }
    return explainProgress(!!entry.confirmation, attempt.context.progress);
  }

  async #ask(attempt: Attempt): Promise<Reply> {
    const { context } = attempt;
    // One at a time for each agent: two spellings sent together must not both get a link.
    const inTurn = async (work: () => Promise<Outcome>): Promise<Outcome> =>
      await this.#mutex.take(context.token, MAX_TURN_WAIT_MS, work) ?? TOO_LATE;
    const first = await inTurn(() => attempt.make(context.call.attestation));
    const { offer, signal } = context.caller;
    const left = Math.floor(context.started + context.setup.confirmWaitSeconds * 1000 - performance.now());
    if (!first.open || first.open.needsPasskey || !offer || left <= 0) return replyOf(first);

    // The client can show the link itself, so the call stays open for a while in case the human decides at once.
    const over = new AbortController();
    const waiting = AbortSignal.any([signal, over.signal, AbortSignal.timeout(left)]);
    const { id, link, summary } = first.open;
    // The client's "accept" only keeps the wait going. Approval comes from the authority or not at all.
    offer({ id, link, summary }, waiting).then((accepted) => accepted || over.abort(), () => over.abort());
    let outcome = first;
    try {
      for (let polls = 0; outcome.open?.id === id; polls++) {
        if (!await sleep(context.setup.authority.pollDelay(polls), true, { signal: waiting }).catch(() => false)) {
          return replyOf(first);
        }
        outcome = await inTurn(() => attempt.poll(id));
      }
      // An outage during the wait must not cost the human their link.
      return replyOf(!outcome.ok && outcome.code === "authority_unavailable" ? first : outcome);
    } finally {
      over.abort();
    }
  }
}
