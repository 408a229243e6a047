/** The statements of a change, and its definitions before and after. */
import { diffArrays } from "diff";
import { nameOf, type SchemaChange, type Statement, type Value } from "../../../db/database.ts";
import { counted } from "../../text.ts";
import { type Content, type Html, html } from "../html.ts";
import { countCharacters, verbatim } from "./text.ts";

const OPEN_STATEMENTS = 10;
const [OPEN_SQL, OPEN_VALUE] = [1500, 300];
const MAX_EDITED_LINES = 500;

/** One column or clause to a line, so that two definitions can be compared however each was laid out. */
function linesOf(sql: string = ""): string[] {
  if (!/^CREATE TABLE/i.test(sql)) return sql.split("\n").map((line) => line.trimEnd()).filter(Boolean);
  let depth = 0;
  const laidOut = sql.replace(/'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*\n?|[(),]|\s+/g, (token) => {
    if (token === "(" && ++depth === 1) return "(\0";
    if (token === ")" && --depth === 0) return "\0)";
    if (token === "," && depth === 1) return "\0";
    return /^\s/.test(token) ? " " : token;
  });
  return laidOut.split("\0").map((line) => line.trim()).filter(Boolean)
    .map((line, i) => i === 0 || line.startsWith(")") ? line : `  ${line}`);
}

export function showSchemaChange(change: SchemaChange): Html {
  const [before, after] = [linesOf(change.beforeSql), linesOf(change.afterSql)];
  const pieces = diffArrays(before, after, { maxEditLength: MAX_EDITED_LINES }) ??
    [{ value: before, removed: true, added: false }, { value: after, removed: false, added: true }];
  const lines = pieces.flatMap(({ value, removed, added }) =>
    value.map((line) => verbatim(line, true)).map((text) =>
      removed ? html`<del>- ${text}</del>` : added ? html`<ins>+ ${text}</ins>` : html`<code>  ${text}</code>`
    )
  );
  const body = change.hidden
    ? html`<p class="caption">Its definition is left out, because it names hidden columns.</p>`
    : html`<div class="diff">${lines}</div>`;
  return html`<section class="box"><h3>${change.type} <code>${nameOf(change)}</code></h3>${body}</section>`;
}

function literal(value: Value): string {
  if (typeof value === "string") return `'${value.replaceAll("'", "''")}'`;
  if (value === null) return "NULL";
  return typeof value === "object"
    ? String(value.integer ?? value.real ?? `blob, in base64: ${value.blob}`)
    : String(value);
}

function folded(text: string, whole: Content, limit: number, own: string = text): Html {
  if (text.length <= limit) return html`<code>${whole}</code>`;
  const start = html`<code>${verbatim(text.slice(0, 80).toWellFormed(), true)}…</code>`;
  const label = `Open in full (${counted(countCharacters(own), "character")})`;
  return html`<details><summary>${label}: ${start}</summary><code>${whole}</code></details>`;
}

/** Pieces of SQL and, at the odd positions, values. In a value a line break is not only layout. */
function piecesOf(statement: Statement): string[] {
  if (statement.kind === "sql") return [statement.sql];
  const name = (text: string): string =>
    /^[\p{L}_][\p{L}\p{N}_.]*$/u.test(text) ? text : `"${text.replaceAll('"', '""')}"`;
  const table = name(statement.table);
  if (statement.kind === "drop") return [`DROP TABLE ${table}`];
  if (statement.kind === "delete") return [`DELETE FROM ${table} WHERE ${statement.where}`];
  const set = Object.entries(statement.set).flatMap(([column, value], i) => [
    `${i === 0 ? `UPDATE ${table} SET` : ","} ${name(column)} = `,
    literal(value),
  ]);
  return [...set, ` WHERE ${statement.where}`];
}

function showStatement(statement: Statement): Html {
  const pieces = piecesOf(statement);
  const params = ("params" in statement ? statement.params : []).map((value, i) => [
    html`<dt>Parameter ${i + 1}</dt>`,
    html`<dd>${
      folded(literal(value), verbatim(literal(value)), OPEN_VALUE, typeof value === "string" ? value : undefined)
    }</dd>`,
  ]);
  const sql = folded(pieces.join(""), pieces.map((piece, i) => verbatim(piece, i % 2 === 0)), OPEN_SQL);
  return html`
    <li>
      <div>${sql}${params.length > 0 && html`<dl>${params}</dl>`}</div>
    </li>
  `;
}

export function showStatements(statements: Statement[]): Html {
  const [first, rest] = [statements.slice(0, OPEN_STATEMENTS), statements.slice(OPEN_STATEMENTS)];
  return html`
    <div class="box statements">
      <ol>${first.map(showStatement)}</ol>
      ${rest.length > 0 && html`
        <details>
          <summary>Open the other ${counted(rest.length, "statement")}</summary>
          <ol>${rest.map(showStatement)}</ol>
        </details>
      `}
    </div>
  `;
}
