/** A changed set of rows is a manifest and any number of parts. Users store these, so the format has a version. */
import { Rejection } from "../rejection.ts";
import type { Cell, RowKind } from "./parts.ts";

export const KEPT_VERSION = 2;

export type { RowKind };
export type TableEffect = { table: string } & Record<RowKind, number>;
export type SchemaObject = { type: string; name: string };

/** The net difference that a change makes, cascades and triggers included. It holds names and counts, never values. */
export type Effect = {
  /** Tables that the statements name come first. */
  tables: TableEffect[];
  /** Tables that may also be written, but whose rows were not counted. */
  uncounted?: string[];
  /** The indexes and triggers that go with a dropped table. */
  dropped?: SchemaObject[];
  broken?: SchemaObject[];
  schema?: (SchemaObject & { change: "created" | "altered" | "dropped" })[];
};

/** Its name before and after the change. What the change adds has no `before`, and what it drops no `after`. */
export interface Named {
  before?: string;
  after?: string;
}

export interface ColumnLayout extends Named {
  /** For a column that is added or dropped, its value in every row that the parts do not list. */
  fill?: Cell;
  /** The engine's own id for the row, which no column shows. */
  implicit?: boolean;
  hidden?: boolean;
  /** The kinds of row in which its value is computed when the change runs. */
  computed?: RowKind[];
}

/** How to read one table's parts. Every row has one cell for each of `columns`, before and after alike. */
export interface Layout extends Named {
  columns: ColumnLayout[];
  /** The positions of the columns that tell rows apart. */
  key: number[];
  /** Whether a statement names the table, as opposed to a cascade or trigger. */
  direct?: boolean;
  /** The definition that the change left, which an undo expects to find. */
  definition?: string;
  /** Set if these are not changed rows, but the rows that a foreign key of another layout pointed at. */
  parentOf?: { layout: number; columns: number[] };
}

export interface SchemaChange extends Named {
  type: string;
  /** The table that an index or trigger belongs to. */
  table?: string;
  beforeSql?: string;
  afterSql?: string;
  /** The definitions name hidden columns, so no page shows them. */
  hidden?: boolean;
}

export interface Manifest {
  version: number;
  tables: (Layout & Record<RowKind, number>)[];
  schema: SchemaChange[];
  /** Whatever else this engine's undo needs. */
  engine: unknown;
}

export function nameOf({ before, after }: Named): string {
  return (after ?? before)!;
}

export function reversed<T extends Named>(named: T): T {
  return { ...named, before: named.after, after: named.before };
}

/** A manifest of format 1 has `version` and `tables` too, but only the SQLite engine can read the rest. */
export function readManifest(text: string): Manifest {
  const manifest: Manifest = JSON.parse(text);
  if (manifest.version <= KEPT_VERSION) return manifest;
  throw new Rejection("undo_conflict", "The copy was made by a newer release; upgrade to use it.");
}
