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
  /** As `triggersOf` gave them after the change. Copies in the first two formats lack this. */
  triggers?: string[];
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

/** A kept copy, or some of its rows, in memory. */
export interface LoadedCopy {
  tables: TableDiff[];
  redefinitions: Redefinition[];
}

export interface Extras {
  postgres: Redefinition[];
  /** No row depends on another for going back, so an undo can take one part at a time. */
  inParts?: boolean;
  /** What it built and dropped concurrently. */
  indexes?: IndexChange[];
  /** For SQL that ran as written, the run of the server in which its transaction had its id. */
  uptime?: string;
}

/** `sql` is the index's qualified name. */
export type IndexChange = Manifest["schema"][number] & { sql: string };

export interface KeptManifest extends Manifest {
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

/** A definition names its table, and would differ after a rename. */
export const triggersOf = ({ triggers }: Table): string[] => triggers.map(({ name, type }) => `${name} ${type}`);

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
    triggers: is && triggersOf(is),
  };
}

export function readKept(kept: KeptCopy): KeptManifest {
  const manifest = readManifest(kept.manifest) as KeptManifest;
  if (manifest.engine?.postgres) return manifest;
  throw new Rejection("undo_conflict", "The copy was not made from a PostgreSQL database.");
}

/** The rows that an undo has to write together. Parents come first, since they are checked before anything is written. */
export function* loadCopy(manifest: KeptManifest, kept: KeptCopy): Generator<LoadedCopy> {
  const { tables: layouts, engine: { postgres: redefinitions, inParts } } = manifest;
  const tables = layouts.map((layout): TableDiff => ({ layout, rows: [] }));
  for (const parents of inParts ? [true, false] : [undefined]) {
    for (const part of kept.parts()) {
      const { table, kind } = readHeader(part);
      if (!inParts) tables[table]!.rows.push(...readRows(part));
      else if (parents === (kind === "parent")) {
        yield { tables: [{ layout: layouts[table]!, rows: readRows(part) }], redefinitions };
      }
    }
  }
  if (!inParts) yield { tables, redefinitions };
}
