/** One go at a destructive call: rehearse it and ask the human, or run what they have confirmed. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Confirm } from "../authority.ts";
import type { DestructiveAction } from "../gate/call.ts";
import type { CallContext } from "../gate/call_context.ts";
import { refuse, type Reply } from "../refusal.ts";
import { CONFIRMED_SCOPE as scope, type Scope } from "../scopes.ts";
import { type Confirmation, type Draft, isOpen, isUnderWay, type Result } from "../store/request.ts";
import { checkEarlier, hold } from "./declines.ts";
import { draftOf, rehearseCall } from "./draft.ts";
import { resultOfDryRun } from "./dry_run.ts";
import { explainConfirm, explainProgress, isStale, UNCONFIRMED, whyNotAccepted, whyNothingRan } from "./explain.ts";
import { withdrawOutdated } from "./policy.ts";
import { recover } from "./recovery.ts";
import { runRequest } from "./run.ts";
import { sqlTextOf } from "./summary.ts";
import { Watch } from "./watch.ts";

const POLL_MS = 100;
const CONFIRMED = "The human has confirmed this already, so only its action_attestation_id is missing. ";

/** `open` is set while the human has yet to decide. */
export type Outcome = Reply & { open?: Confirm & Pick<Draft, "summary"> };

export class Attempt {
  /** Set while work is under way. */
  watch?: Watch;
  readonly needs: Scope[];

  /** With `mayAsk` false, as when the server runs an approval by itself, no new request is made. */
  constructor(
    readonly context: CallContext,
    private readonly action: DestructiveAction,
    readonly argumentsKey: string,
    private readonly deadline: number,
    private readonly mayAsk: boolean = true,
  ) {
    this.needs = [scope, ...action.alsoNeeds ?? []];
  }

  /** `id` is that of the confirmation that comes with the call. */
  async make(id: string | undefined): Promise<Outcome> {
    const { context, argumentsKey, needs, action } = this;
    const { confirmations } = context.setup.store;
    const verdict = await context.verify({
      digest: argumentsKey,
      summary: context.entry.summary!,
      attestation: id,
      needs,
    });
    if (verdict.kind !== "granted") return context.explain(verdict, needs);
    if (action.dryRun) return await this.#watched(() => this.#dryRun());
    // A process that still has an earlier config may have asked since this one started.
    withdrawOutdated(context.setup.store, context.setup.subject, verdict.grant.id);
    const known = this.#presented(id);
    const isOwn = known?.argumentsKey === argumentsKey;
    const started = isOwn ? known : confirmations.unanswered(verdict.grant.id, argumentsKey);
    if (started && (!isOwn || this.#isElsewhere(started))) return await this.#follow(started);
    return await this.#watched(() => isOwn ? this.#resume(known) : this.#afresh(id));
  }

  /** While the call waits for the human. */
  poll(id: string): Promise<Outcome> {
    const known = this.#presented(id)!;
    return this.#isElsewhere(known) ? this.#follow(known) : this.#watched(() => this.#resume(known));
  }

  /** Whether it is for another call, or for the server itself, to run it. */
  #isElsewhere(request: Confirmation): boolean {
    return request.state === "running" || (this.mayAsk && request.unattended && request.state !== "waiting");
  }

  async #watched(work: () => Promise<Outcome>): Promise<Outcome> {
    using _ = this.watch = new Watch(this.context, this.needs, this.argumentsKey);
    return await work();
  }

  async #dryRun(): Promise<Reply> {
    const { context } = this;
    context.entry.mode = "dry_run";
    const answer = await rehearseCall(context, this.action.proposal);
    if (!answer.ok) return answer;
    const value = resultOfDryRun(answer.value, context.setup.maxBytes);
    context.setup.store.copies.discard(answer.value.copy);
    return { ok: true, value };
  }

  /** Waits for a request that another call, or the server itself, has started. */
  async #follow({ id }: Confirmation): Promise<Outcome> {
    const { context } = this;
    const { confirmations } = context.setup.store;
    let known;
    for (; isUnderWay(known = confirmations.byId(id)!); await sleep(POLL_MS)) {
      if (!this.mayAsk || context.signal.aborted || performance.now() > this.deadline) {
        return explainProgress(true, known.progress);
      }
      if (known.state === "running" && known.aliveUntil < Date.now()) {
        await recover(context.setup, context.setup.subject.source);
      } else if (known.progress) context.caller.report?.(known.progress, "The change is running.");
    }
    if (this.mayAsk) confirmations.markDelivered(id);
    // Asking again would offer to repeat the parts that have committed.
    if (known.state === "stopped" && known.plan?.effect.inParts) return refuse("outcome_unknown", known.outcome!);
    // The call that ran it has had the result, unless there was none waiting.
    if (!known.result || !known.unattended || known.state === "undone" || !this.mayAsk) {
      return await this.#watched(() => this.#afresh(id));
    }
    Object.assign(context.entry, { mode: "result", undo_id: known.result.undo_id ?? undefined });
    return this.#resultOf(known.result);
  }

  /** Goes on with a request that was rehearsed earlier. The commit compares the rows, so it is not rehearsed again. */
  async #resume(known: Confirmation): Promise<Outcome> {
    const { context } = this;
    const { confirmations, copies } = context.setup.store;
    const rows = known.preview && copies.recorded(known.copy);
    const now = confirmations.byId(known.id)!;
    if (this.#isElsewhere(now)) return await this.#follow(now);
    if (!rows || !isOpen(now)) return await this.#afresh(known.id);
    if (known.state === "approved" || context.setup.authority.remote) {
      const earlier = await checkEarlier(context, { ...known.plan!, ...known }, rows);
      if (!earlier.ok && !this.mayAsk) {
        confirmations.settle(known, "withdrawn", { outcome: "The same change was declined on another page." });
      }
      if (!earlier.ok) return earlier;
    }
    const outcome = await this.#put(known, known.id);
    if (outcome.ok || !isStale(outcome, known.plan) || context.entry.intent || !this.mayAsk) return outcome;
    context.progress = undefined;
    Object.assign(context.entry, { confirmation: undefined, confirmed_by: undefined });
    return await this.#afresh(known.id);
  }

  async #afresh(id: string | undefined): Promise<Outcome> {
    const { context, argumentsKey } = this;
    const { confirmations, copies } = context.setup.store;
    if (!this.mayAsk) return refuse("rows_changed", whyNotAccepted(this.#presented(id)).trim());
    const declined = confirmations.unsettled(context.entry.connection!).find((other) =>
      other.argumentsKey === argumentsKey && !isOpen(other)
    );
    if (declined) return context.explain({ kind: "declined", until: declined.expiresAt, note: declined.note }, [scope]);
    const draft = await draftOf(context, this.action, argumentsKey, this.#presented(id)?.state === "failed");
    // The human may have pressed "Approve and run" during the rehearsal.
    const started = confirmations.unanswered(context.entry.connection!, argumentsKey);
    if (started) {
      if (draft.ok && !confirmations.byCopy(draft.value.copy!)) copies.discard(draft.value.copy!);
      return await this.#follow(started);
    }
    if (!draft.ok) {
      const known = this.#presented(id);
      if (known && isOpen(known) && known.argumentsKey === argumentsKey && isStale(draft)) {
        confirmations.settle(known, "withdrawn", { outcome: whyNothingRan(draft) });
      }
      const wasUsed = known && ["done", "undone", "stopped", "failed"].includes(known.state);
      return { ...draft, message: (wasUsed ? whyNotAccepted(known) : "") + draft.message };
    }
    const outcome = await this.#put(draft.value, id);
    if (!outcome.open && !confirmations.byCopy(draft.value.copy!)) copies.discard(draft.value.copy!);
    return outcome;
  }

  async #put(draft: Draft & { id?: string }, id: string | undefined): Promise<Outcome> {
    const { context } = this;
    const { store, notify } = context.setup;
    const { digest, summary } = draft;
    context.describe(digest, summary, sqlTextOf(this.action.proposal));
    // The hosted service does not know of a withdrawal, and would honour the approval.
    const attestation = this.#presented(id)?.state === "withdrawn" ? undefined : id;
    const verdict = await context.verify({ scope, digest, summary, attestation, id: this.watch!.id });
    if (verdict.kind === "granted") {
      const { consumed } = verdict;
      if (!consumed || consumed.id !== attestation) return UNCONFIRMED;
      const reply = await runRequest(context, draft, consumed, this.watch!);
      if (this.mayAsk && !context.isDetached) {
        store.tidy(() => store.confirmations.markDelivered(consumed.id));
      }
      return reply.ok ? this.#resultOf(reply.value) : reply;
    }
    if (verdict.kind === "declined") await hold(store, draft, verdict);
    if (verdict.kind !== "confirm") return context.explain(verdict, [scope]);
    const known = this.#presented(id);
    // Another process has just used the approval, or the human has just taken it back.
    if (known && known.id === draft.id && !isOpen(known)) return await this.#follow(known);
    if (store.confirmations.add(draft, verdict.id, verdict.link, verdict.expiresAt)) {
      store.copies.holdUntil(draft.copy!, verdict.expiresAt);
      notify(`${context.entry.agent} asks: ${summary}`, verdict.link);
    }
    const offered = store.confirmations.byId(verdict.id)!;
    if (offered.link !== verdict.link) store.confirmations.relink(verdict.id, verdict.link);
    const why = offered.state === "approved" ? CONFIRMED : id ? whyNotAccepted(known, { ...draft, ...verdict }) : "";
    return { ...explainConfirm(verdict, draft, why), open: { ...verdict, summary } };
  }

  #resultOf({ effect, ...rest }: Result): Reply {
    return { ok: true, value: { ...this.action.headline?.(effect), effect, ...rest } };
  }

  /** Another agent's confirmation is as good as unknown. */
  #presented(id: string | undefined): Confirmation | undefined {
    const known = this.context.setup.store.confirmations.byId(id);
    return known?.connection === this.context.entry.connection ? known : undefined;
  }
}
