/** From whatever a job threw to a refusal that says as much as this caller may know, and who has to act. */
import { type Access, type Failure, failure } from "../database.ts";
import { didYouMean } from "../nearest.ts";
import { Positioned, Rejection, Unrehearsable } from "../rejection.ts";
import type { Relation } from "./catalog.ts";
import { Disconnected, ServerError } from "./connection.ts";
import { namesIn, OUT_OF_REACH, READS_ONLY } from "./guard.ts";
import { restricts } from "./hidden.ts";
import { timedOut } from "./pool.ts";
import { grantNewColumns } from "./reach.ts";
import type { VisibleSchema } from "./visible_schema.ts";

const CONSTRAINTS: Record<string, string> = {
  23502: "NOT NULL",
  23503: "FOREIGN KEY",
  23505: "UNIQUE",
  23514: "CHECK",
  "23P01": "EXCLUDE",
};
const [NO_PRIVILEGE, NO_TABLE, NO_COLUMN, READ_ONLY] = ["42501", "42P01", "42703", "25006"];
const NOT_YET_SHARED = "A table that another role has made, or a new column beside a hidden one, is out of reach " +
  "until the owner runs `role --apply` again.";

export interface Circumstances {
  access: Access;
  seconds: number;
  isRead: boolean;
  /** What the caller wrote. */
  sql: string;
  /** The schema, if it could be read after the error. */
  visible?: VisibleSchema;
}

export function causeOf(error: unknown): unknown {
  return error instanceof Positioned ? error.cause : error;
}

/** Another transaction got in the way, and the same work may well succeed at once. */
export function isCollision(error: unknown): boolean {
  const cause = causeOf(error);
  return cause instanceof ServerError && (cause.code === "40001" || cause.code === "40P01");
}

/** The statement itself was refused, as opposed to the server being busy, slow or broken. */
export function isRefusal(error: unknown): error is ServerError {
  return error instanceof ServerError && !/^(40|53|55P03|57|58|XX)/.test(error.code ?? "XX");
}

/** The server is down, busy or slow, which says nothing against the settings. */
export function isOutage(error: unknown): boolean {
  if (error instanceof Disconnected) return error.isOutage;
  return error instanceof ServerError ? !isRefusal(error) : error instanceof Rejection && error.code === "timeout";
}

/** For the owner's terminal, when a command or the start fails. */
export function explainToOwner(error: unknown): string {
  const running = "Check the URL, and that the server is running.";
  if (error instanceof Rejection) return error.code === "timeout" ? `It does not answer. ${running}` : error.forOwner;
  const { message, cause } = error as Error;
  if (!(error instanceof Disconnected)) return `${message}.`;
  const isPassword = cause instanceof ServerError && (cause.code === "28P01" || /authentication failed/.test(message));
  return `${message}. ${isPassword ? "Give the password in PGPASSWORD, in password_file or in the URL." : running}`;
}

/** A message can quote a stored value of any length. The details, which quote whole rows, are never used. */
export function messageOf({ message, code = "" }: ServerError): string {
  const kind = CONSTRAINTS[code];
  return `${kind ? `${kind} constraint failed: ` : ""}${message.slice(0, 300).toWellFormed()}`;
}

function tablesIn(sql: string, visible: VisibleSchema): Relation[] {
  const mentioned = namesIn(sql);
  return visible.relations.filter(({ bareName }) => mentioned.has(bareName.toLowerCase()));
}

/** Says nothing of what is hidden: only which other columns of the tables that the caller named are not granted. */
async function grantHint(sql: string, visible: VisibleSchema | undefined): Promise<string> {
  if (!visible?.mayRead) return "";
  const grants = await grantNewColumns(visible.connection, visible.hidden, tablesIn(sql, visible)).catch(() => []);
  return grants.length > 0 ? ` For a column that was added later, the owner can run:\n${grants.join("\n")}` : "";
}

async function hintFor(error: ServerError, sql: string, visible: VisibleSchema): Promise<string> {
  if (error.code?.startsWith("P0")) {
    return " One of the owner's triggers or functions refused it. Only the owner can change that rule.";
  }
  const name = /([^\s".]+)"? (of relation .* )?does not exist/.exec(messageOf(error))?.[1] ?? "";
  const quoting = (hint: string): string => hint && /[A-Z]/.test(hint.slice(5)) ? `${hint} Keep the quotes.` : hint;
  if (error.code === NO_TABLE) {
    return `${quoting(didYouMean(name, visible.relations.map(({ name }) => name)))} list_tables names them.`;
  }
  if (error.code === NO_COLUMN) {
    const columns = (await visible.catalog.tables(tablesIn(sql, visible))).flatMap((table) => visible.columns(table));
    return quoting(didYouMean(name, columns.map(({ name }) => name))) +
      " describe_table names the columns; text goes in 'single quotes'.";
  }
  if (error.code === "2BP01") return " Drop those first, or add CASCADE, with apply_changes.";
  if (error.code === "42P18" || error.code === "42725") return " Give the placeholder a type, as in $1::int.";
  return " Nothing was changed. Correct the call and send it again.";
}

export async function explainError(error: unknown, circumstances: Circumstances): Promise<Failure> {
  const { access, seconds, isRead, sql, visible } = circumstances;
  if (error instanceof Positioned) {
    const { code, message } = await explainError(error.cause, circumstances);
    return failure(code, error.position + message);
  }
  if (error instanceof Unrehearsable) return failure(error.code, `${error.message} Ask the owner to make this change.`);
  if (error instanceof Rejection) return failure(error.code, error.message);
  if (!(error instanceof ServerError)) {
    const cause = error instanceof Disconnected ? "cannot be reached" : "gave an answer that was not understood";
    const next = "Call again; if it goes on, ask the owner to run `doctor`.";
    return failure("database_unavailable", `The database ${cause}. Nothing was changed. ${next}`);
  }
  const { code = "" } = error;
  if (code === "57014") return failure("timeout", timedOut(seconds).message);
  if (code === "55P03" || isCollision(error)) {
    return failure("busy", "Another program has those rows or tables locked. Nothing was changed. Call again shortly.");
  }
  if (!isRefusal(error)) {
    const next = "Ask for less at a time; if it goes on, the owner must read the server's log.";
    return failure("database_unavailable", `The server failed with SQLSTATE ${code}. Nothing was changed. ${next}`);
  }
  if (
    isRead &&
    (code === READ_ONLY ||
      (/^(0A000|42601)$/.test(code) &&
        /INTO|data-modifying|near "(insert|update|delete|INSERT|UPDATE|DELETE)"/.test(error.message)))
  ) {
    return failure("not_permitted", READS_ONLY);
  }
  if (code === READ_ONLY) {
    return failure("not_permitted", "The database is read-only. The owner must make it writable.");
  }
  const isPolicy = code === NO_PRIVILEGE && /row-level security/.test(error.message);
  if (isPolicy) return failure("not_permitted", "Row-level security does not allow that row. Nothing was changed.");
  const role = !isRead && access.ownerRole ? ` ${NOT_YET_SHARED}` : "";
  // What is left out must not be told from what does not exist.
  if (restricts(access) && (code === NO_PRIVILEGE || (code === NO_TABLE && access.only))) {
    const cause = isRead ? OUT_OF_REACH : `${OUT_OF_REACH} Or the database role lacks a privilege.`;
    return failure("not_permitted", cause + role + await grantHint(sql, visible));
  }
  if (code === NO_PRIVILEGE) {
    const cause = access.scopes.includes("db:read") ? ` (${messageOf(error)})` : "";
    return failure(
      "not_permitted",
      `The server's database role may not do that${cause}. Only the owner can allow it.${role}`,
    );
  }
  // A trigger sees hidden columns, and its error can quote them.
  const isFromFunction = error.where !== undefined && !error.where.startsWith("unnamed portal");
  const mayQuoteHidden = restricts(access) && isFromFunction && (access.hide.length > 0 || code.startsWith("22"));
  if (!visible?.mayRead || mayQuoteHidden || visible.hidden.appearsIn(error.message)) {
    const kind = CONSTRAINTS[code] ? `${CONSTRAINTS[code]} constraint failed` : "PostgreSQL refused the statement";
    const rest = "the details are beyond this grant. Nothing was changed. Check the names and values.";
    return failure("sql_error", `${kind}; ${rest}`);
  }
  return failure("sql_error", `${messageOf(error)}.${await hintFor(error, sql, visible).catch(() => "")}`);
}
