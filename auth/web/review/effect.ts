/** What a change does, in numbers: first what is lost or unusual, then every table and every changed column. */
import { type ColumnLayout, type Effect, nameOf, showCell, type TableEffect } from "../../../db/database.ts";
import { counted } from "../../text.ts";
import { type Content, type Html, html } from "../html.ts";
import { tablePath } from "../paths.ts";
import type { Kind, Reviewed, Table } from "./reviewed.ts";
import { showCount, SHOWN_KINDS } from "./rows.ts";
import { shortened } from "./text.ts";

/** A column that changes in no more than this share of the updated rows stands out. */
const RARE = 0.1;
/** Of the findings of one sort. The list of tables below them has the rest. */
const MAX_FINDINGS = 6;

const code = (name: string): Html => html`<code>${name}</code>`;
const link = (address: string | undefined, text: Content): Content =>
  address ? html`<a href="${address}">${text}</a>` : text;

/** A table that is dropped and made again is there twice. */
function find(reviewed: Reviewed | undefined, { table: name, deleted }: TableEffect): [number, Table] | [] {
  return reviewed?.tables.find(([, table]) => nameOf(table) === name && table.deleted === deleted) ?? [];
}

function some(findings: Content[], rest: string): Content[] {
  const left = findings.length - MAX_FINDINGS;
  return left > 1 ? [...findings.slice(0, MAX_FINDINGS), `And ${left} more ${rest}, listed below.`] : findings;
}

/** Without `reviewed`, the visitor may see only what the effect says. */
export function lossesIn(
  { tables, schema = [], broken = [], lost: unshown = [] }: Effect,
  reviewed: Reviewed | undefined,
): Content[] {
  const gone = schema.filter(({ type, change }) => type === "table" && change === "dropped").map(({ name }) => name);
  const columns = [...reviewed?.manifest.tables.entries() ?? []].flatMap(([at, table]) =>
    table.columns.flatMap(({ before, after, implicit, hidden, changes }, column) => {
      if (after !== undefined || implicit || hidden || !table.before || !table.after || table.parentOf) return [];
      if (unshown.some((loss) => loss.table === table.before && loss.column === before)) return [];
      const lost = counted(changes?.count ?? 0, "value is", "values are");
      const address = changes && tablePath(reviewed!.path, at, { column });
      return html`Drops ${code(before!)} from ${code(table.after)}; ${link(address, `${lost} lost`)}.`;
    })
  );
  const rows = tables.filter(({ deleted }) => deleted > 0).sort((a, b) => b.deleted - a.deleted).map((counts) => {
    const [at, table] = find(reviewed, counts);
    const address = table && tablePath(reviewed!.path, at!, { kind: "deleted" });
    const [name, count] = [code(counts.table), link(address, counted(counts.deleted, "row"))];
    if (gone.includes(counts.table)) return html`Drops the table ${name} with its ${count}.`;
    return html`Deletes ${count} from ${name}${table?.direct === false && ", through a cascade or a trigger"}.`;
  });
  return [
    ...unshown.map(({ table, column, count }) =>
      column === undefined
        ? html`The rows of ${code(table)} are too many to show.`
        : html`Drops ${code(column)} from ${code(table)}; ${
          counted(count, "value is", "values are")
        } lost, and not shown.`
    ),
    ...some(columns, "dropped columns"),
    ...some(rows, "tables that lose rows"),
    ...broken.map(({ type, name }) => html`The ${type} ${code(name)} stops working.`),
  ];
}

function oddityOf({ path }: Reviewed, at: number, table: Table, column: number): Content[] {
  const { before, after, changes, hidden, byTrigger, computed } = table.columns[column]!;
  if (!changes || hidden || before === undefined || after === undefined) return [];
  const name = code(`${nameOf(table)}.${after}`);
  const rows = (count: number, emptied?: boolean): Content =>
    link(tablePath(path, at, { column, emptied }), counted(count, "row"));
  const isRare = changes.count <= table.updated * RARE;
  if (changes.emptied > 0) {
    return [html`${byTrigger ? "A trigger empties" : "Empties"} ${name} in ${rows(changes.emptied, true)}.`];
  }
  if (table.keyed !== false && table.key.includes(column)) {
    return [html`Changes the key ${name} of ${rows(changes.count)}.`];
  }
  // A stamp of the time on every row is the most usual trigger of all.
  if (byTrigger && (isRare || !computed)) return [html`A trigger changes ${name} in ${rows(changes.count)}.`];
  return isRare ? [html`${name} changes in only ${rows(changes.count)} of ${counted(table.updated, "row")}.`] : [];
}

export function odditiesIn({ uncounted = [] }: Effect, reviewed: Reviewed | undefined): Content[] {
  const columns = reviewed?.tables.flatMap(([at, table]) =>
    table.columns.flatMap((_, column) => oddityOf(reviewed, at, table, column))
  );
  return [
    ...some(columns ?? [], "columns"),
    ...uncounted.map((name) => html`${code(name)} is written too, but its rows cannot be counted.`),
  ];
}

function showColumn({ before, after, changes, fill, hidden, implicit }: ColumnLayout, address: string): Content {
  if (hidden || implicit) return undefined;
  const isFilled = before === undefined && fill !== undefined && fill !== "null";
  const notes = [
    after === undefined ? "dropped" : before === undefined ? "new" : before !== after && html`was ${code(before)}`,
    changes && counted(changes.count, "row"),
    isFilled && html`<code>${shortened(showCell(fill), 40)}</code> in every ${changes && "other "}row`,
  ].filter(Boolean).map((note, i) => [i > 0 && ", ", note]);
  return notes.length > 0 && html`<li>${link(changes && address, code(after ?? before!))} <span>${notes}</span></li>`;
}

function showTable(
  name: string,
  counts: Partial<Record<Kind, number>>,
  columns: Content[],
  of?: [string, number],
): Html {
  const kinds = SHOWN_KINDS.filter((kind) => counts[kind])
    .map((kind) => link(of && tablePath(...of, { kind }), showCount(kind, counts[kind]!)));
  return html`
    <li>
      <b>${code(name)}</b> <span class="counts">${kinds}</span>
      ${columns.some(Boolean) && html`<ul class="columns" aria-label="Changed columns of ${name}">${columns}</ul>`}
    </li>
  `;
}

export function showTotals({ tables, schema = [] }: Effect, reviewed: Reviewed | undefined): Content {
  const listed = reviewed?.manifest.tables.flatMap((table, at) => {
    const columns = table.before === undefined || table.after === undefined || table.parentOf
      ? []
      : table.columns.map((layout, column) => showColumn(layout, tablePath(reviewed.path, at, { column })));
    const isTouched = SHOWN_KINDS.some((kind) => table[kind]) || columns.some(Boolean);
    return isTouched ? showTable(nameOf(table), table, columns, [reviewed.path, at]) : [];
  });
  const items = [
    ...listed?.length ? listed : tables.map((counts) => showTable(counts.table, counts, [])),
    ...schema.map(({ type, name, change }) => html`<li><span>The ${type} ${code(name)} is ${change}.</span></li>`),
  ];
  return items.length > 0 && html`<ul class="box totals" aria-label="Effect">${items}</ul>`;
}
