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
  "authority_unavailable",
  "audit_unavailable",
  "invalid_arguments",
  "not_permitted",
  "nothing_matched",
  "rows_changed",
  "sql_error",
  "timeout",
  "cancelled",
  "busy",
  "database_unavailable",
  "outcome_unknown",
  "internal_error",
] as const;

export type RefusalCode = (typeof REFUSAL_CODES)[number];

/** The message says what happened and then what to do next. */
export type Refusal = { ok: false; code: RefusalCode; message: string };
export type Answer<T> = { ok: true; value: T } | Refusal;

export function refuse(code: RefusalCode, message: string): Refusal {
  return { ok: false, code, message };
}
