/** Commits single batches. No row is written that was not shown, and one that differs is left out. */
import {
  type Cell,
  type Change,
  type Changed,
  compare,
  type Difference,
  keyOf,
  type Manifest,
  type Recorded,
  type RowChange,
  warnOfOverruled,
} from "../../db/database.ts";
import { type Refusal, refuse, type Reply } from "../refusal.ts";
import type { Batch } from "../store/copies.ts";
import { type CopyWriter, removeBatch } from "../store/copy_writer.ts";
import { collectInto, countOwn, load, MAX_LENGTH, ownTable, parsed, rowsIn } from "./batch_rows.ts";
import { countColumns } from "./columns.ts";
import { asReply, checkStillWanted, type Commit, explainDifference, findNews, Refused } from "./commit.ts";
import { CommittedBatches, setByTriggers } from "./shared_rows.ts";
import { patiently, seedOfBatch, withoutCounts } from "./steps.ts";

/** After this many tries in a row that wrote nothing, it is not a few rows that differ. */
const MAX_TRIES = 200;
const UNFORESEEN = refuse(
  "rows_changed",
  "It could not be rehearsed before the rows that it rests on were back, and it does other than what was shown. " +
    "Ask for the undo again, to see the rest as it is now.",
);
const DONE = { ok: true, value: null } as const;

/** What one transaction wrote. If that is nothing, it was rolled back. */
interface Tried {
  written?: Recorded;
  differences: Difference[];
}

export class BatchRun {
  skipped = 0;
  readonly copy: CopyWriter;
  /** The batches in which an undo found nothing left to put back. */
  readonly passedOver: number[] = [];
  readonly #committed = new CommittedBatches();
  #number = 0;

  constructor(private readonly commit: Commit) {
    this.copy = commit.actor.writeCopy();
  }

  /** Where a difference names no row of the statement's own table, halving the batch finds the one that caused it. */
  async statement(batch: Batch): Promise<Reply<null>> {
    const { proposal, seed } = this.commit;
    const shown = parsed(load(batch));
    this.#committed.applyTo(shown);
    const table = ownTable(shown.manifest)!;
    const [all, written] = [rowsIn(shown, table), [] as RowChange[][]];
    const statements = "statements" in proposal ? proposal.statements : [];
    const waiting: Cell[][][] = [shown.manifest.keys ?? all.map(({ before }) => table.key.map((i) => before![i]!))];
    for (let tries = 1, keys; (keys = waiting.pop()); tries++) {
      const answer = await this.#apply({ statements, keys, seed: seedOfBatch(seed, batch.number) }, shown, null);
      if (!answer.ok) return answer;
      const { written: rows, differences } = answer.value;
      if (rows) {
        tries = 0;
        written.push(rowsIn(rows, table));
        this.#committed.note(shown, rows);
      }
      const [first] = differences;
      if (!first) continue;
      if (tries >= MAX_TRIES || first.kind === "schema") return explainDifference(first, this.commit.shown!);
      const named = new Set(
        differences.flatMap((item) =>
          "row" in item && item.layout.after === table.after ? keyOf(table.key, item.row) : []
        ),
      );
      const rest: Cell[][] = keys.filter((key) => !named.has(key.join()));
      const half = Math.ceil(rest.length / 2);
      const next = rest.length < keys.length ? [rest] : rest.length > 1 ? [rest.slice(half), rest.slice(0, half)] : [];
      waiting.push(...next.filter(({ length }) => length > 0));
    }
    this.#leaveOut(table, all, written.flat());
    return DONE;
  }

  /** The engine leaves out a row that has later work in it. It writes nothing but what the copy holds. */
  async reversal(reverse: Batch, rehearsed: Batch | undefined): Promise<Reply<null>> {
    const { seed, shown } = this.commit;
    const change = { reverse, isBatch: true, seed: seedOfBatch(seed, reverse.number) };
    const shownRows = rehearsed && parsed(load(rehearsed));
    const answer: Reply<Tried> = shown && !rehearsed
      ? { ok: true, value: { differences: [] } }
      : await this.#apply(change, shownRows, reverse.number);
    if (!answer.ok) return answer;
    const { written, differences: [first] } = answer.value;
    if (first) return this.#explain(first, shownRows);
    if (!written) this.passedOver.push(reverse.number);
    const original = load(reverse);
    const table = ownTable(original.manifest);
    if (table?.updated && (!written || countOwn(written.manifest) < table.updated)) {
      const updated = rowsIn(parsed(original), table).filter(({ after }) => after);
      this.#leaveOut(table, updated, written ? rowsIn(written, table) : []);
    }
    return DONE;
  }

  #explain(difference: Difference | string, shownRows: Recorded | undefined): Refusal {
    return shownRows?.manifest.isMirror ? UNFORESEEN : explainDifference(difference, this.commit.shown!);
  }

  #leaveOut(table: Manifest["tables"][number], wanted: RowChange[], written: RowChange[]): void {
    if (written.length === wanted.length) return;
    const keys = new Set(written.map((row) => keyOf(table.key, row)));
    const left = wanted.filter((row) => !keys.has(keyOf(table.key, row)));
    this.skipped += left.length;
    this.copy.addSkipped(table, left);
  }

  /** One transaction. */
  async #apply(change: Change, shownRows: Recorded | undefined, undoesBatch: number | null): Promise<Reply<Tried>> {
    const { actor, job, shown, undoes, check } = this.commit;
    const { database, store: { state, commits, copies } } = actor.setup;
    const number = ++this.#number;
    const foretold = shownRows?.manifest.isMirror
      ? setByTriggers(shownRows.manifest).map((cell) => warnOfOverruled(...cell))
      : [];
    let parts: string[], tried: Tried | undefined;
    const intend = async (changed: Changed): Promise<void> => {
      const { manifest, doubts, effect } = changed;
      const written = parsed({ manifest, parts });
      const differences = shownRows ? await compare(shownRows, written, undoes ? "undo batch" : "batch") : [];
      if (differences.length > 0 || effect.tables.length === 0) {
        tried = { differences };
        throw new Refused(refuse("rows_changed", "The batch was rolled back."));
      }
      const warnings = changed.warnings.filter((text) => !foretold.includes(text));
      const news = shown &&
        findNews({ ...changed, warnings, doubts: doubts.filter(({ isGrave }) => isGrave) }, shown, withoutCounts);
      if (news) throw new Refused(this.#explain(news, shownRows));
      check?.(changed);
      await countColumns(written);
      state.transaction(() => this.#record(number, undoesBatch, manifest, parts));
      tried = { written, differences };
    };
    const apply = (): Promise<Reply<null>> => {
      [parts, tried] = [[], undefined];
      return database.apply(change, job, { keep: collectInto(parts, MAX_LENGTH), intend }).catch(asReply);
    };
    const answer = await patiently(job, async () => {
      const answer = await apply();
      if (!tried?.written || (!answer.ok && answer.code === "outcome_unknown")) return answer;
      state.quickTransaction(() => {
        if (!answer.ok) removeBatch(state, this.copy.id, number);
        else if (undoesBatch !== null) copies.markBatchUndone(undoes!.id, undoesBatch);
        commits.setBatch(actor.entry.intent!, null, null);
      });
      return answer;
    });
    return answer.ok || (tried && !tried.written) ? { ok: true, value: tried! } : answer;
  }

  /** The first batch brings the intent of the whole. Each is on disk, as the one in doubt, before it commits. */
  #record(number: number, undoesBatch: number | null, manifest: Manifest, parts: string[]): void {
    const { commit, copy } = this;
    const { actor, shown, undoes } = commit;
    const { store: { commits }, undo } = actor.setup;
    checkStillWanted(commit);
    copy.addBatch(number, manifest, parts);
    const days = shown ? shown.plan.copyDays ?? 0 : undo.days;
    if (!actor.entry.intent) actor.intend(commit.effect, () => ({ copy: copy.id, undoes: undoes?.id, days }));
    if (!commits.keepAlive(actor.entry.intent!)) {
      throw new Refused(refuse("cancelled", "Another process took this one for dead."));
    }
    commits.setBatch(actor.entry.intent!, number, undoesBatch);
  }
}
