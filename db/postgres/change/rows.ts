/** Reads rows as cells, within a bound on what one change may hold in memory. */
import type { Cell } from "../../change/parts.ts";
import { forbidden } from "../../rejection.ts";
import type { Column, Table } from "../catalog.ts";
import type { Connection, Text } from "../connection.ts";
import { quoteName } from "../sql_text.ts";
import { textOf, toCell } from "../values.ts";

const MAX_BYTES = 250_000_000;
/** Roughly what JavaScript spends on a row and on a cell, besides their text. */
const [ROW_BYTES, CELL_BYTES] = [120, 32];

export interface Row {
  /** Its partition and its ctid, which together name one version of one row. */
  place: string;
  /** One for each column that the role can read. */
  cells: Cell[];
}

export interface Condition {
  /** About the table `t`. */
  where: string;
  values: Text[];
}

/** Columns to compare, and the types as which to read the values that they are compared with. */
export interface Lookup {
  columns: string[];
  types: string[];
  /** Compares text forms, so that NULL matches NULL and a type needs no equality. No index helps then. */
  byText?: boolean;
}

export const placeOf = ([table, ctid]: Text[]): string => `${table} ${ctid}`;
export const readable = (table: Table): Column[] => table.columns.filter((column) => column.readable);
/** A table that others inherit from is a table of its own. A partitioned one is all of its partitions. */
export const rowsOf = (table: Table): string => table.partitioned ? table.sql : `ONLY ${table.sql}`;
export const ctidsOf = (places: string[]): string => `{${places.map((place) => `"${place.split(" ")[1]}"`)}}`;

/** Rows as one parameter, which `jsonb_array_elements` takes apart. */
export const asJson = (rows: Cell[][]): string => JSON.stringify(rows.map((row) => row.map(textOf)));

function comparison({ columns, types, byText }: Lookup): [string, string] {
  const sides = [columns.map((name) => `t.${quoteName(name)}`), types.map((type, i) => `(k.v->>${i})::${type}`)];
  return sides.map((side) => byText ? `ROW(${side})::text` : `${side}`) as [string, string];
}

export function among(lookup: Lookup, tuples: Cell[][]): Condition {
  const [own, given] = comparison(lookup);
  return { where: `(${own}) IN (SELECT ${given} FROM jsonb_array_elements($1) AS k(v))`, values: [asJson(tuples)] };
}

export function at(places: string[]): Condition {
  return { where: "t.ctid = ANY ($1::tid[])", values: [ctidsOf(places)] };
}

export class Budget {
  #left = MAX_BYTES;

  spend(row: Text[]): void {
    this.#left -= row.reduce((sum, cell) => sum + (cell?.length ?? 0) + CELL_BYTES, ROW_BYTES);
    if (this.#left > 0) return;
    forbidden(
      "The rows to compare come to over 250 MB, too much to review. Change fewer. A schema change that rewrites a " +
        "table, drops from it or also writes its rows compares that whole table.",
    );
  }
}

export class RowReader {
  constructor(readonly connection: Connection, private readonly budget: Budget = new Budget()) {}

  /** `tail` is what follows the condition. */
  async places(table: Table, { where, values }: Condition, tail: string = ""): Promise<string[]> {
    const sql = `SELECT t.tableoid, t.ctid FROM ${rowsOf(table)} AS t WHERE ${where} ${tail}`;
    const places: string[] = [];
    await this.#read(sql, values, 2, (place) => places.push(placeOf(place)));
    return places;
  }

  async rows(table: Table, { where, values }: Condition = { where: "true", values: [] }): Promise<Row[]> {
    const select = ["t.tableoid", "t.ctid", ...readable(table).map(({ name }) => `t.${quoteName(name)}`)];
    const rows: Row[] = [];
    const sql = `SELECT ${select} FROM ${rowsOf(table)} AS t WHERE ${where}`;
    await this.#read(sql, values, 2, (place, cells) => rows.push({ place: placeOf(place), cells }));
    return rows;
  }

  /**
   * The rows that match each tuple. Equal tuples share one array. With `glimpse`, the other columns are cut to what it
   * takes to know a row again.
   */
  async matching(table: Table, lookup: Lookup, tuples: Cell[][], glimpse: boolean = false): Promise<Row[][]> {
    if (tuples.length === 0) return [];
    const distinct = new Map(tuples.map((tuple) => [`${tuple}`, { tuple, rows: [] as Row[] }]));
    const groups = [...distinct.values()];
    const cells = readable(table).map(({ name, numeric }) =>
      glimpse && !numeric && !lookup.columns.includes(name)
        ? `left(t.${quoteName(name)}::text, 60)`
        : `t.${quoteName(name)}`
    );
    const [own, given] = comparison(lookup);
    const sql = `SELECT ${["t.tableoid", "t.ctid", "k.n", ...cells]}
      FROM jsonb_array_elements($1) WITH ORDINALITY AS k(v, n) JOIN ${rowsOf(table)} AS t ON (${own}) = (${given})`;
    await this.#read(
      sql,
      [asJson(groups.map(({ tuple }) => tuple))],
      3,
      (lead, cells) => groups[Number(lead[2]) - 1]!.rows.push({ place: placeOf(lead), cells }),
    );
    return tuples.map((tuple) => distinct.get(`${tuple}`)!.rows);
  }

  /** The first `lead` columns stay text, and the rest become cells. */
  #read(sql: string, values: Text[], lead: number, take: (lead: Text[], cells: Cell[]) => void): Promise<void> {
    return this.connection.run([{
      sql,
      values,
      onRow: (row, fields) => {
        this.budget.spend(row);
        take(row.slice(0, lead), row.slice(lead).map((text, i) => toCell(text, fields[lead + i]!.dataTypeID)));
      },
    }]);
  }
}
