/** How an engine says no: a stable code, and a message that ends with the next step. */
export type FailureCode =
  | "invalid_arguments"
  | "insufficient_scope"
  | "not_permitted"
  | "sql_error"
  | "timeout"
  | "cancelled"
  | "busy"
  | "nothing_matched"
  | "rows_changed"
  | "undo_conflict"
  | "database_unavailable"
  | "outcome_unknown";

/** The message says what happened and then what to do next. */
export type Failure<Code = FailureCode> = { ok: false; code: Code; message: string };
export type Answer<T, Code = FailureCode> = { ok: true; value: T } | Failure<Code>;

export function failure<Code extends string>(code: Code, message: string): Failure<Code> {
  return { ok: false, code, message };
}
