/** From whatever a job threw to a refusal that says as much as this caller may know, and who has to act. */
import { type Failure, failure } from "../database.ts";
import { didYouMean } from "../nearest.ts";
import { Positioned, Rejection } from "../rejection.ts";
import type { Job } from "./job.ts";
import { OUT_OF_REACH, READS_ONLY } from "./read_guard.ts";
import { fold, namesIn } from "./sql_text.ts";
import type { VisibleSchema } from "./visible_schema.ts";

const UNWRITABLE = /^(table \S+ may not be (modified|dropped|altered)|cannot modify )/;
const CONSTRAINT = /^(UNIQUE|NOT NULL|CHECK|FOREIGN KEY) constraint failed/;
const RAISED_BY_TRIGGER = 1811;
const FILE_FAULTS: [RegExp, string][] = [
  [/^database or disk is full/, "Its disk is full. The owner must free some space"],
  [
    /^(database disk image is malformed|malformed database schema|vtable constructor failed)/,
    "It is damaged. The owner must run `doctor`, and restore it from a backup",
  ],
  [/^file is not a database/, "It is not a SQLite file, or it is encrypted. The owner must check it"],
  [/^disk I\/O error/, "Its disk is full or failing. The owner must run `doctor`"],
  [
    /^unable to open database file/,
    "It, or the journal or WAL files that SQLite makes beside it, cannot be opened. The owner must check that the file can be read and its folder written",
  ],
];

export function isBusy(error: unknown): boolean {
  return error instanceof Error && /^database (table |schema )?is locked/.test(error.message);
}

/** Says what is wrong with the file itself, if that is what the error means. */
export function fileFaultOf(error: unknown): string | undefined {
  if (error instanceof Deno.errors.NotFound) {
    return "there is no such file. The owner must check `database` in the config, or --db";
  }
  const { message } = error as Error;
  const advice = FILE_FAULTS.find(([pattern]) => pattern.test(message))?.[1];
  return advice && `${advice} (${message.split(/ \(|:/)[0]})`;
}

export function isFileFault(error: unknown): boolean {
  return isBusy(error) || fileFaultOf(error) !== undefined;
}

/** Every name that the caller wrote. */
function namesOf(job: Job): Set<string> {
  if (job.op === "query") return namesIn(job.query.sql);
  if (job.op === "describe") return new Set([fold(job.table)]);
  if (job.op === "insert") return new Set([job.insertion.table, ...job.insertion.columns].map(fold));
  const statements = job.op === "keys"
    ? [job.range.statement]
    : "change" in job && "statements" in job.change
    ? job.change.statements
    : [];
  return new Set(
    statements.flatMap((statement) =>
      statement.kind === "sql"
        ? [...namesIn(statement.sql)]
        : [fold(statement.table), ...namesIn("where" in statement ? statement.where : "")]
    ),
  );
}

function hintFor(error: Error & { errcode?: number }, mentioned: Set<string>, visible: VisibleSchema): string {
  if (error.errcode === RAISED_BY_TRIGGER) {
    return " One of the owner's triggers refused it. If you cannot meet that rule, only the owner can change it.";
  }
  const [, kind, name = ""] =
    /^no such (table|column|module|function|collation sequence|tokenizer): (?:.*\.)?(.*)$/s.exec(error.message) ?? [];
  if (name === "generate_series") return " Use WITH RECURSIVE to count.";
  if (kind && !mentioned.has(fold(name))) {
    return " The schema needs that, not your call. The owner must mend the table, view or trigger that names it, or use their own application.";
  }
  if (kind === "table") return didYouMean(name, visible.tables.map(({ name }) => name)) + " list_tables names them.";
  if (kind !== "column") return " Nothing was changed. Correct the call and send it again.";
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

export function explainError(error: unknown, job: Job, path: string, visible: VisibleSchema | undefined): Failure {
  if (error instanceof Positioned) {
    const { code, message } = explainError(error.cause, job, path, visible);
    return failure(code, error.position + message);
  }
  if (error instanceof Rejection) return failure(error.code, error.message);
  if (isBusy(error)) {
    return failure("busy", "Another program has the database locked. Nothing was changed. Call again shortly.");
  }
  const fault = fileFaultOf(error);
  if (fault) return failure("database_unavailable", `Nothing was changed: ${path} cannot be used. ${fault}.`);
  const message = (error as Error).message.replace(/ in .* at offset \d+$/s, "").slice(0, 500);
  if (job.op === "query" && visible && (UNWRITABLE.test(message) || /readonly database/.test(message))) {
    return failure("not_permitted", READS_ONLY);
  }
  if (/readonly database/.test(message)) {
    return failure("not_permitted", `${path} or its folder is read-only. The owner must make it writable.`);
  }
  if (!visible) return failure("database_unavailable", `${path} cannot be read. Ask the owner to run \`doctor\`.`);
  const { hidden, mayRead } = visible;
  const mentioned = namesOf(job);
  // With `only`, a table that is left out must not be told from one that does not exist.
  if (hidden.hasOnly && mayRead && !CONSTRAINT.test(message)) {
    if (/^no such (table|view|index|trigger)/.test(message) || hidden.unlistedAmong(mentioned).length > 0) {
      return failure("not_permitted", OUT_OF_REACH);
    }
  }
  if (UNWRITABLE.test(message)) {
    return failure("not_permitted", "That is a view, or storage of SQLite's own. Name the table that holds the rows.");
  }
  // Errors can quote stored values, as json() does with text that it cannot parse.
  if (!mayRead || hidden.isNamedIn(message)) {
    const kind = CONSTRAINT.exec(message)?.[0] ?? "SQLite refused the statement";
    const rest = "the details are beyond this grant. Nothing was changed. Check the names and values.";
    return failure("sql_error", `${kind}; ${rest}`);
  }
  if (/^(out of memory|string or blob too big)/.test(message)) {
    const next = "Ask for less at a time; a row of over 20 MB only the owner can change.";
    return failure("sql_error", `${message}: a value or the work exceeds the memory limit. ${next}`);
  }
  return failure("sql_error", `${message}.${hintFor(error as Error, mentioned, visible)}`);
}
