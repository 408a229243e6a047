/** A changed set of rows is a manifest and any number of parts. Users store these, so the format has a version. */
import { Rejection } from "../rejection.ts";
import { type Cell, type PartKind, readHeader, readRows, type RowChange, type RowKind } from "./parts.ts";

export const KEPT_VERSION = 3;

export type { RowKind };
export type TableEffect = { table: string } & Record<RowKind, number>;
export type SchemaObject = { type: string; name: string };

/** The values of a big table's column, or with no column its rows, that go and are neither shown nor copied. */
export type Loss = { table: string; column?: string; count: number };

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
  /** Set if the SQL was not run before the signature: none of it, or not the part that works through a big table. */
  unrehearsed?: "as_written" | "described";
  /** For SQL that runs as written, its kinds of statement, such as "DROP TABLE". Those that remove come first. */
  verbs?: string[];
  lost?: Loss[];
  /** Set if it is not rehearsed and commits in parts, so that a failure can leave some of them. */
  inParts?: true;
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
  /** A label for the page: the kinds of row in which its value is computed when the change runs. */
  computed?: RowKind[];
  /** Set if its new values differ from one run to the next on the same data, to those of them that do not. */
  repeats?: Cell[];
  /** If a word in those values is random, how many words stand before it and after it. */
  fixedWords?: [number, number];
  /** By the catalog, it is a generated key or its default calls a function. */
  hasDefault?: boolean;
  /** Triggers write it, and the statements do not. */
  byTrigger?: boolean;
  /** The table that its foreign key points at. */
  references?: string;
  /** How many updated rows it changes in, how many of those it is emptied in, and the numbers of the first few. */
  changes?: { count: number; emptied: number; rows: number[] };
}

/** How to read one table's parts. Every row has one cell for each of `columns`, before and after alike. */
export interface Layout extends Named {
  columns: ColumnLayout[];
  /** The positions of the columns that tell rows apart. */
  key: number[];
  /** False if the table has no key, so that `key` is all of its columns and rows can be alike. */
  keyed?: boolean;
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

/** What one run of a change drew on that the next run will find different. */
export interface Run {
  /** By the database's clock, in milliseconds. */
  start: number;
  end: number;
  /** Whether the SQL, a default or a trigger seems to read the clock. */
  readsClock: boolean;
  /** Whether it took numbers from the seeded generator. */
  usesSeed: boolean;
  /** On PostgreSQL, the numbers of the transaction, then of the session, which audit triggers like to log. */
  ids?: string[];
  /** On PostgreSQL, where each sequence that it drew from stood afterwards. */
  sequences?: Record<string, string | null>;
}

export interface Manifest {
  version: number;
  /** Since format 3. */
  run?: Run;
  /** Set if it ran in several transactions, to their number. Each has a manifest of its own. */
  batches?: number;
  /** The keys that one batch was rehearsed with, where those of rows that it left as they were matter too. */
  keys?: Cell[][];
  /** Set if this batch of an undo could not be rehearsed, and was read off the copy. */
  isMirror?: true;
  /** `skipped` counts the rows that batches left out. */
  tables: (Layout & Record<RowKind, number> & { skipped?: number })[];
  schema: SchemaChange[];
  /** Set if `schema` was in part foreseen. The basis of such a change holds every definition that it starts from. */
  isDescribed?: boolean;
  /** Whatever else this engine's undo needs. */
  engine: unknown;
}

export function nameOf({ before, after }: Named): string {
  return (after ?? before)!;
}

/** A foreign key's own action counts as a trigger too, but what it writes is no trigger's choice. */
export function isSetByTrigger({ byTrigger, references }: ColumnLayout): boolean {
  return !!byTrigger && !references;
}

export function sizeOf({ deleted, updated, inserted }: Record<RowKind, number>): number {
  return deleted + updated + inserted;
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

/** A copy of the rows of one run, which can be read a table at a time. */
export interface Recorded {
  manifest: Manifest;
  rows(layout: number, kind: PartKind, offset?: number, limit?: number): Iterable<RowChange>;
}

/** For parts that are held in memory. */
export function recordedOf(manifest: Manifest, parts: string[]): Recorded {
  return {
    manifest,
    rows: (layout, kind, offset = 0, limit = Infinity) =>
      parts.values().filter((part) => readHeader(part).table === layout && readHeader(part).kind === kind)
        .flatMap(readRows).drop(offset).take(limit),
  };
}
