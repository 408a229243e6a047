/** SQL that picks rows, by their location or by their values. */
import type { Cell } from "../../change/parts.ts";
import type { Text } from "../connection.ts";
import { quoteName } from "../sql_text.ts";
import { textOf } from "../values.ts";

/** A partition's oid and a ctid, which together name one version of one row. */
export type Location = string;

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

export const EVERY_ROW: Condition = { where: "true", values: [] };
/** SQL for the location of a row. */
export const locationIn = (alias: string): string => `${alias}.tableoid || ' ' || ${alias}.ctid`;

export function ctidsOf(locations: Iterable<Location>): string {
  return `{"${[...locations].join('","').replace(/\d+ /g, "")}"}`.replace('{""}', "{}");
}

/** Keeps an array from the planner, which would weigh each of its elements and then scan the whole table. */
const anyOf = (array: string, type: string): string => `ANY ((SELECT ${array}::${type}[])::${type}[])`;

/** Rows as one parameter, which `jsonb_array_elements` takes apart. */
export const asJson = (rows: Cell[][]): string => JSON.stringify(rows.map((row) => row.map(textOf)));

/** Cells as an array of text. */
export function arrayOf(cells: Cell[]): string {
  const element = (cell: Cell): string => cell.includes("\\") ? `"${textOf(cell)!.replace(/["\\]/g, "\\$&")}"` : cell;
  return `{${cells.map(element)}}`;
}

function tupleOf({ types }: Lookup): string[] {
  return types.map((type, i) => `(k.v->>${i})::${type}`);
}

export function comparison(lookup: Lookup): [string, string] {
  const sides = [lookup.columns.map((name) => `t.${quoteName(name)}`), tupleOf(lookup)];
  return sides.map((side) => lookup.byText ? `ROW(${side})::text` : `${side}`) as [string, string];
}

export function among(lookup: Lookup, tuples: Cell[][]): Condition {
  const [own, given] = comparison(lookup);
  return { where: `(${own}) IN (SELECT ${given} FROM jsonb_array_elements($1) AS k(v))`, values: [asJson(tuples)] };
}

/** SQL that is true of some keys. Each column's values are an array of text, in the parameters from `first` on. */
export function hasKeyIn(key: string[], types: string[], first: number): string {
  const names = key.map((_, i) => `k${i}`);
  const arrays = key.map((_, i) => `unnest((SELECT $${first + i}::text[])) AS k${i}`);
  const given = `SELECT ${names.map((name, i) => `${name}::${types[i]}`)} FROM (SELECT ${arrays}) AS k`;
  return key.length === 1 && !types[0]!.endsWith("]") ? `${key} = ANY (ARRAY(${given}))` : `(${key}) IN (${given})`;
}

/** In a partitioned table this also matches the same ctids in other partitions. */
export function at(locations: Iterable<Location>): Condition {
  return { where: `t.ctid = ${anyOf("$1", "tid")}`, values: [ctidsOf(locations)] };
}
