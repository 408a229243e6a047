import { didYouMean } from "../nearest.ts";
import { type Failure, failure, type Job } from "./process/protocol.ts";
import { READS_ONLY } from "./read_guard.ts";
import { Rejection } from "../rejection.ts";
import { fold, namesIn } from "./sql_text.ts";
import type { VisibleSchema } from "./visible_schema.ts";

const UNWRITABLE = /^(attempt to write a readonly|table \S+ may not be (modified|dropped|altered)|cannot modify )/;

export function isBusy(error: unknown): boolean {
  return error instanceof Error && /^database (table |schema )?is locked/.test(error.message);
}

/** The tables that a job is about, which is where a mistyped column is looked for. */
function namesOf(job: Job): Set<string> {
  if (job.op === "query") return namesIn(job.sql);
  if (!("change" in job)) return new Set();
  return namesIn("where" in job.change ? job.change.where : "").add(fold(job.change.table));
}

/** SQLite does not say which key failed, so name those that could have. */
function suspectKeys(job: Job, visible: VisibleSchema): string {
  if (job.op !== "insert" && !("change" in job)) return "";
  const { kind, table } = job.op === "insert" ? { kind: "insert", table: job.table } : job.change;
  const suspects = visible.foreignKeys.filter((key) =>
    kind === "insert" || kind === "update"
      ? fold(key.table) === fold(table) || (kind === "update" && fold(key.parent) === fold(table))
      : fold(key.parent) === fold(table)
  );
  const list = suspects.slice(0, 10).map((key) => `${key.table}(${key.columns}) refers to ${key.parent}`).join("; ");
  return list && ` ${list}.`;
}

function hintFor(message: string, job: Job, visible: VisibleSchema): string {
  const [, kind, name = ""] = /^no such (table|column): (?:.*\.)?(.*)$/s.exec(message) ?? [];
  if (name === "generate_series") return " Use WITH RECURSIVE to count.";
  if (kind === "table") return didYouMean(name, visible.tables.map(({ name }) => name)) + " list_tables names them.";
  if (kind !== "column") {
    const keys = message.startsWith("FOREIGN KEY") ? suspectKeys(job, visible) : "";
    return `${keys} Nothing was changed. Correct the call and send it again.`;
  }
  const mentioned = namesOf(job);
  const columns = visible.tables.filter(({ name }) => mentioned.has(fold(name))).flatMap((table) => {
    try {
      return visible.columns(table).map((column) => ({ table: table.name, name: column.name }));
    } catch {
      return []; // A broken view has no columns to suggest.
    }
  });
  const owner = columns.find((column) => fold(column.name) === fold(name));
  if (owner) return ` The table ${JSON.stringify(owner.table)} has it: check the name before the dot.`;
  return didYouMean(name, columns.map(({ name }) => name)) +
    " describe_table names the columns; text goes in 'single quotes'.";
}

/** KeyedMutex whatever a job threw into a refusal that says as much as this caller may know. */
export function explainError(error: unknown, job: Job, visible: VisibleSchema | undefined): Failure {
  if (error instanceof Rejection) return failure(error.code, error.message);
  if (isBusy(error)) {
    return failure("busy", "Another program has the database locked. Nothing was changed. Call again shortly.");
  }
  const message = (error as Error).message.replace(/ in .* at offset \d+$/s, "").slice(0, 500);
  if (UNWRITABLE.test(message)) {
    return failure(
      "not_permitted",
      job.op === "query" ? READS_ONLY : "The database file is read-only. Ask the owner to make the change.",
    );
  }
  if (!visible) return failure("database_unavailable", "The database cannot be read. Ask the owner to run `doctor`.");
  // Errors can quote stored values, as json() does with text that it cannot parse.
  if (("mayRead" in job && !job.mayRead) || visible.hidden.isNamedIn(message)) {
    const kind = /^(UNIQUE|NOT NULL|CHECK|FOREIGN KEY) constraint failed/.exec(message)?.[0] ??
      "SQLite refused the statement";
    return failure(
      "sql_error",
      `${kind}; the details are beyond this grant. Nothing was changed. Check the names and values.`,
    );
  }
  if (/^(out of memory|string or blob too big)/.test(message)) {
    const next = "Ask for less at a time; a row of over 20 MB only the owner can change.";
    return failure("sql_error", `${message}: a value or the work exceeds the memory limit. ${next}`);
  }
  return failure("sql_error", `${message}.${hintFor(message, job, visible)}`);
}
