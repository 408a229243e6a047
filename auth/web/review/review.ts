/** A rehearsed change, laid out for the person who must decide on it: what matters most comes first. */
import { type Effect, nameOf, type SchemaChange, type Statement, type Value } from "../../../db/database.ts";
import type { Plan, Preview } from "../../store/request.ts";
import { counted } from "../../text.ts";
import { type Content, type Html, html } from "../html.ts";
import { row, table } from "../layout.ts";
import { type Reviewed, showAllTables } from "./rows.ts";
import { verbatim } from "./text.ts";

const OPEN_STATEMENTS = 10;
const OPEN_LENGTH = 1500;

export function showTotals(
  { tables, uncounted = [], broken = [], schema = [] }: Effect,
  reviewed: Reviewed | undefined,
): Html {
  const layouts = [...reviewed?.manifest.tables.entries() ?? []].filter(([, layout]) =>
    layout.deleted + layout.updated + layout.inserted > 0
  );
  const rows = tables.map(({ table, deleted, updated, inserted }) => {
    const at = layouts.find(([, layout]) => nameOf(layout) === table && layout.deleted === deleted)?.[0];
    const name = html`<code>${table}</code>`;
    return row([
      at === undefined ? name : html`<a href="${reviewed!.path}/rows/${at}">${name}</a>`,
      ...[deleted, updated, inserted].map((n) => n ? html`<b>${counted(n, "row")}</b>` : "–"),
    ]);
  });
  const notes = [
    ...broken.map(({ type, name }) => html`<li class="bad">The ${type} <code>${name}</code> stops working.</li>`),
    ...schema.map(({ type, name, change }) => html`<li>The ${type} <code>${name}</code> is ${change}.</li>`),
    ...uncounted.map((name) => html`<li><code>${name}</code> is written too, but its rows cannot be counted.</li>`),
  ];
  return html`${rows.length > 0 && table("Effect", ["Table", "Deleted", "Updated", "Inserted"], rows)}${
    notes.length > 0 && html`<ul>${notes}</ul>`
  }`;
}

/** One column or clause to a line, so that two definitions can be compared however each was laid out. */
function linesOf(sql: string = ""): string[] {
  let depth = 0;
  const laidOut = sql.replace(/'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*\n?|[(),]|\s+/g, (token) => {
    if (token === "(" || token === ")") depth += token === "(" ? 1 : -1;
    const breaks = /^CREATE TABLE/i.test(sql) && depth === (token === ")" ? 0 : 1) && /^[(),]$/.test(token);
    return breaks
      ? (token === ")" ? "\0)" : token === "(" ? "(\0" : "\0")
      : /^\s/.test(token) && !token.includes("\n")
      ? " "
      : token;
  });
  return laidOut.split(/^CREATE TABLE/i.test(sql) ? "\0" : "\n").map((line) => line.trim()).filter(Boolean);
}

function showSchemaChange(change: SchemaChange): Html {
  const [before, after] = [linesOf(change.beforeSql), linesOf(change.afterSql)];
  const lines: Html[] = [];
  const put = (line: string, kind: "del" | "ins" | "same"): number => {
    const text = verbatim(line, true);
    return lines.push(
      kind === "del"
        ? html`<del>- ${text}</del>`
        : kind === "ins"
        ? html`<ins>+ ${text}</ins>`
        : html`<code>  ${text}</code>`,
    );
  };
  let next = 0;
  for (const line of before) {
    const at = after.indexOf(line, next);
    if (at === -1) put(line, "del");
    else {
      for (const added of after.slice(next, at)) put(added, "ins");
      put(line, "same");
      next = at + 1;
    }
  }
  for (const added of after.slice(next)) put(added, "ins");
  const body = change.hidden
    ? html`<p class="quiet">Its definition is left out, because it names hidden columns.</p>`
    : html`<div class="sql diff">${lines}</div>`;
  return html`<h3>${change.type} <code>${nameOf(change)}</code></h3>${body}`;
}

function literal(value: Value): string {
  if (typeof value === "string") return `'${value.replaceAll("'", "''")}'`;
  if (value === null) return "NULL";
  return typeof value === "object"
    ? String(value.integer ?? value.real ?? `blob, in base64: ${value.blob}`)
    : String(value);
}

function folded(text: string, source: boolean): Html {
  const whole = html`<code>${verbatim(text, source)}</code>`;
  if (text.length <= OPEN_LENGTH) return whole;
  return html`<details><summary>Open in full (${counted(text.length, "character")}): <code>${
    text.slice(0, 80).toWellFormed()
  }…</code></summary>${whole}</details>`;
}

function showStatement(statement: Statement): Html {
  const sql = statement.kind === "sql"
    ? statement.sql
    : statement.kind === "drop"
    ? `DROP TABLE ${statement.table}`
    : `${statement.kind === "delete" ? "DELETE FROM" : "UPDATE"} ${statement.table} WHERE ${statement.where}`;
  const values: [Content, Value][] = [
    ...("params" in statement ? statement.params : []).map((
      value,
      i,
    ): [Content, Value] => [`Parameter ${i + 1}`, value]),
    ...Object.entries("set" in statement ? statement.set : {}).map((
      [name, value],
    ): [Content, Value] => [html`Set <code>${name}</code>`, value]),
  ];
  return html`
    <li>
      <div class="sql">${folded(sql, true)}</div>
      ${values.length > 0 && html`<dl>${
        values.map(([name, value]) =>
          html`
            <dt>${name}</dt>
            <dd>${folded(literal(value), false)}</dd>
          `
        )
      }</dl>`}
    </li>
  `;
}

/** Without `reviewed`, the visitor may see no stored value. */
export function showReview(
  { effect, copyDays }: Plan,
  preview: Preview,
  facts: Html,
  reviewed: Reviewed | undefined,
): Html {
  const { proposal, undoes, irreversible, warnings, doubts } = preview;
  const { statements, reason } = "statements" in proposal ? proposal : { statements: [], reason: undefined };
  const schema = reviewed?.manifest.schema ?? [];
  const [first, rest] = [statements.slice(0, OPEN_STATEMENTS), statements.slice(OPEN_STATEMENTS)].map((some) =>
    some.map(showStatement)
  );
  return html`
    ${copyDays === null &&
      html`<p class="warning">No copy will be kept. This change cannot be undone. ${irreversible}</p>`}
    ${reviewed && doubts.map((doubt) => html`<p class="warning">${doubt.text} Approve only if it is the same one.</p>`)}
    ${warnings.map((warning) => html`<p class="warning">${warning}</p>`)}
    <h2>What will happen, cascades and triggers included</h2>
    ${showTotals(effect, reviewed)}
    ${facts}
    ${reason && html`<h2>The agent's reason, which nobody has checked</h2><q>${verbatim(reason, true)}</q>`}
    ${undoes && html`<h2>It undoes this change</h2><q>${undoes}</q>`}
    ${schema.length > 0 && html`<h2>Schema</h2>${schema.map(showSchemaChange)}`}
    ${statements.length > 0 && html`
      <h2>SQL</h2>
      <ol class="statements">${first}</ol>
    `}
    ${rest!.length > 0 && html`
      <details>
        <summary>Open the other ${counted(rest!.length, "statement")}</summary>
        <ol class="statements" start="${OPEN_STATEMENTS + 1}">${rest}</ol>
      </details>
    `}
    ${reviewed && showAllTables(reviewed)}
    <p>
      ${copyDays !== null &&
        `A copy of these rows is kept on this machine for ${counted(copyDays, "day")}, and an undo puts them back.`}
      If the rows change before the agent acts, nothing runs and you are asked again.
    </p>
  `;
}
