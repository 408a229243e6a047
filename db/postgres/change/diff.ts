/** Pairs the old and the new versions of a table's rows, and so tells an update from a delete and an insert. */
import type { Cell, RowChange } from "../../change/parts.ts";
import type { Table } from "../catalog.ts";
import type { Connection } from "../connection.ts";
import type { KeptLayout } from "./layout.ts";
import { ctidsOf, readable, type Row } from "./rows.ts";

export interface Comparison {
  was?: Table;
  is?: Table;
  old: Row[];
  new: Row[];
  /** Whether the table was rewritten, so that the places of its rows mean nothing. */
  moved: boolean;
  /** Whether the server counted an update. */
  updates: boolean;
}

export interface Pair extends RowChange {
  /** Whether it is a new version, as opposed to one that was read with its whole table. */
  written?: boolean;
}

/** A row's cells in the order of the layout. */
function spreader(layout: KeptLayout, table: Table | undefined, side: "before" | "after"): (row: Row) => Cell[] {
  const names = table ? readable(table).map(({ name }) => name) : [];
  const positions = layout.columns.map((column) => names.indexOf(column[side]!));
  if (positions.length === names.length && positions.every((at, i) => at === i)) return ({ cells }) => cells;
  const absent = layout.columns.map(({ fill }) => side === "before" ? fill ?? "null" : "null");
  return ({ cells }) => positions.map((at, i) => cells[at] ?? absent[i]!);
}

/** An old version points at the one that replaced it, even if the key changed or there is none. */
async function successorsOf(connection: Connection, table: Table, rows: Row[]): Promise<string[]> {
  const sql = "SELECT currtid2($1, ctid) FROM unnest($2::tid[]) WITH ORDINALITY AS u(ctid, n) ORDER BY n";
  const found = await connection.rows(sql, table.sql, ctidsOf(rows.map(({ place }) => place)));
  return found.map(([ctid]) => `${table.oid} ${ctid}`);
}

export async function pairRows(connection: Connection, layout: KeptLayout, comparison: Comparison): Promise<Pair[]> {
  const { was, is, moved, updates } = comparison;
  const [before, after] = [spreader(layout, was, "before"), spreader(layout, is, "after")];
  const pairs: Pair[] = [];
  let { old, new: fresh } = comparison;
  const pairBy = (ofOld: (row: Row, i: number) => string, ofNew: (row: Row) => string, written: boolean): void => {
    const groups = Map.groupBy(fresh, ofNew);
    old = old.filter((row, i) => {
      const match = groups.get(ofOld(row, i))?.pop();
      if (match) pairs.push({ before: before(row), after: after(match), written });
      return !match;
    });
    fresh = [...groups.values()].flat();
  };
  const pairByCells = (positions: number[], written: boolean): void => {
    const pick = (cells: Cell[]): string => `${positions.map((i) => cells[i])}`;
    pairBy((row) => pick(before(row)), (row) => pick(after(row)), written);
  };

  if (was && is && old.length > 0 && fresh.length > 0) {
    const placeOf = ({ place }: Row): string => place;
    if (!moved) pairBy(placeOf, placeOf, false);
    if (!moved && updates && !is.partitioned && is.mayReadWhole) {
      const successors = await successorsOf(connection, is, old);
      pairBy((_, i) => successors[i]!, placeOf, true);
    } else if (moved || updates || is.partitioned) pairByCells(layout.key, !moved);
    // A row that was removed and then put back just as it was is no difference.
    if (readable(is).length === is.columns.length) pairByCells([...layout.columns.keys()], false);
  }
  return [...old.map((row) => ({ before: before(row) })), ...pairs, ...fresh.map((row) => ({ after: after(row) }))];
}

function compareCells(a: Cell, b: Cell): number {
  return Number(a) - Number(b) || (a < b ? -1 : a > b ? 1 : 0);
}

/** By key, which is an order that the next run will repeat and that a human expects. */
export function sortRows(layout: KeptLayout, rows: RowChange[]): RowChange[] {
  const order = [...new Set([...layout.key, ...layout.columns.keys()])];
  // Numbers first, so that the order is a total one.
  const rank = (cell: Cell): number => Number(Number.isNaN(Number(cell)));
  return rows.sort((one, other) => {
    const [a, b] = [one.before ?? one.after!, other.before ?? other.after!];
    for (const i of order) if (a[i] !== b[i]) return rank(a[i]!) - rank(b[i]!) || compareCells(a[i]!, b[i]!);
    return compareCells(`${one.after}`, `${other.after}`);
  });
}
