import type { Connection } from "../connection.ts";
import { Rejection } from "../../rejection.ts";
import { moduleOf, type Schema, type Table } from "../schema.ts";
import { fold } from "../sql_text.ts";

/** What it takes to copy a table's rows exactly and find each of them again. */
export interface Shape {
  table: string;
  sql: string;
  /** The stored columns, led by the key. The row id is among them, under one of its names. */
  columns: string[];
  /** One collation for each key column. A row id has none. */
  key: (string | null)[];
}

export function shapeOf(connection: Connection, schema: Schema, table: Table): Shape {
  const all = schema.columns(table);
  const stored = all.filter(({ hidden }) => hidden === 0).map(({ name }) => name);
  const keyed = (key: string[], collations: Shape["key"]): Shape => ({
    table: table.name,
    sql: table.sql,
    columns: [...key, ...stored.filter((name) => !key.includes(name))],
    key: collations,
  });
  const index = connection.records<{ name: string; coll: string }>(
    `SELECT c.name, c.coll FROM pragma_index_list(?, 'main') AS i, pragma_index_xinfo(i.name, 'main') AS c
     WHERE i.origin = 'pk' AND c.key ORDER BY c.seqno`,
    table.name,
  );
  if (table.withoutRowid) return keyed(index.map(({ name }) => name), index.map(({ coll }) => coll));
  // A primary key that needs no index is the row id, and so is an R-tree's first column.
  const isRtree = moduleOf(table)?.startsWith("rtree");
  const alias = isRtree ? stored[0] : index.length === 0 ? schema.primaryKey(table)[0] : undefined;
  const rowid = alias ?? ["rowid", "_rowid_", "oid"].find((name) => all.every((column) => fold(column.name) !== name));
  if (rowid !== undefined) return keyed([rowid], [null]);
  throw new Rejection(
    "not_permitted",
    "A table's columns take every name of the row id, so its rows cannot be told apart. Ask the owner to make the change.",
  );
}

/** SQL that is true where two rows, given as one expression for each column, have the same key. */
export function sameKey({ key }: Shape, left: string[], right: string[]): string {
  // The plus drops the right side's affinity, which could keep SQLite from using the left side's index.
  return key.map((collation, i) => `${left[i]} = +${right[i]}${collation ? ` COLLATE "${collation}"` : ""}`)
    .join(" AND ");
}
