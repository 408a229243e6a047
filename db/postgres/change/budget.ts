/** One bound on the memory that changes hold, for the whole process. */
import { type Manifest, sizeOf } from "../../change/manifest.ts";
import { tooLarge } from "../../change/statements.ts";
import { Rejection } from "../../rejection.ts";
import { collectEvery } from "../../runtime/heap.ts";

export const MAX_BYTES = 250_000_000;
/** Roughly what JavaScript spends on a row and on a cell besides their text, and on noting where a row is. */
export const [ROW_BYTES, CELL_BYTES, LOCATION_BYTES] = [120, 32, 100];
/** More rows than one transaction can change, whatever they hold. */
export const MAX_ROWS = 1_000_000;

let held = 0;

/** Whether a whole table of this size leaves room for the rest of a change. */
export function fitsInMemory({ rows, bytes }: { rows: number; bytes: number }, columns: number): boolean {
  return rows * (ROW_BYTES + columns * CELL_BYTES) + bytes < 0.8 * MAX_BYTES;
}

/** Call this with the size of the rows that have passed through, so that their garbage does not pile up. */
export const passed = collectEvery(40_000_000);

/** What all the rows of a copy take once they are read, given the length of its parts. */
export function bytesInMemory(tables: Manifest["tables"], length: number): number {
  const sizes = tables.map((table) =>
    (sizeOf(table) + table.updated) * (ROW_BYTES + CELL_BYTES * table.columns.length)
  );
  return sizes.reduce((sum, size) => sum + size, length);
}

/** One change's share. */
export class Budget implements Disposable {
  #spent = 0;
  #share = 0;
  #limit = MAX_BYTES;

  spend(bytes: number): void {
    if ((this.#spent += bytes) > this.#limit) {
      throw tooLarge(`The rows to compare come to over ${this.#limit / 1e6} MB`);
    }
    this.reserve(this.#spent);
  }

  /** An undo goes over the rows that it writes several times. What was small enough to keep must not be refused for that. */
  allowRereading(): void {
    this.#limit = 5 * MAX_BYTES;
  }

  /** Takes no more than the whole budget, so that a copy which was kept can be put back when nothing else runs. */
  reserve(bytes: number): void {
    const more = Math.max(0, Math.min(bytes, MAX_BYTES) - this.#share);
    this.#share += more;
    if ((held += more) <= MAX_BYTES) return;
    throw new Rejection("busy", "Other large changes are under way. Nothing was changed. Call again shortly.");
  }

  [Symbol.dispose](): void {
    held -= this.#share;
    this.#share = 0;
  }
}
