/** What every engine offers. The gate and the tools know a database through this file alone. */
import type { Effect, Manifest } from "./change/manifest.ts";
import type { Cell } from "./change/parts.ts";
import type { Answer } from "./failure.ts";
import type { Value } from "./values.ts";

export { compare, describeDifference, type Difference } from "./change/comparison.ts";
export { warnOfOverruled } from "./change/conflicts.ts";
export type * from "./change/manifest.ts";
export { isSetByTrigger, KEPT_VERSION, nameOf, readManifest, recordedOf, sizeOf } from "./change/manifest.ts";
export * from "./change/parts.ts";
export { cellToJson } from "./values.ts";
export { mentionsClock } from "./change/times.ts";
export { isComputed } from "./change/variation.ts";
export * from "./failure.ts";
export { didYouMean } from "./nearest.ts";
export type { Value };

/** What one call may see and do. It travels with each job, and the engine enforces it. */
export interface Access {
  scopes: string[];
  /** The scopes that another grant could hold, which only decides the next step in a refusal. */
  offered?: string[];
  /** If given, no other table or view exists for this call. */
  only?: string[];
  hide: string[];
  /** Views and triggers that may read what is hidden. */
  trusted?: string[];
  /** Whether PostgreSQL's statistics of queries may be read. */
  statistics?: boolean;
  /** The PostgreSQL role that a migration runs as. */
  ownerRole?: string;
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
  /** Resolves once the change is checked and on record. Only then does it commit. */
  intend(changed: Changed): void | Promise<void>;
}

export interface Query {
  sql: string;
  params: Value[];
  offset: number;
  limit?: number;
  cell_bytes?: number;
}

export type Page = { columns: string[]; rows: Value[][]; truncated: boolean; next_offset?: number; note?: string };
export type TableCount = { name: string; kind: string; rows: number | null; at_least?: true; columns?: string[] };
export type Listing = { tables: TableCount[]; total: number; next_offset?: number; note?: string };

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

/** SQL, or a description from which the engine writes it. A statement of a script has the `line` on which it starts. */
export type Statement =
  | { kind: "sql"; sql: string; params: Value[]; line?: number }
  | { kind: "delete"; table: string; where: string; params: Value[] }
  | { kind: "update"; table: string; set: Record<string, Value>; where: string; params: Value[] }
  | { kind: "drop"; table: string };

/** The rows of an earlier change, as the state file holds them. */
export interface KeptCopy {
  manifest: string;
  parts(): Iterable<string>;
}

/** With `keys`, the one UPDATE or DELETE is kept to the rows that have those. */
export interface Statements {
  statements: Statement[];
  keys?: Cell[][];
}

/** `isBatch` is set if this is one of several transactions that undo a change together. */
export interface Reversal {
  reverse: KeptCopy;
  isBatch?: boolean;
}

/** It runs as a whole or not at all. Runs with the same secret `seed`, in hex, get the same random numbers. */
export type Change = (Statements | Reversal) & {
  seed: string;
  /** At the commit, how the human was told that it would run, if not as it was rehearsed. */
  shown?: Effect["unrehearsed"];
};

/** A reason to think that an undo may meet another row than the change did. */
export interface Doubt {
  /** Stays the same while the application only moves counters and times. */
  id: string;
  /** It quotes stored values. */
  text: string;
  /** Whether the owner has to accept it, and is not just told. */
  isGrave: boolean;
}

/** What a change did, in its rehearsal or for real. The rows are in the parts. */
export interface Changed {
  effect: Effect;
  manifest: Manifest;
  /** A hash of the rows, values and definitions. */
  fingerprint: string;
  /** A hash of what the change rests on: which database it is, and how its tables and triggers are defined. */
  basis: string;
  /** The size of the parts. */
  bytes: number;
  /** Why no copy could undo it, if none could. */
  irreversible?: string;
  /** What the human must know before signing. */
  warnings: string[];
  doubts: Doubt[];
}

/** Asks for the keys of the next rows that an UPDATE or DELETE may change, in order. */
export interface KeyRange {
  statement: Statement;
  after?: Cell[];
  limit: number;
}

/** Whether a change whose commit nobody saw is in the database. */
export type Trace = "committed" | "absent" | "unknown";

/** A method rejects only with what a hook threw. Every other failure is an answer, and has changed nothing. */
export interface Database {
  readonly engine: "SQLite" | "PostgreSQL";
  /** What grants and records call it: the file's real path, or the URL without its password. */
  readonly name: string;
  list(offset: number, context: JobContext, search?: string): Promise<Answer<Listing>>;
  describe(table: string, context: JobContext): Promise<Answer<object>>;
  query(query: Query, context: JobContext): Promise<Answer<Page>>;
  insert(insertion: Insertion, context: JobContext, hooks: CommitHooks): Promise<Answer<Inserted>>;
  /** The statements of a migration file, without its BEGIN and COMMIT. It only reads the text. */
  split(script: string): Statement[];
  /** Makes the change and rolls it back. A change that changes nothing is refused, unless it has `keys`. */
  rehearse(change: Change, context: JobContext, keep: (part: string) => void): Promise<Answer<Changed>>;
  /** Makes the change, and commits once `intend` has let it. */
  apply(change: Change, context: JobContext, hooks: CommitHooks): Promise<Answer<null>>;
  keys(range: KeyRange, context: JobContext): Promise<Answer<Cell[][]>>;
  /** Looks for the rows of a copy, and changes nothing. */
  trace(copy: KeptCopy, context: JobContext): Promise<Answer<Trace>>;
}
