/** Commits a change one batch after another. No row is written that was not shown, and one that differs is left out. */
import { setTimeout as sleep } from "node:timers/promises";
import {
  type Change,
  type Changed,
  compare,
  type Difference,
  keyOf,
  readManifest,
  type Recorded,
  recordedOf,
  type RowChange,
  sizeOf,
} from "../../db/database.ts";
import { Revoked } from "../gate/actor.ts";
import { refuse, type Reply } from "../refusal.ts";
import type { Batch } from "../store/copies.ts";
import { type CopyWriter, removeBatch } from "../store/copy_writer.ts";
import { countColumns } from "./columns.ts";
import {
  asReply,
  checkStillWanted,
  type Commit,
  type Committed,
  explainDifference,
  findNews,
  Refused,
} from "./commit.ts";
import { effectOfBatches, patiently, withoutCounts } from "./rehearsal.ts";
import { pauseAfterBatch, seedOfBatch } from "./steps.ts";

/** Past this many tries for one batch, it is not a few of its rows that differ. */
const MAX_TRIES = 200;

class Differs extends Error {
  constructor(readonly differences: Difference[]) {
    super("The batch differs");
  }
}

/** The rows of the table that the statement names, which comes first. */
function ownRows({ manifest, rows }: Recorded, table: string | undefined): RowChange[] {
  const at = manifest.tables.findIndex(({ after, parentOf }) => after === table && !parentOf);
  return at === -1 ? [] : [...rows(at, "deleted"), ...rows(at, "updated")];
}

const load = (batch: Batch): Recorded => recordedOf(readManifest(batch.manifest), [...batch.parts()]);

class BatchRun {
  skipped = 0;
  readonly copy: CopyWriter;
  #number = 0;

  constructor(private readonly commit: Commit) {
    this.copy = commit.actor.writeCopy();
  }

  /** One transaction. Resolves to its rows, or rejects with `Differs`. */
  async #apply(change: Change, shownRows: Recorded | undefined, undoesBatch: number | null): Promise<Reply<Recorded>> {
    const { commit, copy } = this;
    const { actor, job, shown, undoes } = commit;
    const { database, store: { state, commits, copies }, undo } = actor.setup;
    const number = ++this.#number;
    let parts: string[], rows: Recorded;
    const intend = async (changed: Changed): Promise<void> => {
      rows = recordedOf(changed.manifest, parts);
      const differences = shownRows ? await compare(shownRows, rows, undoes ? "undo batch" : "batch") : [];
      const news = shown &&
        findNews({ ...changed, doubts: changed.doubts.filter(({ isGrave }) => isGrave) }, shown, withoutCounts);
      if (news) throw new Refused(explainDifference(news, shown));
      if (differences.length > 0) throw new Differs(differences);
      commit.check?.(changed);
      const store = (): void => {
        checkStillWanted(commit);
        copy.addBatch(number, changed, parts);
      };
      state.transaction(() => {
        if (actor.entry.intent) store();
        else {
          actor.intend(commit.effect, () => {
            store();
            return { copy: copy.id, undoes: undoes?.id, days: shown ? shown.plan.copyDays ?? 0 : undo.days };
          });
        }
        if (!commits.keepAlive(actor.entry.intent!)) {
          throw new Refused(refuse("cancelled", "Another process took this one for dead."));
        }
        commits.setBatch(actor.entry.intent!, number, undoesBatch);
      });
    };
    const answer = await patiently(async () => {
      parts = [];
      const answer = await database.apply(change, job, { keep: (part) => void parts.push(part), intend }).catch(
        asReply,
      );
      if (!answer.ok && answer.code !== "outcome_unknown") removeBatch(state, copy.id, number);
      return answer;
    });
    if (!answer.ok && answer.code === "outcome_unknown") return answer;
    state.quickTransaction(() => {
      if (answer.ok && undoesBatch !== null) copies.markBatchUndone(undoes!.id, undoesBatch);
      if (actor.entry.intent) commits.setBatch(actor.entry.intent, null, null);
    });
    return answer.ok ? { ok: true, value: rows! } : answer;
  }

  #leaveOut(shown: Recorded, wanted: RowChange[], written: RowChange[]): void {
    const layout = shown.manifest.tables[0]!;
    const keys = new Set(written.map((row) => keyOf(layout.key, row)));
    const left = wanted.filter((row) => !keys.has(keyOf(layout.key, row)));
    this.skipped += left.length;
    this.copy.addSkipped(layout, left);
  }

  /** Where a difference names no row of the statement's own table, halving the batch finds the one that caused it. */
  async statement(batch: Batch): Promise<Reply<unknown>> {
    const { proposal, seed } = this.commit;
    const shown = load(batch);
    const { key, after: table } = shown.manifest.tables[0]!;
    const [all, written] = [ownRows(shown, table), [] as RowChange[]];
    const waiting = [all];
    for (let tries = 0, rows; (rows = waiting.pop()); tries++) {
      const keys = rows.map(({ before }) => key.map((i) => before![i]!));
      const change = {
        statements: "statements" in proposal ? proposal.statements : [],
        keys,
        seed: seedOfBatch(seed, batch.number),
      };
      const answer = await this.#apply(change, shown, null).catch((error) =>
        error instanceof Differs ? error : Promise.reject(error)
      );
      if (!(answer instanceof Differs)) {
        if (!answer.ok) return answer;
        for (const row of ownRows(answer.value, table)) written.push(row);
        continue;
      }
      const [first] = answer.differences;
      if (tries === MAX_TRIES || first!.kind === "schema") return explainDifference(first!, this.commit.shown!);
      const named = new Set(
        answer.differences.flatMap((item) => "row" in item && item.layout.after === table ? keyOf(key, item.row) : []),
      );
      const rest = rows.filter((row) => !named.has(keyOf(key, row)));
      const half = Math.ceil(rest.length / 2);
      const next = rest.length < rows.length ? [rest] : rest.length > 1 ? [rest.slice(half), rest.slice(0, half)] : [];
      waiting.push(...next.filter(({ length }) => length > 0));
    }
    this.#leaveOut(shown, all, written);
    return { ok: true, value: null };
  }

  /** The engine leaves out a row that has later work in it. It writes nothing but what the copy holds. */
  async reversal(reverse: Batch, rehearsed: Batch | undefined): Promise<Reply<unknown>> {
    const { seed, shown } = this.commit;
    const original = load(reverse);
    const shownRows = rehearsed && load(rehearsed);
    const table = original.manifest.tables[0]?.after;
    const answer = shown && !rehearsed ? undefined : await this.#apply(
      { reverse, batch: "commit", seed: seedOfBatch(seed, reverse.number) },
      shownRows,
      reverse.number,
    )
      .catch((error) =>
        error instanceof Differs ? explainDifference(error.differences[0]!, shown!) : Promise.reject(error)
      );
    if (answer?.ok === false) return answer;
    if (!answer) this.commit.actor.setup.store.copies.markBatchUndone(this.commit.undoes!.id, reverse.number);
    const updated = (rows: Recorded): RowChange[] => ownRows(rows, table).filter(({ after }) => after);
    if (table) this.#leaveOut(original, updated(original), answer ? updated(answer.value) : []);
    return { ok: true, value: null };
  }
}

/** `mayGoOn` is asked before each batch, and throws a `Refused` to stop. */
export async function commitInBatches(commit: Commit, mayGoOn: () => Promise<void>): Promise<Reply<Committed>> {
  const { actor, job, shown, undoes } = commit;
  const { store } = actor.setup;
  const run = new BatchRun(commit);
  const rehearsed = shown ? store.copies.batchesOf(shown.copy) : [];
  const batches = undoes ? store.copies.batchesOf(undoes.id).toReversed() : rehearsed;
  const sizes = batches.map(({ manifest }) => readManifest(manifest).tables.slice(0, 1).map(sizeOf)[0] ?? 0);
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
  if (!answer.ok && answer.code === "outcome_unknown") return answer;
  const rows = store.copies.recorded(run.copy.id);
  if (!rows?.manifest.batches) {
    if (!actor.entry.intent) store.tidy(() => store.copies.discard(run.copy.id));
    return answer.ok
      ? refuse("rows_changed", "The rows changed after it was asked: every one of them differs.")
      : answer;
  }
  await countColumns(rows);
  store.copies.describe(run.copy.id, rows.manifest);
  const effect = actor.entry.effect = effectOfBatches(rows.manifest, commit.effect?.uncounted);
  const cause = answer.ok
    ? undefined
    : job.signal.aborted
    ? String(job.signal.reason)
    : `The next batch met ${answer.code}: ${answer.message}`;
  const stopped = cause && `It stopped after ${progress.done} of ${progress.total} rows, which stay changed. ${cause}`;
  return { ok: true, value: { effect, skipped: run.skipped, stopped } };
}
