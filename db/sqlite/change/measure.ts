import { Buffer } from "node:buffer";
import type { Hash } from "node:crypto";
import type { ChangeLog } from "./change_log.ts";
import type { Part } from "./kept_format.ts";
import type { Sample, TableEffect } from "../process/protocol.ts";

const PART_LENGTH = 100_000;
const SAMPLE_ROWS = 5;
const SAMPLE_COLUMNS = 12;

interface Measurement {
  effect: TableEffect;
  copyBytes: number;
  sample(isShown: (column: string) => boolean): Sample;
}

/** Gathers short texts and hands them on in pieces worth a system call. */
function batch(separator: string, emit: (text: string) => void): { add(text: string): void; end(): void } {
  let pending = "";
  const end = (): void => {
    if (pending) emit(pending);
    pending = "";
  };
  return {
    end,
    add(text) {
      pending += pending ? separator + text : text;
      if (pending.length > PART_LENGTH) end();
    },
  };
}

/**
 * Reads one table's journal once: to count, to fingerprint, and to copy.
 *
 * The fingerprint takes only what will repeat when the same change is made later: removed rows in full, old values
 * where the caller itself overwrites them, and otherwise keys. What a trigger writes may hold the time or a new id.
 */
export function measure(
  journal: ChangeLog,
  overwrites: boolean,
  fingerprints: { rows: Hash; keys?: Hash },
  keep?: (part: Part) => void,
): Measurement {
  const { table, columns } = journal.shape;
  const effect = { table, deleted: 0, updated: 0, inserted: 0 };
  const sampled: { key: string; after: boolean }[] = [];
  let copyBytes = 0;
  const copy = (kind: Part["kind"]): ReturnType<typeof batch> =>
    batch(",", (rows) => {
      copyBytes += Buffer.byteLength(rows);
      keep?.({ table, kind, rows });
    });
  const [removed, overwritten, written] = [copy("removed"), copy("overwritten"), copy("written")];
  const hashed = batch("", (text) => fingerprints.rows.update(text));
  const keys = batch("", (text) => fingerprints.keys?.update(text));

  journal.eachDifference(([key, before, after, moved]) => {
    if (after !== null) written.add(`(${after})`);
    if (before === null) return void effect.inserted++;
    (after === null ? removed : overwritten).add(`(${before})`);
    hashed.add(after === null ? `-${before}\n` : `~${overwrites ? before : key}\n`);
    keys.add(`${key}\n`);
    // A row whose key changed shows as one gone and one new, but a person calls that an update.
    const survives = after !== null || moved === 1n;
    effect[survives ? "updated" : "deleted"]++;
    if (survives && after === null) effect.inserted--;
    if (sampled.length < SAMPLE_ROWS) sampled.push({ key, after: survives });
  });
  for (const pending of [removed, overwritten, written, hashed, keys]) pending.end();

  const sample = (isShown: (column: string) => boolean): Sample => {
    const rows = sampled.map(({ key, after }) => ({
      before: journal.glance(key, "before"),
      after: after ? journal.glance(key, "after") : undefined,
    }));
    const differs = (i: number): boolean => rows.some(({ before, after }) => after && before[i] !== after[i]);
    const shown = [...columns.keys()].filter((i) => isShown(columns[i]!) && (i < SAMPLE_COLUMNS || differs(i)));
    const pick = (cells: string[]): string[] => shown.map((i) => cells[i] ?? "");
    return {
      table,
      columns: pick(columns),
      rows: rows.map(({ before, after }) => ({ before: pick(before), after: after && pick(after) })),
    };
  };
  return { effect, copyBytes, sample };
}
