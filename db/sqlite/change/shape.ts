import { forbidden } from "../../rejection.ts";
import type { Connection } from "../connection.ts";
import { type Column, isWithoutRowid, moduleOf, type Schema, type Table } from "../schema.ts";
import { fold, quoteName } from "../sql_text.ts";

/** What it takes to copy a table's rows exactly and find each of them again. */
export interface Shape {
  table: Table;
  /** The stored columns, led by those by which SQLite finds a row. The row id is there under one of its names. */
  columns: string[];
  /** One collation for each of those leading columns. A row id has none. */
  locator: (string | null)[];
  /** Whether the first column is a row id that the table does not declare. */
  implicit: boolean;
  /** The declared key, or else the row id. */
  key: string[];
  declared: Column[];
  /** For each column of the key, a COLLATE clause if it has an index, which may compare otherwise than the column. */
  keyCollations: string[];
}

export const inMain = (table: string): string => `main.${quoteName(table)}`;

export function shapeOf(connection: Connection, schema: Schema, table: Table): Shape {
  const all = schema.columns(table);
  const stored = all.filter(({ hidden }) => hidden === 0).map(({ name }) => name);
  const declared = schema.primaryKey(table);
  const index = connection.records<{ name: string; coll: string }>(
    `SELECT c.name, c.coll FROM pragma_index_list(?, 'main') AS i, pragma_index_xinfo(i.name, 'main') AS c
     WHERE i.origin = 'pk' AND c.key ORDER BY c.seqno`,
    table.name,
  );
  const ledBy = (leading: string[], locator: Shape["locator"]): Shape => ({
    table,
    columns: [...leading, ...stored.filter((name) => !leading.includes(name))],
    locator,
    declared: all,
    implicit: !stored.includes(leading[0]!),
    key: declared.length > 0 ? declared : leading,
    keyCollations: index.map(({ coll }) => ` COLLATE ${quoteName(coll)}`),
  });
  if (isWithoutRowid(table)) return ledBy(index.map(({ name }) => name), index.map(({ coll }) => coll));
  // A primary key that needs no index is the row id, and so is an R-tree's first column.
  const alias = moduleOf(table)?.startsWith("rtree") ? stored[0] : index.length === 0 ? declared[0] : undefined;
  const rowid = alias ?? ["rowid", "_rowid_", "oid"].find((name) => all.every((column) => fold(column.name) !== name));
  if (rowid !== undefined) return ledBy([rowid], [null]);
  forbidden(
    "A table's columns take every name of the row id, so its rows cannot be told apart. Ask the owner to make the change.",
  );
}

/** SQL that is true where two rows, given as one expression for each column, are in the same place. */
export function sameLocation({ locator }: Shape, left: string[], right: string[]): string {
  // The plus drops the right side's affinity, which could keep SQLite from using the left side's index.
  return locator.map((collation, i) =>
    `${left[i]} = +${right[i]}${collation ? ` COLLATE ${quoteName(collation)}` : ""}`
  )
    .join(" AND ");
}

export function cellsIn(row: string, columns: string[]): string[] {
  return columns.map((column) => `${row}.${quoteName(column)}`);
}
