/** One bound on the memory that changes hold, for the whole process. */
import { tooLarge } from "../../change/statements.ts";
import { Rejection } from "../../rejection.ts";
import { collectEvery } from "../../runtime/heap.ts";

const MAX_BYTES = 250_000_000;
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

/** One change's share. */
export class Budget implements Disposable {
  #own = 0;

  spend(bytes: number): void {
    this.#own += bytes;
    if ((held += bytes) <= MAX_BYTES) return;
    if (this.#own > MAX_BYTES) throw tooLarge("The rows to compare come to over 250 MB");
    throw new Rejection("busy", "Other large changes are under way. Nothing was changed. Call again shortly.");
  }

  [Symbol.dispose](): void {
    held -= this.#own;
    this.#own = 0;
  }
}
