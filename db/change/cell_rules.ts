/**
 * The only ways in which a cell of the commit may differ from the same cell of the rehearsal. docs/changes.md lists
 * them in the same order.
 */
import { type ColumnLayout, isSetByTrigger, type Layout, nameOf, type Run } from "./manifest.ts";
import type { Cell, RowChange } from "./parts.ts";
import { isFieldOfClock, isTimeOfRun, movedWithClock, readTime, TIME, timeIn } from "./times.ts";
import { splitAtRandom } from "./variation.ts";

const UUID = String.raw`[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}`;
/** Splitting at this leaves the pieces that may differ at the odd positions. */
const PIECE = new RegExp(String.raw`(${UUID}|${TIME}|\d+(?:\.\d+)?)`);
const IS_UUID = new RegExp(`^${UUID}$`);
/** Such as a hash, a salted password or random bytes. */
const RANDOM_WORD = /^[\w+/=$.\\-]{6,}$/;
/** Beside `random()`, a shorter word could be a stored value that was only chosen at random. */
const SEEDED_WORD_LENGTH = 16;
const DECIMAL = /^-?\d+(\.\d+)?$/;

/**
 * A batch may leave rows out, and so move a tally less far. The undo of one was rehearsed with the later batches still
 * in place, so it finds other values in the tables that they share, and may leave a stamp as it is. The undo's own
 * checks guard those.
 */
export type Extent = "whole" | "batch" | "undo batch";

export interface Mismatch {
  column: number;
  /** Whether it is the value that the change finds, or the one that it writes. */
  side: "before" | "after";
}

export type CellDifference = { kind: "cell"; layout: Layout; row: RowChange } & Mismatch;

const areEqual = (a: Cell[] = [], b: Cell[] = []): boolean =>
  a.length === b.length && a.every((cell, i) => cell === b[i]);

/** Takes the old and new value of one run, and then of the other. */
function movesAlike(cells: [Cell, Cell, Cell, Cell], orLess: boolean): boolean {
  if (!cells.every((cell) => DECIMAL.test(cell))) return false;
  const scale = Math.max(...cells.map((cell) => cell.split(".")[1]?.length ?? 0));
  const [a, b, c, d] = cells.map((cell) => {
    const [whole, fraction = ""] = cell.split(".");
    return BigInt(whole + fraction.padEnd(scale, "0"));
  }) as [bigint, bigint, bigint, bigint];
  if (orLess && (d - c) * (b - a - (d - c)) > 0n) return true;
  const gap = Math.abs(Number((b - a) - (d - c))) / 10 ** scale;
  // So many decimals come from floating point, whose sums are off in the last of them.
  return gap === 0 || (scale > 8 && gap < 1e-14 * Math.max(...cells.map((cell) => Math.abs(Number(cell)))));
}

export class CellRules {
  /** By table: each key that the rehearsal generated, and the one that the same row has now. */
  readonly #keys = new Map<string, Map<Cell, Cell>>();
  /** The tables in which the statements themselves generated keys, as opposed to a trigger. */
  readonly #insertedInto = new Set<string>();
  readonly #repeats = new Map<ColumnLayout, Set<Cell>>();
  /** Seeded values that went to another row, counted up for the rehearsal and down for the commit. */
  readonly #reordered = new Map<ColumnLayout, { example: CellDifference; counts: Map<Cell, number> }>();

  /** With `isMirror` the first run was only read off a copy, so a trigger that set a cell in the change may set it again. */
  constructor(
    private readonly first: Run,
    private readonly second: Run,
    private readonly extent: Extent,
    private readonly isMirror: boolean,
  ) {}

  /** Returns the first cell that differs as no rule allows. If there is none, the two are the same row from now on. */
  compare(layout: Layout, shown: RowChange, actual: RowChange): Mismatch | undefined {
    const { columns } = layout;
    const isSettled = this.#keys.size === 0 && !columns.some(({ repeats }) => repeats);
    if (isSettled && areEqual(shown.before, actual.before) && areEqual(shown.after, actual.after)) return undefined;
    const generated = [...columns.keys()].filter((i) => this.#isGenerated(columns[i]!, shown, i));
    const own = new Map(generated.map((i) => [shown.after![i]!, actual.after![i]!]));
    const reordered: number[] = [];
    for (const [i, column] of columns.entries()) {
      const isKey = layout.key.includes(i);
      if (generated.includes(i) || (column.implicit && !(isKey && shown.before))) continue;
      const [was, is] = [column.before === undefined ? [] : shown.before, shown.after].map((row) => row?.[i]);
      const [found, written] = [column.before === undefined ? [] : actual.before, actual.after].map((row) => row?.[i]);
      const isContext = was === is && found === written;
      if (isContext && !isKey) continue;
      const isWritten = !isContext && is !== undefined;
      const mayMove = isWritten && was !== undefined && !(isKey && layout.keyed !== false);
      if (mayMove && isSetByTrigger(column)) {
        if (this.isMirror || movesAlike([was, is, found!, written!], this.extent === "batch")) continue;
      }
      if (this.extent === "undo batch" && mayMove && (written === is || written === found)) continue;
      if (was !== found && !(mayMove && this.#isStamp(was, is, found!, written!))) {
        return { column: i, side: "before" };
      }
      if (!isWritten) continue;
      if (this.#pointsElsewhere(layout, i, is, written!)) return { column: i, side: "after" };
      // The agent's own update must not pass for a pointer merely because two numbers moved alike.
      const mayPoint = !shown.before || !layout.direct || column.byTrigger || this.#varies(column, is);
      if (this.#agrees(column, is, written!, mayPoint ? own : undefined)) continue;
      // Of a few possible values, some repeat by chance. So this asks about the column, and `unexplained` about the values.
      if (!this.first.usesSeed || !column.repeats) return { column: i, side: "after" };
      reordered.push(i);
    }
    for (const column of reordered) {
      this.#noteReordered({ kind: "cell", layout, row: shown, column, side: "after" }, actual);
    }
    for (const i of layout.key) {
      if (shown.after && this.#varies(columns[i]!, shown.after[i]!)) own.set(shown.after[i]!, actual.after![i]!);
    }
    for (const [was, is] of own) this.#keys.getOrInsertComputed(nameOf(layout), () => new Map()).set(was, is);
    if (layout.direct && own.size > 0) this.#insertedInto.add(nameOf(layout));
  }

  /** For text that is no cell, such as a definition. */
  agreeAsText(shown: string, actual: string): boolean {
    return this.#agrees({}, shown, actual);
  }

  /**
   * The same seed gives the same random values, but an application's writes can move rows, which then take them in
   * another order. Returns a cell of each column whose values were not just those.
   */
  unexplained(): CellDifference[] {
    return [...this.#reordered.values()].flatMap(({ example, counts }) =>
      counts.values().some((count) => count < 0) ? example : []
    );
  }

  /** Takes a row that a batch left out, whose random values went to the rows after it. */
  leaveOut(layout: Layout, row: RowChange): void {
    for (const [column, { repeats }] of layout.columns.entries()) {
      if (repeats && row.after) this.#noteReordered({ kind: "cell", layout, row, column, side: "after" });
    }
  }

  #noteReordered(example: CellDifference, actual?: RowChange): void {
    const { layout, row, column } = example;
    const { counts } = this.#reordered.getOrInsert(layout.columns[column]!, { example, counts: new Map() });
    const count = (cell: Cell, step: number): void => {
      if (counts.set(cell, (counts.get(cell) ?? 0) + step).get(cell) === 0) counts.delete(cell);
    };
    count(row.after![column]!, 1);
    if (actual) count(actual.after![column]!, -1);
  }

  #varies(column: ColumnLayout, cell: Cell): boolean {
    return !!column.repeats && !this.#repeats.getOrInsertComputed(column, () => new Set(column.repeats)).has(cell);
  }

  /** The default of a new row or a new column. A value that the statement gave would have repeated. */
  #isGenerated(column: ColumnLayout, { before, after }: RowChange, i: number): boolean {
    const isNew = after !== undefined && (!before || column.before === undefined);
    return isNew && column.hasDefault === true && this.#varies(column, after[i]!);
  }

  /** With no foreign key, only a guess says that a column points at a new row. So it serves only to refuse. */
  #pointsElsewhere(layout: Layout, at: number, shown: Cell, actual: Cell): boolean {
    const column = layout.columns[at]!;
    if (this.#insertedInto.size === 0 || column.references !== undefined) return false;
    const keys = [...this.#insertedInto].flatMap((table) =>
      table === nameOf(layout) ? [] : this.#keys.get(table)!.get(shown) ?? []
    );
    return keys.length > 0 && !keys.includes(actual) && (/id$/i.test(nameOf(column)) || this.#varies(column, shown));
  }

  #isStamp(was: Cell, is: Cell, found: Cell, written: Cell): boolean {
    return isTimeOfRun(timeIn(is), this.first) && isTimeOfRun(timeIn(written), this.second) &&
      timeIn(found) !== undefined && (was === "null" || timeIn(was) !== undefined);
  }

  /** `own` holds the generated values of the same row. Without it, the cell points at no new row but by a foreign key. */
  #agrees(column: ColumnLayout, shown: Cell, actual: Cell, own?: Map<Cell, Cell>): boolean {
    const parentKey = column.references === undefined ? undefined : this.#keys.get(column.references)?.get(shown);
    // Even an equal value is wrong here if the new row has another key by now.
    if (parentKey !== undefined) return actual === parentKey;
    if (shown === actual) return true;
    const varies = this.#varies(column, shown);
    if (column.references !== undefined) return varies && own?.get(shown) === actual;
    const keys = own ? [own, ...this.#keys.values()] : [];
    const isPointer = (was: string, is: string): boolean =>
      keys.some((known) => known.get(was) === is || known.get(`"${was}"`) === `"${is}"`);
    if (isPointer(shown, actual)) return true;
    const [was, is] = [shown.split(PIECE), actual.split(PIECE)];
    const isField = (was: string, is: string): boolean =>
      shown.startsWith('"') && isFieldOfClock(was, is, this.first, this.second);
    const rules = [isPointer, isField, (was: string, is: string) => this.#pieceAgrees(was, is, varies)];
    const agrees = (piece: string, at: number): boolean =>
      piece === is[at] || (at % 2 === 1 && rules.some((rule) => rule(piece, is[at]!)));
    if (was.length === is.length && was.every(agrees)) return true;
    return varies && !was.some((piece) => IS_UUID.test(piece)) && this.#differInRandomWord(column, shown, actual);
  }

  #differInRandomWord({ fixedWords }: ColumnLayout, shown: Cell, actual: Cell): boolean {
    if (!fixedWords) return false;
    const [[lead, was, tail], is] = [splitAtRandom(shown, fixedWords), splitAtRandom(actual, fixedWords)];
    return lead === is[0] && tail === is[2] && was.length === is[1].length && RANDOM_WORD.test(was) &&
      RANDOM_WORD.test(is[1]) && (!this.first.usesSeed || was.length >= SEEDED_WORD_LENGTH);
  }

  #pieceAgrees(shown: string, actual: string, varies: boolean): boolean {
    const { first, second } = this;
    const [was, is] = [readTime(shown), readTime(actual)];
    if (was && is && movedWithClock(was, is, first, second)) return true;
    if (first.ids?.some((id, i) => id === shown && second.ids![i] === actual)) return true;
    if (!varies) return false;
    if (IS_UUID.test(shown)) return IS_UUID.test(actual);
    return /^\d+ \d+$/.test(`${shown} ${actual}`) && BigInt(shown) < BigInt(actual) &&
      Object.entries(first.sequences ?? {}).some(([name, last]) =>
        BigInt(shown) <= BigInt(last ?? -1) && BigInt(actual) <= BigInt(second.sequences?.[name] ?? -1)
      );
  }
}
