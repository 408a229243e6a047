/** A layout with what PostgreSQL's undo needs besides. Users store these. */
import type { ColumnLayout, Layout, Manifest, RowKind } from "../../change/manifest.ts";
import { readManifest } from "../../change/manifest.ts";
import { readHeader, readRows, type RowChange } from "../../change/parts.ts";
import type { KeptCopy } from "../../database.ts";
import { Rejection } from "../../rejection.ts";
import type { Column, Table } from "../catalog.ts";
import { toCell } from "../values.ts";
import type { Redefinition } from "./definitions.ts";

type ColumnFacts = Pick<Column, "type" | "definition" | "generated">;
export type TableName = Pick<Table, "sql" | "bareName">;

export interface KeptColumn extends ColumnLayout {
  was?: ColumnFacts;
  is?: ColumnFacts;
}

export interface KeptLayout extends Layout {
  columns: KeptColumn[];
  was?: TableName;
  is?: TableName;
  /** False if the table has no key, so that `key` is all of its columns and rows can be alike. */
  keyed: boolean;
  /** Rows that a trigger added to a log that the role cannot delete from. An undo leaves them. */
  stays?: boolean;
  /**
   * By foreign key, how many rows pointed at keys that the change took from one row and gave to another. The undo that
   * each change tries at once fills this in, and the real one refuses if there are more.
   */
  heirs?: Record<string, number>;
}

export interface TableDiff {
  layout: KeptLayout;
  rows: RowChange[];
}

export interface Copy {
  tables: TableDiff[];
  redefinitions: Redefinition[];
}

export interface Extras {
  postgres: Redefinition[];
}

interface KeptManifest extends Manifest {
  tables: (KeptLayout & Record<RowKind, number>)[];
  engine: Extras;
}

export function kindOf({ before, after }: RowChange): RowKind {
  return !after ? "deleted" : before ? "updated" : "inserted";
}

/** Equal for as long as the table has the same columns, in any order. */
export function definitionOf(table: Table): string {
  return table.columns.filter(({ readable }) => readable).map(({ definition }) => definition).sort().join(", ");
}

/** A column keeps its number through a rename or a change of type. */
export function layoutOf(was: Table | undefined, is: Table | undefined): KeptLayout {
  const [old, now] = [was, is].map((table) => table?.columns.filter(({ readable }) => readable) ?? []);
  const numbers = [...new Set([...old!, ...now!].map(({ number }) => number))];
  const factsOf = (column?: Column): ColumnFacts | undefined =>
    column && { type: column.type, definition: column.definition, generated: column.generated };
  const columns = numbers.map((number): KeptColumn => {
    const [before, after] = [old!, now!].map((side) => side.find((column) => column.number === number));
    const isOneSided = was && is && !(before && after);
    const fill = isOneSided ? toCell(after?.missing ?? null, after?.typeId ?? 0) : undefined;
    return { before: before?.name, after: after?.name, fill, was: factsOf(before), is: factsOf(after) };
  });
  const shared = [...columns.keys()].filter((i) => columns[i]!.fill === undefined);
  const key = [
    was?.key.map((name) => columns.findIndex(({ before }) => before === name)),
    is?.key.map((name) => columns.findIndex(({ after }) => after === name)),
  ].find((key) => key?.length && key.every((i) => shared.includes(i)));
  return {
    before: was?.name,
    after: is?.name,
    was: was && { sql: was.sql, bareName: was.bareName },
    is: is && { sql: is.sql, bareName: is.bareName },
    columns,
    key: key ?? shared,
    keyed: key !== undefined,
    definition: is && definitionOf(is),
  };
}

export function readKept(kept: KeptCopy): KeptManifest {
  const manifest = readManifest(kept.manifest) as KeptManifest;
  if (manifest.engine?.postgres) return manifest;
  throw new Rejection("undo_conflict", "The copy was not made from a PostgreSQL database.");
}

export function readCopy(kept: KeptCopy): Copy {
  const manifest = readKept(kept);
  const tables = manifest.tables.map((layout): TableDiff => ({ layout, rows: [] }));
  for (const part of kept.parts()) tables[readHeader(part).table]!.rows.push(...readRows(part));
  return { tables, redefinitions: manifest.engine.postgres };
}
