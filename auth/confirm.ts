/** The gate's path for a destructive call: rehearse, ask the human, and run only what they confirmed. */
import { createHmac } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Authority, Confirm, Declined, Granted } from "./authority.ts";
import type { DestructiveAction, Plan } from "./call.ts";
import { type Confirmation, isCurrent, previewOf } from "./store/confirmations.ts";
import { digestOf, randomId } from "./digest.ts";
import { explainConfirm, explainRespelt, explainVerdict, UNCONFIRMED, whyNotAccepted } from "./explain.ts";
import type { CallContext } from "./call_context.ts";
import { type Answer, type Refusal, refuse } from "./refusal.ts";
import { CONFIRMED_SCOPE as scope } from "./scopes.ts";
import type { Store } from "./store/store.ts";
import { KeyedMutex } from "./keyed_mutex.ts";

const MAX_TURN_WAIT_MS = 20_000;
const TOO_LATE = refuse("busy", "Your earlier destructive calls took too long, so this one never ran. Call again.");

/** What identifies a rehearsed call, to the authority and to the gate's memory of earlier ones. */
type Request = Pick<Confirmation, "connection" | "tool" | "digest" | "summary" | "argumentsKey" | "aimKey">;

interface Attempt {
  answer: Answer<object>;
  /** Set while the human has yet to decide. */
  open?: { confirm: Confirm; request: Request; plan: Plan };
}

export class Confirmer {
  readonly #mutex = new KeyedMutex();
  readonly #secret: string;

  constructor(
    private readonly authority: Authority,
    private readonly store: Store,
    private readonly waitSeconds: number,
  ) {
    this.#secret = store.state.setting("secret");
  }

  async pass(context: CallContext, action: DestructiveAction): Promise<Answer<object>> {
    const argumentsKey = context.entry.digest!;
    const rehearse = (): Promise<Attempt> => this.#attempt(context, action, argumentsKey);
    // One at a time for each agent: two spellings sent together must not both get a link.
    const attempt = await this.#mutex.take(
      context.token,
      async () => performance.now() - context.started > MAX_TURN_WAIT_MS ? { answer: TOO_LATE } : await rehearse(),
    );
    if (!attempt.open || attempt.open.confirm.needsPasskey) return attempt.answer;
    return await this.#wait(context, attempt, rehearse);
  }

  async #attempt(context: CallContext, action: DestructiveAction, argumentsKey: string): Promise<Attempt> {
    const { entry, call: { tool, attestation } } = context;
    const verdict = await context.verify({ digest: argumentsKey, summary: action.summary, attestation });
    if (verdict.kind !== "granted") return { answer: explainVerdict(verdict, scope) };
    const missing = [scope, action.alsoNeeds].filter((needed) => needed && !verdict.scopes.includes(needed));
    if (missing.length > 0) {
      return { answer: explainVerdict({ kind: "lacks_scope", scopes: verdict.scopes }, missing.join(" and ")) };
    }

    const rehearsal = await action.rehearse(context.permit);
    if (!rehearsal.ok) return { answer: rehearsal };
    const plan = rehearsal.value;
    const [rows, aimKey] = [this.#keyed(plan.rows), this.#keyed(plan.aim)];
    const digest = digestOf({ tool, arguments: action.args, database: entry.database, schema: plan.schema, rows });
    const request = { connection: verdict.grant.id, tool, digest, summary: plan.summary, argumentsKey, aimKey };
    context.describe(digest, plan.summary, action.sql);

    const objection = await this.#objection(context, request, plan);
    return objection ? { answer: objection } : await this.#ask(context, request, plan, attestation);
  }

  /** So that whoever sees a digest cannot test guesses about the rows against it. */
  #keyed(hash: string): string {
    return createHmac("sha256", this.#secret).update(hash).digest("hex");
  }

  /** What the human has already been asked about these arguments or these rows can stand in the way. */
  async #objection(context: CallContext, request: Request, plan: Plan): Promise<Refusal | undefined> {
    const { confirmations } = this.store;
    const related = confirmations.unsettled(request.connection)
      .filter(({ argumentsKey, aimKey }) => argumentsKey === request.argumentsKey || aimKey === request.aimKey);
    const held = related.find((earlier) => earlier.status === "declined" && isCurrent(earlier));
    if (held) return explainVerdict({ kind: "declined", until: held.expiresAt }, scope);

    const others = related.filter(({ status, digest }) => status !== "declined" && digest !== request.digest);
    for (const earlier of new Map(others.toReversed().map((other) => [other.digest, other])).values()) {
      const { tool, digest, summary } = earlier;
      const news = await this.authority.recall(
        { token: context.token, tool, scope, digest, summary },
        context.call.signal,
      );
      if (news?.kind === "declined") this.#hold(context, earlier, news);
      if (news) return explainVerdict(news, scope);
      const corrected = String(previewOf(earlier)?.set ?? plan.preview.set) !== String(plan.preview.set);
      const respelt = earlier.argumentsKey !== request.argumentsKey && !corrected;
      if (respelt && isCurrent(earlier)) return explainRespelt(earlier);
      // It has expired, describes rows as they no longer are, or sets values that the agent has thought better of.
      confirmations.settle(earlier, "withdrawn");
    }
  }

  async #ask(context: CallContext, request: Request, plan: Plan, attestation: string | undefined): Promise<Attempt> {
    const { confirmations } = this.store;
    const verdict = await context.verify({ scope, digest: request.digest, summary: request.summary, attestation });
    if (verdict.kind === "granted") {
      const { consumed } = verdict;
      if (!consumed || consumed.id !== attestation) return { answer: UNCONFIRMED };
      return { answer: await this.#run(context, request, plan, consumed) };
    }
    if (verdict.kind === "declined") this.#hold(context, request, verdict);
    if (verdict.kind !== "confirm") return { answer: explainVerdict(verdict, scope) };

    const why = attestation ? whyNotAccepted(confirmations.byId(attestation), request.digest, verdict.id) : "";
    const { id, link, expiresAt } = verdict;
    confirmations.add({ ...request, id, link, expiresAt, preview: JSON.stringify(plan.preview) });
    return { answer: explainConfirm(verdict, plan.summary, why), open: { confirm: verdict, request, plan } };
  }

  async #run(
    context: CallContext,
    request: Request,
    plan: Plan,
    consumed: NonNullable<Granted["consumed"]>,
  ): Promise<Answer<object>> {
    const { entry } = context;
    const { copyDays } = plan.preview;
    entry.confirmation = consumed.id;
    this.store.confirmations.settle(request, "spent");
    if (copyDays !== null) {
      const about = { database: entry.database!, agent: entry.agent!, summary: plan.summary };
      entry.undo_id = this.store.copies.start(about, copyDays);
    }
    const answer = await plan.run(context.permit);
    if (!answer.ok) return answer;
    return { ok: true, value: { ...answer.value, confirmed_by: consumed.by, undo_id: entry.undo_id ?? null } };
  }

  /** Makes a decline that only the authority knew of hold for every spelling. */
  #hold({ entry }: CallContext, request: Request, { until }: Declined): void {
    const { state, confirmations, audit } = this.store;
    const { connection, tool, digest, summary, argumentsKey, aimKey } = request;
    const { authority, user, agent, database } = entry;
    state.transaction(() => {
      const known = { connection, tool, digest, summary, argumentsKey, aimKey };
      confirmations.add({ ...known, id: randomId("hold_"), link: "", preview: null, expiresAt: until });
      confirmations.settle(request, "declined", until);
      audit.append({ event: "decline", authority, user, connection, agent, database, tool, scope, digest, summary });
    });
  }

  /** Where the client can show the link itself, the call stays open for a while in case the human decides at once. */
  async #wait(context: CallContext, first: Attempt, rehearse: () => Promise<Attempt>): Promise<Answer<object>> {
    const { offer, signal } = context.call;
    const left = Math.floor(context.started + this.waitSeconds * 1000 - performance.now());
    if (!offer || left <= 0) return first.answer;
    const over = new AbortController();
    const waiting = AbortSignal.any([signal, over.signal, AbortSignal.timeout(left)]);
    const { confirm, request, plan } = first.open!;
    // The client's "accept" only keeps the wait going. Approval comes from the authority or not at all.
    offer(confirm.link, plan.summary, waiting).then((accepted) => accepted || over.abort(), () => over.abort());

    let attempt = first;
    try {
      for (let polls = 0; attempt.open?.confirm.id === confirm.id; polls++) {
        const slept = await sleep(this.authority.pollDelay(polls), true, { signal: waiting }).catch(() => false);
        if (!slept) return first.answer;
        attempt = await this.#mutex.take(context.token, async () => {
          // Another call has used the link or replaced it, so this plan is out of date.
          if (/spent|withdrawn/.test(this.store.confirmations.byId(confirm.id)!.status)) return await rehearse();
          const answer = await this.#objection(context, request, plan);
          return answer ? { answer } : await this.#ask(context, request, plan, confirm.id);
        });
      }
      // An outage during the wait must not cost the human their link.
      return !attempt.answer.ok && attempt.answer.code === "authority_unavailable" ? first.answer : attempt.answer;
    } finally {
      over.abort();
    }
  }
}
