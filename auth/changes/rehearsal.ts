/** Runs what a tool proposes and rolls it back, keeping its rows for the review. */
import type { Changed, JobContext, Recorded } from "../../db/database.ts";
import { type Actor, maxKeptBytes } from "../gate/actor.ts";
import type { Reply } from "../refusal.ts";
import type { Copy } from "../store/copies.ts";
import type { Preview, Proposal } from "../store/request.ts";
import { countColumns } from "./columns.ts";
import { rehearseBatches } from "./rehearse_batches.ts";
import { changeOf, isInBatches } from "./steps.ts";

/** Until a request takes them over. */
const UNCLAIMED_MS = 15 * 60_000;

export interface Rehearsal extends Pick<Changed, "effect" | "fingerprint" | "basis"> {
  copy: string;
  rows: Recorded;
  preview: Preview;
}

/** `undoes` is the copy that the proposal names, if it names one. */
export async function rehearse(
  actor: Actor,
  job: JobContext,
  proposal: Proposal,
  undoes: Copy | undefined,
  seed: string,
): Promise<Reply<Rehearsal>> {
  const { database, store, undo } = actor.setup;
  const [copy, inBatches] = [actor.writeCopy(), isInBatches(proposal, undoes)];
  let isKept = false;
  try {
    const answer = inBatches
      ? await rehearseBatches(actor, job, { proposal, undoes, seed }, copy)
      : await database.rehearse(changeOf(actor.setup, proposal, undoes, seed), job, copy.keep);
    if (!answer.ok) return answer;
    const { effect, fingerprint, basis, manifest, bytes, warnings, doubts } = answer.value;
    copy.finish(manifest, Date.now() + UNCLAIMED_MS);
    const rows = store.copies.recorded(copy.id)!;
    if (!inBatches) await countColumns(rows);
    copy.finish(rows.manifest, Date.now() + UNCLAIMED_MS);
    const tooLarge = bytes > maxKeptBytes(actor.setup, inBatches)
      ? "The rows are more than the setting undo.max_bytes allows."
      : undefined;
    const irreversible = undo.days === 0 ? "The setting undo.days is 0." : answer.value.irreversible ?? tooLarge;
    const preview = { proposal, seed, undoes: undoes?.summary, irreversible, warnings, doubts };
    isKept = true;
    return { ok: true, value: { effect, fingerprint, basis, copy: copy.id, rows, preview } };
  } finally {
    if (!isKept) store.tidy(() => store.copies.discard(copy.id));
  }
}
