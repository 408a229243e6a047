import { type Answer, type Failure, failure } from "../db/database.ts";

/** Every code that a tool can answer with. Agents and scripts match on these, so none is ever renamed. */
export const REFUSAL_CODES = [
  "authorization_required",
  "authorization_pending",
  "not_authorized",
  "insufficient_scope",
  "bound_exceeded",
  "confirmation_required",
  "confirmation_pending",
  "confirmation_declined",
  "in_progress",
  "authority_unavailable",
  "audit_unavailable",
  "invalid_arguments",
  "not_permitted",
  "nothing_matched",
  "rows_changed",
  "undo_conflict",
  "sql_error",
  "timeout",
  "cancelled",
  "busy",
  "database_unavailable",
  "outcome_unknown",
  "internal_error",
] as const;

export type RefusalCode = (typeof REFUSAL_CODES)[number];

export type Refusal = Failure<RefusalCode>;

/** What a call is answered with. */
export type Reply<T = object> = Answer<T, RefusalCode>;

export const refuse: (code: RefusalCode, message: string) => Refusal = failure;
