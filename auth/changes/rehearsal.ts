/** Runs what a tool proposes and rolls it back, keeping its rows for the review. */
import { setTimeout as sleep } from "node:timers/promises";
import {
  type Changed,
  type Effect,
  type JobContext,
  nameOf,
  type Recorded,
  recordedOf,
  sizeOf,
} from "../../db/database.ts";
import { sha256 } from "../digest.ts";
import { type Actor, maxKeptBytes } from "../gate/actor.ts";
import { refuse, type Reply } from "../refusal.ts";
import type { Copy } from "../store/copies.ts";
import type { CopyWriter } from "../store/copy_writer.ts";
import type { Preview, Proposal } from "../store/request.ts";
import { countColumns } from "./columns.ts";
import { batchesOf, changeOf, isInBatches, pauseAfterBatch } from "./steps.ts";

/** Until a request takes them over. */
const UNCLAIMED_MS = 15 * 60_000;
const BUSY_ATTEMPTS = 10;

export interface Rehearsal extends Pick<Changed, "effect" | "fingerprint" | "basis"> {
  copy: string;
  rows: Recorded;
  preview: Preview;
}

/** One batch must not fail because the application was in its way for a moment. */
export async function patiently<T>(work: () => Promise<Reply<T>>): Promise<Reply<T>> {
  for (let attempt = 1;; attempt++) {
    const reply = await work();
    if (reply.ok || reply.code !== "busy" || attempt === BUSY_ATTEMPTS) return reply;
    await sleep(attempt * 100);
  }
}

export function effectOfBatches({ tables }: Recorded["manifest"], uncounted?: string[]): Effect {
  const counts = tables.filter(sizeOf).map(({ deleted, updated, inserted, ...layout }) => ({
    table: nameOf(layout),
    deleted,
    updated,
    inserted,
  }));
  return { tables: counts, uncounted };
}

/** The same for batches that differ only in their counts. */
export const withoutCounts = (warning: string): string => warning.replace(/^In each batch: |\d+/g, "");

function changesKeys(batch: Recorded): boolean {
  const { key, updated } = batch.manifest.tables[0] ?? {};
  return !!updated &&
    Iterator.from(batch.rows(0, "updated")).some(({ before, after }) => key!.some((i) => before![i] !== after![i]));
}

async function rehearseBatches(
  actor: Actor,
  job: JobContext,
  proposal: Proposal,
  seed: string,
  copy: CopyWriter,
): Promise<Reply<Changed>> {
  const { setup } = actor;
  let whole: Changed | undefined;
  actor.progress = { done: 0 };
  for await (const step of batchesOf(setup, job, proposal, seed)) {
    if (!step.ok) return step;
    const [started, parts] = [performance.now(), [] as string[]];
    const answer = await patiently(() =>
      setup.database.rehearse(step.value.change, job, (part) => void parts.push(part))
    );
    if (!answer.ok) return answer;
    const { manifest, fingerprint, bytes, effect, irreversible, warnings, doubts } = answer.value;
    if ("statements" in proposal && changesKeys(recordedOf(manifest, parts))) {
      return refuse(
        "invalid_arguments",
        "A change in batches cannot change the key by which it finds its rows. Leave batch_rows out.",
      );
    }
    if (effect.tables.length > 0) copy.addBatch(step.value.number, answer.value, parts);
    whole ??= { ...answer.value, bytes: 0, warnings: [], doubts: [] };
    whole.fingerprint = sha256(whole.fingerprint + fingerprint);
    whole.bytes += bytes;
    whole.irreversible ??= irreversible;
    whole.effect.uncounted ??= effect.uncounted;
    const known = new Set([...whole.warnings.map(withoutCounts), ...whole.doubts.map(({ id }) => id)]);
    whole.warnings.push(
      ...warnings.filter((text) => !known.has(withoutCounts(text))).map((text) =>
        /\d/.test(text) ? `In each batch: ${text}` : text
      ),
    );
    whole.doubts.push(...doubts.filter(({ id }) => !known.has(id)));
    actor.progress.done += manifest.tables[0] ? sizeOf(manifest.tables[0]) : 0;
    await sleep(pauseAfterBatch(setup, performance.now() - started));
  }
  const manifest = setup.store.copies.recorded(copy.id)?.manifest;
  if (manifest) {
    return { ok: true, value: { ...whole!, manifest, effect: effectOfBatches(manifest, whole!.effect.uncounted) } };
  }
  if ("undoId" in proposal) {
    return refuse("undo_conflict", "Every row of that change has been changed since, so nothing is left to undo.");
  }
  return refuse(
    "nothing_matched",
    "No row matches, or each already holds those values, so nothing was changed and nobody was asked.",
  );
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
      ? await rehearseBatches(actor, job, proposal, seed, copy)
      : await database.rehearse(changeOf(actor.setup, proposal, undoes, seed), job, copy.keep);
    if (!answer.ok) return answer;
    const { effect, fingerprint, basis, manifest, bytes, warnings, doubts } = answer.value;
    copy.finish(manifest, Date.now() + UNCLAIMED_MS);
    const rows = store.copies.recorded(copy.id)!;
    await countColumns(rows);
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
