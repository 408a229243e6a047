/** Rehearses a change one batch after another, each rolled back, and adds up what they do. */
import { setTimeout as sleep } from "node:timers/promises";
import {
  type Change,
  type Changed,
  type JobContext,
  readManifest,
  type Recorded,
  type Reversal,
} from "../../db/database.ts";
import { sha256 } from "../digest.ts";
import { type Actor, maxKeptBytes } from "../gate/actor.ts";
import { refuse, type Reply } from "../refusal.ts";
import type { Copy } from "../store/copies.ts";
import type { CopyWriter } from "../store/copy_writer.ts";
import type { Proposal } from "../store/request.ts";
import { counted } from "../text.ts";
import {
  type BatchRows,
  collectInto,
  countOwn,
  load,
  MAX_LENGTH,
  ownTable,
  parsed,
  rowsIn,
  SPLIT_LENGTH,
  TOO_LARGE,
} from "./batch_rows.ts";
import { countColumns } from "./columns.ts";
import { asReply } from "./commit.ts";
import { EarlierBatches, LaterBatches, mayRestOnOthers, mirrorOf } from "./shared_rows.ts";
import { batchesOf, effectOfBatches, patiently, pauseAfterBatch, withoutCounts } from "./steps.ts";

/** Every batch is put aside for the human to review, so there have to be bounds. */
const [MAX_BATCHES, MAX_BYTES] = [20_000, 4_000_000_000];

type Found = BatchRows & Partial<Changed>;

function changesKeys(batch: Recorded): boolean {
  const table = ownTable(batch.manifest);
  return !!table?.updated &&
    rowsIn(batch, table).some(({ before, after }) => after && table.key.some((i) => before![i] !== after[i]));
}

const canSplit = (change: Change): boolean => "keys" in change && (change.keys?.length ?? 0) > 1;

async function rehearseOne({ setup }: Actor, job: JobContext, change: Change): Promise<Reply<Found>> {
  let parts: string[] = [];
  const maxLength = canSplit(change) ? SPLIT_LENGTH : MAX_LENGTH;
  const answer = await patiently(
    job,
    () => setup.database.rehearse(change, job, collectInto(parts = [], maxLength)).catch(asReply),
  );
  return answer.ok ? { ok: true, value: { ...answer.value, parts } } : answer;
}

async function rehearseUndo(
  actor: Actor,
  job: JobContext,
  change: Change & Reversal,
  undoes: Copy,
  later: LaterBatches,
): Promise<Reply<Found>> {
  const original = load(change.reverse);
  const { manifest, parts } = later.applyTo(original);
  const reverse = { manifest: JSON.stringify(manifest), parts: () => parts };
  const answer = await rehearseOne(actor, job, { ...change, reverse });
  if (answer.ok || answer.code !== "undo_conflict" || actor.progress!.done === 0) return answer;
  // The rehearsals of the batches before it have been rolled back, and with them the rows that it may need.
  return mayRestOnOthers(original.manifest, readManifest(undoes.manifest))
    ? { ok: true, value: mirrorOf(original) }
    : answer;
}

function addTo(whole: Changed, { fingerprint = "", effect, irreversible, warnings = [], doubts = [] }: Found): void {
  whole.fingerprint = sha256(whole.fingerprint + fingerprint);
  whole.irreversible ??= irreversible;
  whole.effect.uncounted ??= effect?.uncounted;
  const known = new Set([...whole.warnings.map(withoutCounts), ...whole.doubts.map(({ id }) => id)]);
  const news = warnings.filter((text) => !known.has(withoutCounts(text)));
  whole.warnings.push(...news.map((text) => /\d/.test(text) ? `In each batch: ${text}` : text));
  whole.doubts.push(...doubts.filter(({ id }) => !known.has(id)));
}

export async function rehearseBatches(
  actor: Actor,
  job: JobContext,
  { proposal, undoes, seed }: { proposal: Proposal; undoes?: Copy; seed: string },
  copy: CopyWriter,
): Promise<Reply<Changed>> {
  const { setup } = actor;
  const [progress, earlier, later] = [actor.progress = { done: 0 }, new EarlierBatches(), new LaterBatches()];
  let whole: Changed | undefined, batches = 0, leftOut = 0;
  for await (const step of batchesOf(setup, job, proposal, seed)) {
    if (!step.ok) return step;
    const [started, { number, change, split }] = [performance.now(), step.value];
    const answer =
      await ("reverse" in change ? rehearseUndo(actor, job, change, undoes!, later) : rehearseOne(actor, job, change));
    if (answer === TOO_LARGE && canSplit(change)) {
      split!();
      continue;
    }
    if (!answer.ok) return answer;
    const keys = "keys" in change ? change.keys : undefined;
    const batch = keys ? earlier.applyTo(answer.value) : answer.value;
    const rows = parsed(batch);
    await countColumns(rows);
    if (keys && changesKeys(rows)) {
      const message = "A change in batches cannot change the key by which it finds its rows. Leave batch_rows out.";
      return refuse("invalid_arguments", message);
    }
    const { manifest, parts } = batch;
    const size = countOwn(manifest);
    if ("reverse" in change) {
      leftOut += Math.max(0, (ownTable(readManifest(change.reverse.manifest))?.updated ?? 0) - size);
    }
    if (size > 0) {
      // A row that stays as it was may still draw a random number, or fire a trigger.
      const needsKeys = keys && size < keys.length && (manifest.run!.usesSeed || manifest.tables.length > 1);
      copy.addBatch(number, { ...manifest, keys: needsKeys ? keys : undefined }, parts);
      whole ??= { ...answer.value as Changed, bytes: 0, warnings: [], doubts: [] };
      addTo(whole, answer.value);
      whole.bytes += answer.value.bytes ?? 0;
      progress.done += size;
      if (keys && ++batches > MAX_BATCHES) {
        return refuse("invalid_arguments", "It takes over 20,000 batches. Raise batch_rows, or change fewer rows.");
      }
      if (keys && whole.bytes > Math.max(MAX_BYTES, maxKeptBytes(setup, true))) {
        return refuse("not_permitted", "Its rows come to more than can be kept for review. Split it by its WHERE.");
      }
    }
    await sleep(pauseAfterBatch(setup, performance.now() - started));
  }
  if (whole) {
    whole.warnings.push(...earlier.warnings);
    if (leftOut > 0) {
      const rows = counted(leftOut, "row has been edited since, and stays", "rows have been edited since, and stay");
      whole.warnings.unshift(`This undoes only a part of the change: ${rows} changed.`);
    }
    const { manifest } = setup.store.copies.recorded(copy.id)!;
    return { ok: true, value: { ...whole, manifest, effect: effectOfBatches(manifest, whole.effect.uncounted) } };
  }
  return undoes
    ? refuse("undo_conflict", "Every row of that change has been changed since, so nothing is left to undo.")
    : refuse(
      "nothing_matched",
      "No row matches, or each already holds those values, so nothing was changed and nobody was asked.",
    );
}
