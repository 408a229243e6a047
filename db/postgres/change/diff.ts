/** Pairs the old and the new versions of a table's rows, and so tells an update from a delete and an insert. */
import { type Cell, keyOf, type RowChange } from "../../change/parts.ts";
import type { Table } from "../catalog.ts";
import type { KeptLayout } from "./layout.ts";
import type { Location, Lookup } from "./conditions.ts";
import { FIRST_CHUNK_ROWS, nextChunkRows, readable, type Row, type RowReader } from "./rows.ts";
import type { Versions } from "./search.ts";
import type { Side } from "./work.ts";

/** Two readings of a whole table. */
export interface Copies extends Record<Side, Row[]> {
  was?: Table;
  is?: Table;
  /** Whether the table was rewritten, so that the locations of its rows mean nothing. */
  moved: boolean;
}

export interface Pair extends RowChange {
  /** Whether it is a new version, as opposed to one that was read with its whole table. */
  written?: boolean;
}

/** Whether the role may ask which version replaced an old one. */
const hasSuccessors = (table: Table): boolean => !table.partitioned && table.mayReadWhole;
const isAllReadable = (table: Table): boolean => readable(table).length === table.columns.length;

/** Rows that have the same keys on both sides come in the same order, so nothing has to be looked up. */
async function* sideBySide(
  readers: Record<Side, RowReader>,
  table: Table,
  found: Record<Side, Set<Location>>,
  key: Lookup,
): AsyncGenerator<Pair[]> {
  const [old, fresh] = [readers.old.cursor(table, found.old, key, 0), readers.new.cursor(table, found.new, key, 0)];
  for (let wanted = FIRST_CHUNK_ROWS, left = found.old.size; left > 0;) {
    const [before, after] = [[], []] as [Cell[][], Cell[][]];
    const sizes = await Promise.all([
      old(wanted, (_, cells) => before.push(cells)),
      fresh(wanted, (_, cells) => after.push(cells)),
    ]);
    if (before.length !== after.length || before.length < Math.min(wanted, left)) {
      throw new Error("a row version that was found could not be read");
    }
    left -= wanted;
    wanted = nextChunkRows(wanted, sizes[0] + sizes[1]);
    yield before.map((cells, i) => ({ before: cells, after: after[i], written: true }));
  }
  await Promise.all([readers.old.closeCursor(), readers.new.closeCursor()]);
}

/** For a table whose columns are as they were. `updates` is whether the server counted one. */
export async function* pairVersions(
  readers: Record<Side, RowReader>,
  layout: KeptLayout,
  { table, ...found }: Versions,
  updates: boolean,
): AsyncGenerator<Pair[]> {
  const key = layout.key.map((i) => readable(table)[i]!);
  const lookup: Lookup = {
    columns: key.map(({ name }) => name),
    types: key.map(({ type }) => type),
    byText: !layout.keyed,
  };
  if (found.keepsKeys) return yield* sideBySide(readers, table, found, lookup);
  const unpaired = new Set(found.new);
  const take = (row: Row | undefined): boolean => row !== undefined && unpaired.delete(row.location);
  const withKeyOf = (pairs: Pair[]): Promise<Row[][]> =>
    readers.new.matching(table, lookup, pairs.map(({ before }) => layout.key.map((i) => before![i]!)));

  for await (const old of readers.old.chunks(table, found.old, lookup)) {
    const pairs = old.map(({ cells }): Pair => ({ before: cells, written: true }));
    if (unpaired.size > 0 && (updates || table.partitioned)) {
      const next = hasSuccessors(table) ? await readers.new.successors(table, old) : undefined;
      const matches = next ? [] : await withKeyOf(pairs);
      for (const [i, pair] of pairs.entries()) pair.after = (next ? [next[i]] : matches[i]!).find(take)?.cells;
    }
    // A row that was removed and then put back just as it was is no difference.
    const removed = unpaired.size > 0 && isAllReadable(table) ? pairs.filter(({ after }) => !after) : [];
    for (const [i, rows] of (await withKeyOf(removed)).entries()) {
      const { before } = removed[i]!;
      if (rows.find((row) => `${row.cells}` === `${before}` && take(row))) {
        Object.assign(removed[i]!, { after: before, written: false });
      }
    }
    yield pairs;
  }
  // A key that is drawn at random gives no order that the next run would repeat.
  const isRandom = key.some(({ numeric, expression }) => !numeric && expression !== null);
  for await (const rows of readers.new.chunks(table, unpaired, isRandom ? undefined : lookup)) {
    yield rows.map(({ cells }) => ({ after: cells }));
  }
}

/** A row's cells in the order of the layout. */
function spreader(layout: KeptLayout, table: Table | undefined, side: "before" | "after"): (row: Row) => Cell[] {
  const names = table ? readable(table).map(({ name }) => name) : [];
  const positions = layout.columns.map((column) => names.indexOf(column[side]!));
  if (positions.length === names.length && positions.every((at, i) => at === i)) return ({ cells }) => cells;
  const absent = layout.columns.map(({ fill }) => side === "before" ? fill ?? "null" : "null");
  return ({ cells }) => positions.map((at, i) => cells[at] ?? absent[i]!);
}

export async function pairCopies(
  reader: RowReader,
  layout: KeptLayout,
  copies: Copies,
  updates: boolean,
): Promise<Pair[]> {
  const { was, is, moved } = copies;
  const [before, after] = [spreader(layout, was, "before"), spreader(layout, is, "after")];
  const pairs: Pair[] = [];
  let { old, new: fresh } = copies;
  const pairBy = (ofOld: (row: Row, i: number) => unknown, ofNew: (row: Row) => string, written: boolean): void => {
    const groups = Map.groupBy<unknown, Row>(fresh, ofNew);
    old = old.filter((row, i) => {
      const match = groups.get(ofOld(row, i))?.pop();
      if (match) pairs.push({ before: before(row), after: after(match), written });
      return !match;
    });
    fresh = [...groups.values()].flat();
  };
  const pairByCells = (positions: number[], written: boolean): void =>
    pairBy(
      (row) => keyOf(positions, { before: before(row) }),
      (row) => keyOf(positions, { after: after(row) }),
      written,
    );

  if (was && is && old.length > 0 && fresh.length > 0) {
    const locationOf = ({ location }: Row): string => location;
    if (!moved) pairBy(locationOf, locationOf, false);
    if (!moved && updates && hasSuccessors(is)) {
      const successors = await reader.successors(is, old);
      pairBy((_, i) => successors[i]?.location, locationOf, true);
    } else if (moved || updates || is.partitioned) pairByCells(layout.key, !moved);
    if (isAllReadable(is)) pairByCells([...layout.columns.keys()], false);
  }
  return sortRows(layout, [
    ...old.map((row) => ({ before: before(row) })),
    ...pairs,
    ...fresh.map((row) => ({ after: after(row) })),
  ]);
}

function compareCells(a: Cell, b: Cell): number {
  return Number(a) - Number(b) || (a < b ? -1 : a > b ? 1 : 0);
}

/** By key, which is an order that the next run will repeat and that a human expects. */
function sortRows(layout: KeptLayout, rows: Pair[]): Pair[] {
  const order = [...new Set([...layout.key, ...layout.columns.keys()])];
  // Numbers first, so that the order is a total one.
  const rank = (cell: Cell): number => Number(Number.isNaN(Number(cell)));
  return rows.sort((one, other) => {
    const [a, b] = [one.before ?? one.after!, other.before ?? other.after!];
    for (const i of order) if (a[i] !== b[i]) return rank(a[i]!) - rank(b[i]!) || compareCells(a[i]!, b[i]!);
    return compareCells(`${one.after}`, `${other.after}`);
  });
}
