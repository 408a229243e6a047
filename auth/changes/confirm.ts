/** The gate's path for a destructive call: rehearse, ask the human, and run only what they confirmed. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Confirm, Granted } from "../authority.ts";
import type { DestructiveAction } from "../gate/call.ts";
import type { CallContext } from "../gate/call_context.ts";
import { explainConfirm, STALE, TOO_LATE, UNCONFIRMED, whyNotAccepted, whyNothingRan } from "../gate/explain.ts";
import { KeyedMutex } from "../gate/keyed_mutex.ts";
import { hold, objectionTo } from "./declines.ts";
import type { Reply } from "../refusal.ts";
import { apply, rehearse, type Request } from "./rehearsal.ts";
import { CONFIRMED_SCOPE as scope, type Scope } from "../scopes.ts";
import { type Confirmation, isOpen, planOf } from "../store/confirmations.ts";
import { sqlOf } from "./summary.ts";

interface Attempt {
  reply: Reply;
  /** Set while the human has yet to decide. */
  open?: { confirm: Confirm; request: Request };
}

export class Confirmer {
  readonly #mutex = new KeyedMutex();

  constructor(private readonly maxWaitMs: number) {}

  async pass(context: CallContext, action: DestructiveAction): Promise<Reply> {
    const call = new ConfirmedCall(context, action);
    // One at a time for each agent: two spellings sent together must not both get a link.
    const inTurn = (work: () => Promise<Attempt>): Promise<Attempt> => this.#mutex.take(context.token, work);
    const first = await inTurn(async () =>
      performance.now() - context.started > this.maxWaitMs ? { reply: TOO_LATE } : await call.attempt()
    );
    const { offer, signal } = context.caller;
    const left = Math.floor(context.started + context.setup.confirmWaitSeconds * 1000 - performance.now());
    if (!first.open || first.open.confirm.needsPasskey || !offer || left <= 0) return first.reply;

    // The client can show the link itself, so the call stays open for a while in case the human decides at once.
    const over = new AbortController();
    const waiting = AbortSignal.any([signal, over.signal, AbortSignal.timeout(left)]);
    const { confirm: { id, link }, request } = first.open;
    // The client's "accept" only keeps the wait going. Approval comes from the authority or not at all.
    offer({ id, link, summary: request.summary }, waiting).then(
      (accepted) => accepted || over.abort(),
      () => over.abort(),
    );
    let attempt = first;
    try {
      for (let polls = 0; attempt.open?.confirm.id === id; polls++) {
        if (!await sleep(context.setup.authority.pollDelay(polls), true, { signal: waiting }).catch(() => false)) {
          return first.reply;
        }
        attempt = await inTurn(() => call.resume(id, request));
      }
      // An outage during the wait must not cost the human their link.
      return !attempt.reply.ok && attempt.reply.code === "authority_unavailable" ? first.reply : attempt.reply;
    } finally {
      over.abort();
    }
  }
}

class ConfirmedCall {
  readonly #argumentsKey: string;
  readonly #needs: Scope[];

  constructor(private readonly context: CallContext, private readonly action: DestructiveAction) {
    this.#argumentsKey = context.entry.digest!;
    this.#needs = [scope, ...action.alsoNeeds ?? []];
  }

  async attempt(): Promise<Attempt> {
    const { context } = this;
    const { store, authority, subject } = context.setup;
    const { attestation } = context.call;
    const verdict = await context.verify({
      digest: this.#argumentsKey,
      summary: context.entry.summary!,
      attestation,
      needs: this.#needs,
    });
    if (verdict.kind !== "granted") return { reply: context.explain(verdict, this.#needs) };
    const known = store.confirmations.byId(attestation ?? "");
    const plan = known && planOf(known);
    const isOwn = known?.connection === verdict.grant.id && known.argumentsKey === this.#argumentsKey;
    const samePolicy = plan?.approvals === subject.approvals && String(plan.approvers) === String(subject.approvers);
    // The commit compares the rows anyway, so a retry needs no second rehearsal unless the answer is in other hands.
    return isOwn && samePolicy && !authority.remote
      ? await this.resume(known.id, { ...known, plan, copy: known.copy! })
      : await this.#afresh(attestation);
  }

  /** Goes on with a request that was rehearsed earlier. */
  async resume(id: string, request: Request): Promise<Attempt> {
    const { store } = this.context.setup;
    const known = store.confirmations.byId(id)!;
    if (known.status !== "declined" && !(isOpen(known) && store.copies.byId(request.copy))) {
      return await this.#afresh(id);
    }
    const attempt = await this.#put(request, id);
    if (attempt.reply.ok || !STALE.includes(attempt.reply.code) || this.context.entry.intent) return attempt;
    this.context.entry.confirmation = this.context.entry.confirmed_by = undefined;
    return await this.#afresh(id);
  }

  async #afresh(attestation: string | undefined): Promise<Attempt> {
    const { confirmations, copies } = this.context.setup.store;
    const rehearsal = await rehearse(this.context, this.action, this.#argumentsKey);
    if (!rehearsal.ok) {
      const known = this.#presented(attestation);
      if (known && isOpen(known) && known.argumentsKey === this.#argumentsKey && STALE.includes(rehearsal.code)) {
        confirmations.settle(known, "withdrawn", { outcome: whyNothingRan(rehearsal.code) });
      }
      const why = known?.status === "spent" ? whyNotAccepted(known, undefined, "") : "";
      return { reply: { ...rehearsal, message: why + rehearsal.message } };
    }
    let request = rehearsal.value;
    const twin = confirmations.unsettled(request.connection).find((other) =>
      other.digest === request.digest && isOpen(other) && copies.byId(other.copy)
    );
    if (twin) {
      copies.discard(request.copy);
      request = { ...request, copy: twin.copy! };
    }
    const attempt = await this.#put(request, attestation);
    if (!twin && !attempt.open && !this.context.entry.confirmation) copies.discard(request.copy);
    return attempt;
  }

  async #put(request: Request, attestation: string | undefined): Promise<Attempt> {
    const { context } = this;
    const { store: { confirmations, copies }, notify } = context.setup;
    const { digest, summary } = request;
    context.describe(digest, summary, sqlOf(this.action.proposal));
    const objection = await objectionTo(context, request);
    if (objection) return { reply: objection };
    // The hosted service does not know of a withdrawal, and would honour the approval.
    const shown = this.#presented(attestation)?.status === "withdrawn" ? undefined : attestation;
    const verdict = await context.verify({ scope, digest, summary, attestation: shown });
    if (verdict.kind === "granted") {
      const { consumed } = verdict;
      return { reply: consumed && consumed.id === shown ? await this.#run(request, consumed) : UNCONFIRMED };
    }
    const stored = { ...request, plan: JSON.stringify(request.plan) };
    if (verdict.kind === "declined") hold(context, stored, verdict);
    if (verdict.kind !== "confirm") return { reply: context.explain(verdict, [scope]) };
    const { id, link, expiresAt } = verdict;
    const { connection, tool, argumentsKey, plan, preview, copy } = stored;
    const why = attestation ? whyNotAccepted(this.#presented(attestation), request, id) : "";
    if (
      confirmations.add({ id, connection, tool, digest, summary, argumentsKey, link, plan, preview, copy, expiresAt })
    ) {
      copies.holdUntil(copy, expiresAt);
      notify(`${context.entry.agent} asks: ${summary}`, link);
    }
    return { reply: explainConfirm(verdict, request, why), open: { confirm: verdict, request } };
  }

  async #run(request: Request, consumed: NonNullable<Granted["consumed"]>): Promise<Reply> {
    const { context, action } = this;
    const { entry, setup: { store } } = context;
    Object.assign(entry, { confirmation: consumed.id, confirmed_by: consumed.people });
    store.confirmations.settle(request, "spent");
    const conclude = (outcome: string): void =>
      store.tidy(() => store.confirmations.conclude(consumed.id, outcome, entry.undo_id ?? null));
    const reply = await apply(context, action, request).catch((error) => {
      conclude(whyNothingRan("internal_error"));
      throw error;
    });
    if (reply.ok || reply.code !== "outcome_unknown") conclude(reply.ok ? "executed" : whyNothingRan(reply.code));
    if (!reply.ok) return reply;
    const { effect } = request.plan;
    return {
      ok: true,
      value: { ...action.headline?.(effect), effect, confirmed_by: consumed.by, undo_id: entry.undo_id ?? null },
    };
  }

  /** Another agent's confirmation is as good as unknown. */
  #presented(attestation: string | undefined): Confirmation | undefined {
    const known = this.context.setup.store.confirmations.byId(attestation ?? "");
    return known?.connection === this.context.entry.connection ? known : undefined;
  }
}
