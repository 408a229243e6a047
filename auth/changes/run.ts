/** From the authority's yes to the end of a request. */
import type { Granted } from "../authority.ts";
import { Revoked } from "../gate/actor.ts";
import type { CallContext } from "../gate/call_context.ts";
import { refuse, type Reply } from "../refusal.ts";
import { SCOPE_NAMES } from "../scopes.ts";
import type { Draft, Result } from "../store/request.ts";
import { brief } from "../text.ts";
import { CLOSED, commitAtOnce, type Committed, Refused, type Shown } from "./commit.ts";
import { commitInBatches } from "./commit_batches.ts";
import { undoneBy } from "./draft.ts";
import { whyNothingRan } from "./explain.ts";
import type { Watch } from "./watch.ts";

async function commit(context: CallContext, draft: Draft, watch: Watch): Promise<Reply<Committed>> {
  const { proposal, seed } = draft.preview!;
  const undoes = await undoneBy(context, proposal);
  if (!undoes.ok) return undoes;
  const job = context.job(...SCOPE_NAMES);
  const work = {
    actor: context,
    job,
    proposal,
    undoes: undoes.value,
    shown: draft as Shown,
    effect: draft.plan!.effect,
    seed,
  };
  if (!draft.plan!.batches) return await commitAtOnce(work);
  return await commitInBatches(work, async () => {
    await watch.check();
    if (job.signal.aborted) throw new Refused(refuse("cancelled", `${job.signal.reason} Nothing was changed.`));
  });
}

export async function runRequest(
  context: CallContext,
  draft: Draft,
  consumed: NonNullable<Granted["consumed"]>,
  watch: Watch,
): Promise<Reply<Result>> {
  const { entry, setup: { store } } = context;
  const { confirmations, copies } = store;
  const { id } = consumed;
  Object.assign(entry, { confirmation: id, confirmed_by: consumed.people });
  // The hosted service can consume a confirmation that this state file has not seen.
  confirmations.add(draft, id, "", Date.now());
  confirmations.start(id, draft);
  copies.holdUntil(draft.copy!, Date.now() + 86_400_000);
  const conclude = (
    ...ending: [status: "done" | "stopped" | "failed", outcome: string | null, result?: Result]
  ): void =>
    store.tidy(() => {
      watch.beat();
      confirmations.conclude(id, ...ending);
      if (copies.byId(draft.copy)?.status === "proposed" && !entry.intent) copies.discard(draft.copy!);
    });
  const reply = await commit(context, draft, watch).catch((error) => {
    // Batches have committed, or may have. The commit stays open, to be settled like one that a crash left.
    if (entry.intent) {
      return refuse(
        "outcome_unknown",
        "The server failed part of the way through. list_changes will show what was changed.",
      );
    }
    // Another process took this one for dead, and has discarded the rehearsal.
    if (confirmations.byId(id)?.state === "failed") return CLOSED;
    conclude("failed", whyNothingRan(refuse(error instanceof Revoked ? "not_authorized" : "internal_error", "")));
    throw error;
  });
  if (!reply.ok) {
    const { aborted, reason } = context.signal;
    if (reply.code !== "outcome_unknown") {
      conclude(
        aborted ? "stopped" : "failed",
        aborted ? `${reason} Nothing was changed.` : whyNothingRan(reply, draft.plan),
      );
    } else if (draft.plan!.effect.unrehearsed) {
      conclude("stopped", `It did not run to its end. ${brief(reply.message, 600)}`);
    }
    return reply;
  }
  const result = { ...reply.value, confirmed_by: consumed.by, undo_id: entry.undo_id ?? null };
  conclude(result.stopped ? "stopped" : "done", result.stopped ?? null, result);
  return { ok: true, value: result };
}
