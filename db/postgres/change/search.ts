/**
 * Finds the row versions that a transaction removed and made. One connection sees the database as it was and the other
 * as it is, and a version counts only if just one of them sees it. The cheap ways of looking come first, and the
 * server's counts tell when nothing is left to find. Only otherwise is a table scanned.
 */
import type { Cell } from "../../change/parts.ts";
import type { Table } from "../catalog.ts";
import { quoteName } from "../sql_text.ts";
import type { Counts } from "./counters.ts";
import { among, at, type Condition, readable, type Row, type RowReader } from "./rows.ts";
import type { Side } from "./work.ts";

const SIDES: Side[] = ["old", "new"];
/** A longer chain of foreign keys is left to the scan. */
const MAX_ROUNDS = 12;
/** True of every version that was removed or made, and of a few others, such as those that were only locked. */
const SUSPECT: Record<Side, string> = { old: "t.xmax <> 0", new: "age(t.xmin) <= 0" };

export interface Versions extends Record<Side, Row[]> {
  table: Table;
  counts: Counts;
}

/** The values of some columns of the rows found in one table tell where to look in another, or in the same. */
interface Link {
  from: Versions;
  fromColumns: string[];
  to: Versions;
  toColumns: string[];
  followed: Record<Side, number>;
}

export function isComplete(found: Versions, side: Side): boolean {
  return found[side].length >= found.counts.updated + found.counts[side === "old" ? "deleted" : "inserted"];
}

function linksAmong(all: Versions[]): Link[] {
  const byOid = new Map(all.map((found) => [found.table.oid, found]));
  const link = (from: Versions, fromColumns: string[], to: Versions | undefined, toColumns: string[]): Link[] => {
    const canRead = ({ table }: Versions, names: string[]): boolean =>
      names.length > 0 && names.every((name) => readable(table).some((column) => column.name === name));
    return to && canRead(from, fromColumns) && canRead(to, toColumns)
      ? [{ from, fromColumns, to, toColumns, followed: { old: 0, new: 0 } }]
      : [];
  };
  return all.flatMap((from) => [
    ...link(from, from.table.key, from, from.table.key),
    ...from.table.foreignKeys.flatMap((key) => [
      ...key.table === from.table.oid ? link(from, key.columns, byOid.get(key.parent), key.parentColumns) : [],
      ...key.parent === from.table.oid ? link(from, key.parentColumns, byOid.get(key.table), key.columns) : [],
    ]),
  ]);
}

export class Search {
  constructor(private readonly readers: Record<Side, RowReader>) {}

  /** Fills in `old` and `new`. */
  async run(
    all: Versions[],
    hints: Record<Side, string[]>,
    rootOf: (oid: number) => number | undefined,
  ): Promise<void> {
    for (const side of SIDES) {
      const byTable = Map.groupBy(hints[side], (place) => rootOf(parseInt(place)));
      for (const found of all) {
        const places = byTable.get(found.table.oid);
        if (places) await this.#probe(found, side, at(places));
      }
    }
    const links = linksAmong(all);
    for (let round = 0, grew = true; grew && round < MAX_ROUNDS; round++) {
      grew = false;
      for (const link of links) grew = await this.#follow(link) || grew;
    }
    for (const found of all) {
      await this.#probeNewest(found);
      for (const side of SIDES) await this.#probe(found, side, { where: "true", values: [] });
    }
  }

  async #follow({ from, fromColumns, to, toColumns, followed }: Link): Promise<boolean> {
    if (SIDES.every((side) => isComplete(to, side))) return false;
    const columns = readable(from.table);
    const positions = fromColumns.map((name) => columns.findIndex((column) => column.name === name));
    const tuples = new Map<string, Cell[]>();
    for (const side of SIDES) {
      for (const { cells } of from[side].slice(followed[side])) {
        const tuple = positions.map((i) => cells[i]!);
        tuples.set(`${tuple}`, tuple);
      }
      followed[side] = from[side].length;
    }
    if (tuples.size === 0) return false;
    const condition = among({ columns: toColumns, types: positions.map((i) => columns[i]!.type) }, [
      ...tuples.values(),
    ]);
    const before = to.old.length + to.new.length;
    for (const side of SIDES) await this.#probe(to, side, condition);
    return to.old.length + to.new.length > before;
  }

  /** The rows that a trigger adds to a log have the highest keys. */
  async #probeNewest(found: Versions): Promise<void> {
    const { table, counts } = found;
    const [first] = table.key;
    if (isComplete(found, "new") || !readable(table).some(({ name }) => name === first)) return;
    const tail = `ORDER BY t.${quoteName(first!)} DESC LIMIT ${counts.inserted + 100}`;
    await this.#probe(found, "new", at(await this.readers.new.places(table, { where: "true", values: [] }, tail)));
  }

  async #probe(found: Versions, side: Side, { where, values }: Condition): Promise<void> {
    if (isComplete(found, side)) return;
    const { table } = found;
    const [own, other] = [this.readers[side], this.readers[side === "old" ? "new" : "old"]];
    const places = new Set(await own.places(table, { where: `${where} AND ${SUSPECT[side]}`, values }));
    for (const { place } of found[side]) places.delete(place);
    if (places.size > 0) { for (const place of await other.places(table, at([...places]))) places.delete(place); }
    if (places.size === 0) return;
    for (const row of await own.rows(table, at([...places]))) if (places.has(row.place)) found[side].push(row);
  }
}
