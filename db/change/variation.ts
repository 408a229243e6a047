/**
 * Which new values differ by nature, such as a generated key or a uuid. An engine runs the change twice on the very
 * same data, so whatever differs between those two runs cannot have come from the data.
 */
import { type ColumnLayout, type Layout, type Manifest, nameOf, type RowKind, type Run } from "./manifest.ts";
import { type Cell, readHeader, readRows } from "./parts.ts";
import { seemsFromClock } from "./times.ts";

/** With more values that repeat than this, a column's values are all held to be fixed. */
export const MAX_REPEATS = 10_000;
const [SAMPLE, MAX_PAIRS] = [20, 1000];

export interface Captured {
  tables: Layout[];
  parts: string[];
}

/** The cells that a part writes, each with its column. */
export function* newCells(layout: Layout, part: string, rows: number = Infinity): Generator<[ColumnLayout, Cell]> {
  for (const { before, after = [] } of readRows(part).slice(0, rows)) {
    for (const [i, cell] of after.entries()) if (cell !== before?.[i]) yield [layout.columns[i]!, cell];
  }
}

export function label(column: ColumnLayout, kind: RowKind): void {
  if (!column.computed?.includes(kind)) column.computed = [...column.computed ?? [], kind];
}

export function labelTimes(layout: Layout, part: string, run: Run): void {
  const kind = readHeader(part).kind as RowKind;
  for (const [column, cell] of newCells(layout, part, SAMPLE)) if (seemsFromClock(cell, run)) label(column, kind);
}

const wordsIn = (cell: Cell): string[] => cell.match(/[A-Za-z\d]+|[^]/g)!;

/** Takes a cell apart into the text before its random word, that word, and the text after it. */
export function splitAtRandom(cell: Cell, [lead, tail]: [number, number]): [string, string, string] {
  const words = wordsIn(cell);
  const end = Math.max(lead, words.length - tail);
  return [words.slice(0, lead).join(""), words.slice(lead, end).join(""), words.slice(end).join("")];
}

/** How many words at the start and at the end each of these pairs has in common, if letters differ between those. */
function fixedWordsOf(pairs: [Cell, Cell][]): [number, number] | undefined {
  const common = (one: string[], other: string[]): number => Math.max(0, one.findIndex((word, i) => word !== other[i]));
  const words = pairs.map((pair) => pair.map(wordsIn) as [string[], string[]]);
  const fixed: [number, number] = [
    Math.min(...words.map(([one, other]) => common(one, other))),
    Math.min(...words.map(([one, other]) => common(one.toReversed(), other.toReversed()))),
  ];
  return pairs.flat().some((cell) => /[a-z]/i.test(splitAtRandom(cell, fixed)[1])) ? fixed : undefined;
}

/** Sets `repeats`, `fixedWords` and `computed` on the columns of `first` whose values the second run did not give again. */
export function markVariation(first: Captured, second: Captured): void {
  const written = function* ({ tables, parts }: Captured, table: string): Generator<[ColumnLayout, Cell, RowKind]> {
    for (const part of parts) {
      const { table: at, kind } = readHeader(part);
      if ((kind !== "inserted" && kind !== "updated") || nameOf(tables[at]!) !== table) continue;
      for (const [column, cell] of newCells(tables[at]!, part)) yield [column, cell, kind];
    }
  };
  for (const table of new Set(first.tables.map(nameOf))) {
    const again = new Map<string, Set<Cell>>();
    const inOrder = new Map<string, Cell[]>();
    for (const [column, cell] of written(second, table)) {
      again.getOrInsertComputed(nameOf(column), () => new Set()).add(cell);
      const cells = inOrder.getOrInsertComputed(nameOf(column), () => []);
      if (cells.length < MAX_PAIRS) cells.push(cell);
    }
    const [varying, repeats] = [new Map<ColumnLayout, [Cell, Cell][]>(), new Map<ColumnLayout, Set<Cell>>()];
    for (const [column, cell, kind] of written(first, table)) {
      const [same, twin] = [repeats.getOrInsertComputed(column, () => new Set()), inOrder.get(nameOf(column))?.shift()];
      if (!again.get(nameOf(column))?.has(cell)) {
        const pairs = varying.getOrInsertComputed(column, () => []);
        if (twin !== undefined) pairs.push([cell, twin]);
        label(column, kind);
      } else if (same.size <= MAX_REPEATS) same.add(cell);
    }
    for (const [column, pairs] of varying) {
      if (repeats.get(column)!.size <= MAX_REPEATS) column.repeats ??= [...repeats.get(column)!];
      column.fixedWords = fixedWordsOf(pairs);
    }
  }
}

/** For the page: whether this cell of a rehearsal will be worked out again at the commit. */
export function isComputed({ run }: Manifest, column: ColumnLayout, kind: RowKind, cell: Cell): boolean {
  if (!column.computed?.includes(kind)) return false;
  return !run || seemsFromClock(cell, run) || column.repeats?.includes(cell) === false;
}
