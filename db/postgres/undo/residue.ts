/** What a change and its trial undo together leave different, in every table that either wrote. */
import { crc32 } from "node:zlib";
import type { Catalog, Table } from "../catalog.ts";
import type { Counts } from "../change/counters.ts";
import type { Observation } from "../change/observe.ts";
import { at, EVERY_ROW } from "../change/conditions.ts";
import { readable, type Row } from "../change/rows.ts";
import { Search, type Versions, versionsOf } from "../change/search.ts";
import type { Notes } from "../change/work.ts";

export interface Residue {
  table: string;
  /** How many more rows it has than before. */
  rows: number;
  /** If it has as many, the columns in which they differ. */
  columns: string[];
}

/** The database after the trial, and what the trial wrote. */
interface Trial {
  catalog: Catalog;
  writes: Map<number, Counts>;
  notes: Notes;
  locked: Set<number>;
}

/** Sums up each column, with every cell tied to its row's key. Equal rows cancel out in any order. */
class Balance {
  #rows = 0;
  readonly #sums = new Map<string, number>();

  add(table: Table, rows: Row[], sign: 1 | -1): void {
    const names = readable(table).map(({ name }) => name);
    const key = table.key.map((name) => names.indexOf(name));
    this.#rows += sign * rows.length;
    for (const [i, name] of names.entries()) {
      const sum = rows.reduce((sum, { cells }) => sum + crc32(`${key.map((k) => cells[k])} ${cells[i]}`), 0);
      this.#sums.set(name, (this.#sums.get(name) ?? 0) + sign * sum);
    }
  }

  residueOf({ name }: Table): Residue {
    const columns = this.#rows === 0 ? [...this.#sums].filter(([, sum]) => sum !== 0).map(([name]) => name) : [];
    return { table: name, rows: this.#rows, columns };
  }
}

export async function findResidue(observation: Observation, known: Versions[], trial: Trial): Promise<Residue[]> {
  const { before, copies, reader } = observation;
  const { catalog, writes, notes, locked } = trial;
  const residue: Residue[] = [];
  for (const [oid, old] of copies) {
    // Of a big table it has only the rows that the trial has just put back, and checked.
    if (!observation.copying.isWhole(oid)) continue;
    const was = await before.catalog.table(before.catalog.get(oid)!);
    const is = await catalog.table(catalog.relations.find(({ sql }) => sql === was.sql)!);
    const balance = new Balance();
    balance.add(was, old, -1);
    balance.add(is, await reader.rows(is, EVERY_ROW), 1);
    residue.push(balance.residueOf(was));
  }
  const oids = new Set([...known.map(({ table }) => table.oid), ...writes.keys()]);
  const relations = [...oids].flatMap((oid) => before.catalog.get(oid) ?? [])
    .filter(({ oid, traceable }) => traceable && !copies.has(oid) && !locked.has(oid));
  const all: Versions[] = [];
  for (const table of await before.catalog.tables(relations)) {
    // The versions that the change made and the trial removed were never in the first snapshot.
    const change = known.find((found) => found.table.oid === table.oid);
    const left = change?.new.size
      ? (await reader.locations(table, at(change.new))).filter((at) => change.new.has(at))
      : [];
    const { expected } = versionsOf(table, writes.get(table.oid) ?? { deleted: 0, updated: 0, inserted: 0 });
    const [old, gone] = [new Set(change?.old), (change?.new.size ?? 0) - left.length];
    all.push({
      table,
      old,
      new: new Set(left),
      expected: { old: old.size + expected.old - gone, new: left.length + expected.new },
    });
  }
  notes.writesOnce = false;
  await observation.asItWas(async (old) => {
    const readers = { old, new: reader };
    await new Search(readers).run(all, notes, (oid) => catalog.get(oid)?.root);
    for (const found of all) {
      const balance = new Balance();
      for (const side of ["old", "new"] as const) {
        for await (const rows of readers[side].chunks(found.table, found[side])) {
          balance.add(found.table, rows, side === "old" ? -1 : 1);
        }
      }
      residue.push(balance.residueOf(found.table));
    }
  });
  return residue;
}
