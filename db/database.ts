/** What every engine offers. The gate and the tools know a database through this file alone. */
import type { Effect, Manifest } from "./change/manifest.ts";
import type { Answer } from "./failure.ts";
import type { Value } from "./values.ts";

export type * from "./change/manifest.ts";
export { nameOf, readManifest } from "./change/manifest.ts";
export { type Cell, type PartHeader, readHeader, readRows, type RowChange, showCell } from "./change/parts.ts";
export * from "./failure.ts";
export { didYouMean } from "./nearest.ts";
export type { Value };

/** What one call may see and do. It travels with each job, and the engine enforces it. */
export interface Access {
  scopes: string[];
  /** If given, no other table or view exists for this call. */
  only?: string[];
  hide: string[];
}

export interface Limits {
  seconds: number;
  maxRows: number;
  maxBytes: number;
}

export interface JobContext {
  access: Access;
  signal: AbortSignal;
}

/** The caller's side of a change. Throwing from either hook rolls the change back. */
export interface CommitHooks {
  /** Takes one part of the changed rows. Without it they are counted and compared, but not handed over. */
  keep?(part: string): void;
  /** Returns once the change is on record. Only then does it commit. */
  intend(changed: Changed): void;
}

export interface Query {
  sql: string;
  params: Value[];
  offset: number;
  limit?: number;
  cell_bytes?: number;
}

export type Page = { columns: string[]; rows: Value[][]; truncated: boolean; next_offset?: number };
export type TableCount = { name: string; kind: string; rows: number | null; at_least?: true };
export type Listing = { tables: TableCount[]; total: number; next_offset?: number };

export interface Insertion {
  table: string;
  columns: string[];
  rows: Value[][];
}

export interface Inserted {
  inserted: number;
  /** The declared key of each row, by column, for as many rows as fit in a reply. */
  keys: Record<string, Value>[];
  /** The first row's id: its row id if it has one, else its key. */
  id: Value | Record<string, Value>;
}

/** SQL, or a description from which the engine writes it. */
export type Statement =
  | { kind: "sql"; sql: string; params: Value[] }
  | { kind: "delete"; table: string; where: string; params: Value[] }
  | { kind: "update"; table: string; set: Record<string, Value>; where: string; params: Value[] }
  | { kind: "drop"; table: string };

/** The rows of an earlier change, as the state file holds them. */
export interface KeptCopy {
  manifest: string;
  parts(): Iterable<string>;
}

/** Statements that run as a whole or not at all, or the reverse of an earlier change. */
export type Change = { statements: Statement[] } | { reverse: KeptCopy };

/** What a change did, in its rehearsal or for real. It holds no row values: those are in the parts. */
export interface Changed {
  effect: Effect;
  manifest: Manifest;
  /** A hash of the rows, values and definitions. Only values that are computed when it runs are left out. */
  fingerprint: string;
  /** Nothing was left out, so two runs with one fingerprint have the same parts. */
  exact: boolean;
  /** The size of the parts. */
  bytes: number;
  /** Why no copy could undo it, if none could. */
  irreversible?: string;
  /** What the human must know before signing. */
  warnings: string[];
  /** Reasons to suspect that an undo would attach rows to a stranger. These quote stored values. */
  doubts: string[];
  /** Whether the clock helps to choose the rows. */
  readsClock: boolean;
}

/** A method rejects only with what a hook threw. Every other failure is an answer, and has changed nothing. */
export interface Database {
  readonly engine: "SQLite" | "PostgreSQL";
  /** What grants and records call it: the file's real path, or the URL without its password. */
  readonly name: string;
  list(offset: number, context: JobContext): Promise<Answer<Listing>>;
  describe(table: string, context: JobContext): Promise<Answer<object>>;
  query(query: Query, context: JobContext): Promise<Answer<Page>>;
  insert(insertion: Insertion, context: JobContext, hooks: CommitHooks): Promise<Answer<Inserted>>;
  /** Makes the change and rolls it back. */
  rehearse(change: Change, context: JobContext, keep: (part: string) => void): Promise<Answer<Changed>>;
  /** Makes the change, and commits if it has the rehearsal's fingerprint. */
  apply(change: Change, fingerprint: string, context: JobContext, hooks: CommitHooks): Promise<Answer<null>>;
  /** Reverses a change with no rehearsal, for the owner. */
  undo(copy: KeptCopy, context: JobContext, hooks: CommitHooks): Promise<Answer<null>>;
}
