/**
 * What the gate, the keeper and the engine say to each other. Each message is one line: `ID VERB JSON`.
 *
 *     gate -> engine    setup (once), job, commit, rollback      gate -> keeper    cancel
 *     engine -> gate    ready (once), kept, prepared, done
 *
 * A job that writes stops at `prepared` with its transaction open, so the gate can record it before it commits.
 */

type Verb = "setup" | "job" | "commit" | "rollback" | "cancel" | "ready" | "kept" | "prepared" | "done";

export function frame(id: number, verb: Verb, body: unknown = null): string {
  return `${id} ${verb} ${JSON.stringify(body)}\n`;
}

/** Leaves the body as text, because the keeper relays it unread. */
export function unframe(line: string): { id: number; verb: Verb; body: string } {
  const first = line.indexOf(" ");
  const second = line.indexOf(" ", first + 1);
  return {
    id: Number(line.slice(0, first)),
    verb: line.slice(first + 1, second) as Verb,
    body: line.slice(second + 1),
  };
}

export type FailureCode =
  | "invalid_arguments"
  | "not_permitted"
  | "sql_error"
  | "timeout"
  | "cancelled"
  | "busy"
  | "nothing_matched"
  | "rows_changed"
  | "database_unavailable"
  | "outcome_unknown";

export type Failure = { ok: false; code: FailureCode; message: string };
export type Answer<T> = { ok: true; value: T } | Failure;

export function failure(code: FailureCode, message: string): Failure {
  return { ok: false, code, message };
}

export interface Setup {
  path: string;
  hide: string[];
  seconds: number;
  maxRows: number;
  maxBytes: number;
  /** A file with this `application_id` is never served. */
  forbiddenApplicationId: number;
  /** Permissions for each process to query once it has given up what it can. */
  probes: Record<string, Deno.PermissionDescriptor>;
}

export interface Ready {
  realPath: string;
  /** The names of the probes that each process still holds. */
  held: { keeper?: string[]; engine: string[] };
}

/** A SQLite value as JSON carries it. */
export type Value = null | boolean | number | string | { [tag: string]: string | number | boolean };

export type Change =
  | { kind: "delete"; table: string; where: string; params: Value[] }
  | { kind: "update"; table: string; set: Record<string, Value>; where: string; params: Value[] }
  | { kind: "drop"; table: string };

export type TableEffect = { table: string; deleted: number; updated: number; inserted: number };
export type SchemaObject = { type: string; name: string };

export type Effect = {
  /** The table that the call names comes first. */
  tables: TableEffect[];
  /** Virtual tables that are written to but hold no rows of their own to count. */
  uncounted?: string[];
  dropped?: SchemaObject[];
  broken?: SchemaObject[];
};

/** A few affected rows, as SQL literals cut short. A row with no `after` is removed. */
export interface Sample {
  table: string;
  columns: string[];
  rows: { before: string[]; after?: string[] }[];
}

export interface Rehearsal {
  effect: Effect;
  /** Hashes of the affected rows, and of the definitions involved. */
  rows: string;
  schema: string;
  /** A hash of which rows of the named table are hit, whatever they hold or cascade to. For a drop, of the name. */
  aim: string;
  /** The size of the copy that would undo the change, or null where no copy could. */
  copyBytes: number | null;
  samples: Sample[];
}

/** Requests by operation. `mayRead` is false when the caller may write but must learn nothing else. */
export interface Jobs {
  list: { offset: number };
  describe: { table: string };
  query: { sql: string; params: Value[]; offset: number };
  insert: { table: string; data: Record<string, Value>; mayRead: boolean };
  rehearse: { change: Change; mayRead: boolean };
  apply: { change: Change; mayRead: boolean; rows: string; schema: string; keep: boolean };
}

export type Job = { [Op in keyof Jobs]: { op: Op } & Jobs[Op] }[keyof Jobs];

export interface Prepared {
  effect: Effect;
  /** With the `kept` parts sent before it, this is what `restore` needs. */
  manifest?: string;
}

/** The gate's side of a job that writes. */
export interface CommitHooks {
  keep(part: string): void;
  /** Returns once the change is on record. Throwing rolls it back. */
  intend(prepared: Prepared): void;
}
