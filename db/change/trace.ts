/** After a crash: weighs what the database holds against the copy of a change that may or may not have committed. */
import type { KeptCopy, Trace } from "../database.ts";
import { type Cell, readHeader, readRows, ROW_KINDS, type RowChange, type RowKind } from "./parts.ts";

/** A transaction is all there or not at all, so the first part of each table's rows tells as much as all of them. */
export function* witnessesOf(parts: ReturnType<KeptCopy["parts"]>): Generator<{ table: number; rows: RowChange[] }> {
  const seen = new Set<string>();
  for (const part of parts) {
    const { table, kind } = readHeader(part);
    if (!ROW_KINDS.includes(kind as RowKind) || seen.has(`${table} ${kind}`)) continue;
    seen.add(`${table} ${kind}`);
    yield { table, rows: readRows(part) };
  }
}

export class Evidence {
  readonly #seen = new Set<Trace>();

  /** Any sign to the contrary leaves it unknown, since the application may have written in between. */
  get trace(): Trace {
    return this.#seen.size === 1 ? [...this.#seen][0]! : "unknown";
  }

  add(isAsAfter: boolean, isAsBefore: boolean): void {
    if (isAsAfter !== isAsBefore) this.#seen.add(isAsAfter ? "committed" : "absent");
  }

  /** `now` is the row with the key that this one had after the change or, if it was deleted, before. */
  addRow({ before, after }: RowChange, now: Cell[] | undefined): void {
    const holds = (row: Cell[] | undefined): boolean =>
      row && now ? row.every((cell, i) => cell === now[i] || before?.[i] === after?.[i]) : !row && !now;
    this.add(holds(after), holds(before));
  }
}
