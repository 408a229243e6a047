/** A rehearsed change, laid out for the person who must decide on it. */
import type { Effect, Preview } from "../../effect.ts";
import { counted } from "../../text.ts";
import { type Html, html } from "../html.ts";
import { row, table } from "../layout.ts";

function showEffect({ tables, uncounted = [], dropped = [], broken = [] }: Effect): Html {
  const rows = tables.map(({ table, deleted, updated, inserted }) =>
    row([
      html`<code>${table}</code>`,
      ...[deleted, updated, inserted].map((n) => n ? html`<b>${counted(n, "row")}</b>` : "–"),
    ])
  );
  const notes = [
    ...uncounted.map((name) => html`<li><code>${name}</code> is written too, but its rows cannot be counted.</li>`),
    ...dropped.map(({ type, name }) => html`<li>The ${type} <code>${name}</code> is dropped with it.</li>`),
    ...broken.map(({ type, name }) => html`<li>The ${type} <code>${name}</code> stops working.</li>`),
  ];
  return html`
    <h2>What will happen, cascades and triggers included</h2>
    ${table("Effect", ["Table", "Deleted", "Updated", "Inserted"], rows)}
    ${notes.length > 0 && html`<ul>${notes}</ul>`}
  `;
}

function showSample({ table: name, columns, rows }: Preview["samples"][number], effect: Effect): Html {
  const counts = effect.tables.find(({ table }) => table === name)!;
  const shown = rows.map(({ before, after }) =>
    row([
      after ? "updated" : "deleted",
      ...before.map((old, i) =>
        after && after[i] !== old ? html`<del>${old}</del> → <ins>${after[i]}</ins>` : html`<code>${old}</code>`
      ),
    ])
  );
  return html`
    <h2><code>${name}</code>: ${rows.length} of ${counted(counts.deleted + counts.updated, "row")}</h2>
    ${table(`Rows of ${name}`, ["Will be", ...columns], shown)}
  `;
}

export function showPreview({ effect, where, params, set, samples, copyDays }: Preview): Html {
  const values = [
    ...params.map((value, i) =>
      html`
        <dt>Parameter ${i + 1}</dt>
        <dd><code>${value}</code></dd>
      `
    ),
    ...set.map(([column, value]) =>
      html`
        <dt>Set <code>${column}</code></dt>
        <dd><code>${value}</code></dd>
      `
    ),
  ];
  const copy = copyDays === null
    ? html`<p class="warning">No copy will be kept. This change cannot be undone.</p>`
    : html`
      <p>
        A copy of these rows is kept on this machine for ${counted(copyDays, "day")}, and <code>restore</code> puts them
        back. If the rows change before the agent acts, nothing runs and you are asked again.
      </p>
    `;
  return html`
    ${showEffect(effect)}
    ${where !== undefined && html`
      <h2>Rows where</h2>
      <p class="sql"><code>${where}</code></p>
    `}
    ${values.length > 0 && html`<dl>${values}</dl>`}
    ${samples.map((sample) => showSample(sample, effect))}
    ${copy}
  `;
}
