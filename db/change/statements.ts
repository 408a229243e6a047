/** What the engines say alike about the statements of a change. */
import type { Access, Insertion, Statement } from "../database.ts";
import { Rejection } from "../rejection.ts";
import { isFromScript } from "./script.ts";

/** SQL as tokens without spaces or comments. A name is folded and unquoted, and text keeps its quotes. */
export type Words = string[];

export const BEYOND_REACH = "This change would reach data that the owner keeps from agents. Ask the owner to make it.";

export const ONLY_CHANGES = "A change holds INSERT, UPDATE, DELETE, CREATE, ALTER and DROP, with no temporary " +
  "objects or extensions. To read, use run_query.";

/** `what` is a kind of statement or one of its clauses, such as "create function". */
export function notInAChange(what: string, statement: Statement): Rejection {
  const next = /^(begin|start|commit|end|rollback|abort|savepoint|release)\b/.test(what)
    ? isFromScript(statement)
      ? "A script runs as one transaction, and may hold only a plain BEGIN with its COMMIT."
      : "It is one transaction already, so leave out BEGIN and COMMIT."
    : /^(select|values|table|explain|show)$/.test(what)
    ? "To read, use run_query."
    : "Leave it out, or ask the owner to run it.";
  return new Rejection("not_permitted", `${what.slice(0, 60).toUpperCase()} is not allowed in a change. ${next}`);
}

export function requireScope({ scopes }: Access, scope: string): void {
  if (scopes.includes(scope)) return;
  throw new Rejection("insufficient_scope", `This call needs ${scope}, which the grant lacks.`);
}

/** The start of a refusal that is about one statement. A tool that takes no SQL has no positions to speak of. */
export function positionOf(statements: Statement[], index: number): string {
  const statement = statements[index];
  if (statement?.kind !== "sql") return "";
  return `Statement ${index + 1} of ${statements.length}${statement.line ? `, line ${statement.line}` : ""}: `;
}

export function tooLarge(cause: string): Rejection {
  const next = "Send it as one UPDATE or DELETE in apply_changes with batch_rows, such as 5000, or change fewer rows.";
  return new Rejection("not_permitted", `${cause}, too much for one transaction. Nothing was changed. ${next}`);
}

/** Above this, working through a table keeps the application waiting for more than a moment. */
export const BIG_ROWS = 250_000;

export function notRehearsedOn(tables: string[]): string {
  return `The rows of ${
    [...new Set(tables)].join(", ")
  } are too many to rehearse this on without stalling the application, ` +
    "so it is checked and not rehearsed there. If a row does not fit, the change fails as a whole.";
}

export function nothingChanged(statements: Statement[], skipped: string | undefined): Rejection {
  if (statements.every(isFromScript)) {
    return new Rejection("nothing_matched", "The script changes no row and no definition, so nobody was asked.");
  }
  const cause = skipped ??
    (statements[0]?.kind === "sql" ? "No row matches, or each already holds those values" : "No row matches");
  const next = skipped ? "" : " Check the predicate.";
  return new Rejection("nothing_matched", `${cause}, so nothing was changed and nobody was asked.${next}`);
}

/** `set` takes values. Text that reads like a formula is refused for a number, and otherwise gets a warning. */
export function checkLiterals(set: Record<string, unknown>, columns: { name: string; numeric: boolean }[]): string[] {
  return Object.entries(set).flatMap(([given, value]) => {
    const column = columns.find(({ name }) => name.toLowerCase() === given.toLowerCase());
    if (typeof value !== "string" || !column || value.length > 200) return [];
    const words = value.toLowerCase().split(/[^\p{L}\p{N}_]+/u);
    const name = JSON.stringify(column.name);
    if (column.numeric && words.includes(column.name.toLowerCase())) {
      const message = `set takes values, not expressions: the new ${name} would be literal text. Use apply_changes.`;
      throw new Rejection("invalid_arguments", message);
    }
    const isFormula = /^(\w+\(.*\)|current_(timestamp|date|time))$/is.test(value.trim()) ||
      (/\|\||[+*]/.test(value) && columns.some(({ name }) => words.includes(name.toLowerCase())));
    return isFormula
      ? `The new ${name} is literal text, and is not computed. For an expression use apply_changes.`
      : [];
  });
}

/** Returns the start of a refusal that is about one of the rows. */
export function checkRowLengths({ columns, rows }: Insertion): (index: number) => string {
  const position = (index: number): string => rows.length > 1 ? `Row ${index + 1} of ${rows.length}: ` : "";
  const odd = rows.findIndex(({ length }) => length !== columns.length);
  if (odd === -1) return position;
  const message = `${position(odd)}It has ${
    rows[odd]!.length
  } values for ${columns.length} columns. Give one for each.`;
  throw new Rejection("invalid_arguments", message);
}

export function explainRemoval(triggers: string[]): string {
  const cause = triggers.length > 0
    ? `the trigger ${[...new Set(triggers)].slice(0, 5).join(" and ")}`
    : "a trigger or rule";
  return `Inserting there makes ${cause} delete or replace rows, which db:write never does. ` +
    "Use apply_changes, which the human confirms.";
}
