/** Commits a change one batch after another, until it ends or is stopped. */
import { setTimeout as sleep } from "node:timers/promises";
import { readManifest } from "../../db/database.ts";
import { Revoked } from "../gate/actor.ts";
import { refuse, type Reply } from "../refusal.ts";
import { counted } from "../text.ts";
import { countOwn } from "./batch_rows.ts";
import { BatchRun } from "./batch_run.ts";
import { asReply, type Commit, type Committed } from "./commit.ts";
import { effectOfBatches, pauseAfterBatch } from "./steps.ts";

/** `mayGoOn` is asked before each batch, and throws a `Refused` to stop. */
export async function commitInBatches(commit: Commit, mayGoOn: () => Promise<void>): Promise<Reply<Committed>> {
  const { actor, job, shown, undoes } = commit;
  const { store } = actor.setup;
  const run = new BatchRun(commit);
  const rehearsed = shown ? store.copies.batchesOf(shown.copy) : [];
  const batches = undoes ? store.copies.batchesOf(undoes.id).toReversed() : rehearsed;
  const sizes = batches.map(({ manifest }) => countOwn(readManifest(manifest)));
  const progress = actor.progress = { done: 0, total: sizes.reduce((sum, size) => sum + size, 0) };
  let answer: Reply<unknown> = { ok: true, value: null };
  for (const [i, batch] of batches.entries()) {
    const started = performance.now();
    answer = await mayGoOn()
      .then(() =>
        undoes ? run.reversal(batch, rehearsed.find(({ number }) => number === -batch.number)) : run.statement(batch)
      )
      .catch((error) =>
        error instanceof Revoked ? refuse("not_authorized", "The agent's access was revoked.") : asReply(error)
      );
    if (!answer.ok) break;
    progress.done += sizes[i]!;
    await sleep(pauseAfterBatch(actor.setup, performance.now() - started));
  }
  if (shown) store.tidy(() => store.copies.discard(shown.copy));
  const rows = store.copies.recorded(run.copy.id);
  const reached = `${progress.done.toLocaleString("en")} of ${counted(progress.total, "row")}, which stay changed`;
  if (!answer.ok && answer.code === "outcome_unknown") {
    if (rows) actor.entry.effect = effectOfBatches(rows.manifest, commit.effect?.uncounted);
    const doubt = "The database stopped answering while the next batch committed, so that one may be there too.";
    const next = "Do not repeat it. list_changes will show what was changed, and how to undo it.";
    return refuse("outcome_unknown", `It stopped after ${reached}. ${doubt} ${next}`);
  }
  if (!rows?.manifest.batches) {
    if (!actor.entry.intent) store.tidy(() => store.copies.discard(run.copy.id));
    return answer.ok
      ? refuse("rows_changed", "The rows changed after it was asked: every one of them differs.")
      : answer;
  }
  for (const number of run.passedOver) store.copies.markBatchUndone(undoes!.id, number);
  const effect = actor.entry.effect = effectOfBatches(rows.manifest, commit.effect?.uncounted);
  const cause = answer.ok
    ? undefined
    : job.signal.aborted
    ? String(job.signal.reason)
    : `The next batch met ${answer.code}: ${answer.message.replace(/othing was changed/, "othing more was changed")}`;
  const stopped = cause && `It stopped after ${reached}. ${cause}`;
  return { ok: true, value: { effect, skipped: run.skipped, stopped } };
}
