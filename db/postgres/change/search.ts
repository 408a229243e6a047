/**
 * Finds the row versions that a transaction removed and made. One connection sees the database as it was and the other
 * as it is, and a version counts only if just one of them sees it. The cheap ways of looking come first, and the
 * server's counts tell when nothing is left to find. Only otherwise is a table scanned.
 */
import { setImmediate as letOthersRun } from "node:timers/promises";
import type { Table } from "../catalog.ts";
import { quoteName } from "../sql_text.ts";
import type { Counts } from "./counters.ts";
import { among, at, type Condition, EVERY_ROW, type Location } from "./conditions.ts";
import { bytesOf, readable, type RowReader } from "./rows.ts";
import type { Notes, Side } from "./work.ts";

const SIDES: Side[] = ["old", "new"];
/** A longer chain of foreign keys is left to the scan. */
const MAX_ROUNDS = 12;
/** Looking one row up by its key takes about as long as scanning this much. */
const BYTES_FOR_A_LOOKUP = 4000;
const FEW_ROWS = 1000;
const KEYS_AT_ONCE = 10_000;
const ROWS_BETWEEN_PAUSES = 5000;
/** True of every version that was removed or made, and of a few others, such as those that were only locked. */
const SUSPECT: Record<Side, string> = { old: "t.xmax <> 0", new: "age(t.xmin) <= 0" };

export interface Versions extends Record<Side, Set<Location>> {
  table: Table;
  /** At most this many are to be found. A row that was written twice counts twice. */
  expected: Record<Side, number>;
  onlyUpdates?: boolean;
  /** Set if it is certain that every row was updated once and kept its key. */
  keepsKeys?: boolean;
}

/** The values of some columns of the rows found in one table tell where to look in another, or in the same. */
interface Link {
  from: Versions;
  fromColumns: string[];
  to: Versions;
  toColumns: string[];
  followed: Record<Side, number>;
}

export function versionsOf(table: Table, { deleted, updated, inserted }: Counts): Versions {
  const expected = { old: deleted + updated, new: inserted + updated };
  return { table, expected, onlyUpdates: deleted + inserted === 0, old: new Set(), new: new Set() };
}

export function isComplete(found: Versions, ...sides: Side[]): boolean {
  return (sides.length > 0 ? sides : SIDES).every((side) => found[side].size >= found.expected[side]);
}

/** Half a million take seconds, in which other calls must get their turn. */
async function addAll(set: Set<Location>, locations: Location[]): Promise<void> {
  for (const location of locations) if (set.add(location).size % ROWS_BETWEEN_PAUSES === 0) await letOthersRun();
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
  readonly #scanned = new Set<Versions>();

  constructor(private readonly readers: Record<Side, RowReader>) {}

  /** Fills in `old` and `new`. */
  async run(all: Versions[], notes: Notes, rootOf: (oid: number) => number | undefined): Promise<void> {
    for (const side of SIDES) {
      let last = "", root: number | undefined;
      const byTable = Map.groupBy(notes.locations[side], (location) => {
        if (!last || !location.startsWith(last)) [last, root] = [`${parseInt(location)} `, rootOf(parseInt(location))];
        return root;
      });
      for (const found of all) {
        const hints = byTable.get(found.table.oid) ?? [];
        const isAllThatHappened = notes.writesOnce && hints.length === Math.max(found.expected.old, found.expected.new);
        if (isAllThatHappened && found.expected[side] === hints.length) await addAll(found[side], hints);
        else if (hints.length > 0) await this.#probe(found, side, at(hints));
      }
    }
    for (const found of all) {
      await this.#findReplaced(found);
      const left = SIDES.reduce((sum, side) => sum + found.expected[side] - found[side].size, 0);
      const isDense = left > FEW_ROWS &&
        left * BYTES_FOR_A_LOOKUP > await bytesOf(this.readers.new.connection, found.table);
      if (isDense) await this.#scan(found);
    }
    const links = linksAmong(all);
    for (let round = 0, grew = true; grew && round < MAX_ROUNDS; round++) {
      grew = false;
      for (const link of links) grew = await this.#follow(link) || grew;
    }
    for (const found of all.filter((found) => !this.#scanned.has(found))) {
      await this.#probeNewest(found);
      await this.#scan(found);
    }
  }

  /** An updated row mostly keeps its key. */
  async #findReplaced(found: Versions): Promise<void> {
    const { table } = found;
    if (table.key.length === 0 || !table.mayReadWhole) return;
    const [left, known] = [[...found.new], found.old.size];
    while (left.length > 0 && !isComplete(found, "old")) {
      await this.#probe(found, "old", await this.readers.new.withKeysOf(table, left.splice(0, KEYS_AT_ONCE)));
    }
    // The keys are the same on both sides. The first row to take another's would have been refused.
    found.keepsKeys = known === 0 && isComplete(found) && found.old.size === found.new.size && found.onlyUpdates &&
      !table.partitioned && !table.keyIsDeferrable;
  }

  async #scan(found: Versions): Promise<void> {
    for (const side of SIDES) await this.#probe(found, side, EVERY_ROW);
    this.#scanned.add(found);
  }

  async #follow({ from, fromColumns, to, toColumns, followed }: Link): Promise<boolean> {
    const known = to.old.size + to.new.size;
    const types = fromColumns.map((name) => from.table.columns.find((column) => column.name === name)!.type);
    for (const side of SIDES) {
      if (isComplete(to) || this.#scanned.has(to) || followed[side] === from[side].size) continue;
      const tuples = await this.readers[side].values(
        from.table,
        fromColumns,
        at(from[side].values().drop(followed[side])),
      );
      followed[side] = from[side].size;
      for (const other of SIDES) await this.#probe(to, other, among({ columns: toColumns, types }, tuples));
    }
    return to.old.size + to.new.size > known;
  }

  /** The rows that a trigger adds to a log have the highest keys. */
  async #probeNewest(found: Versions): Promise<void> {
    const { table, expected } = found;
    const [first] = table.key;
    if (isComplete(found, "new") || !readable(table).some(({ name }) => name === first)) return;
    const tail = `ORDER BY t.${quoteName(first!)} DESC LIMIT ${expected.new + 100}`;
    await this.#probe(found, "new", at(await this.readers.new.locations(table, EVERY_ROW, tail)));
  }

  async #probe(found: Versions, side: Side, { where, values }: Condition): Promise<void> {
    if (isComplete(found, side)) return;
    const [own, other] = [this.readers[side], this.readers[side === "old" ? "new" : "old"]];
    const suspects = (await own.locations(found.table, { where: `${where} AND ${SUSPECT[side]}`, values }))
      .filter((location) => !found[side].has(location));
    const seenByBoth = new Set(suspects.length > 0 ? await other.locations(found.table, at(suspects)) : []);
    for (const location of suspects) if (!seenByBoth.has(location)) found[side].add(location);
  }
}
