/** The changed rows: some of each sort on the review, and all of them by paging, by search and one by one. */
import { nameOf } from "../../../db/database.ts";
import { counted } from "../../text.ts";
import { type Content, type Html, html } from "../html.ts";
import { pager } from "../layout.ts";
import { rowPath, tablePath } from "../paths.ts";
import { countOf, type Kind, KINDS, type Reviewed, type Row, type Table, totalOf } from "./reviewed.ts";
import { isChanged, showCount, showField, showKey, shownColumns, showRows } from "./rows.ts";
import { changedIn, type ColumnFilter, countFor, MAX_FOUND, MAX_QUERY_LENGTH, search } from "./search.ts";
import { verbatim } from "./text.ts";

const [ROWS_ON_THE_REVIEW, ROWS_OF_MANY, ROWS_IN_A_PAGE] = [10, 5, 50];
const [TABLES_ON_THE_REVIEW, EXAMPLES_ON_THE_REVIEW] = [20, 20];
/** How long a page of rows, and the page of one value, may spend on finding edits. */
const [ROWS_MS, VALUE_MS] = [500, 3000];

const inTime = (milliseconds: number): number => performance.now() + milliseconds;

/** The first rows, and the first few in which each column changes, the rarest column first. */
function sampleOf(reviewed: Reviewed, at: number, table: Table): Row[] {
  const changes = shownColumns(table).flatMap((i) => table.columns[i]!.changes ?? []).sort((a, b) => a.count - b.count);
  const examples = [...new Set([...changes.map(({ rows }) => rows[0]!), ...changes.flatMap(({ rows }) => rows)])];
  return KINDS.flatMap((kind) => {
    const count = countOf(table, kind);
    const first = Array.from({ length: count > ROWS_ON_THE_REVIEW ? ROWS_OF_MANY : count }, (_, i) => i);
    return reviewed.pick(
      at,
      kind,
      kind === "updated" ? [...first, ...examples.slice(0, EXAMPLES_ON_THE_REVIEW)] : first,
    );
  });
}

function searchForm({ path }: Reviewed, query: string = ""): Html {
  return html`
    <form role="search" action="${path}/search">
      <input type="search" name="q" value="${query}" maxlength="${MAX_QUERY_LENGTH}" required
        aria-label="Search the rows" placeholder="Find a row by key or value">
      <button>Search</button>
    </form>
  `;
}

export function showSample(reviewed: Reviewed): Content {
  const deadline = inTime(ROWS_MS);
  const tables = reviewed.tables.map(([at, table], i) => {
    const all = (count: number, kind?: Kind): Html =>
      html`<a href="${tablePath(reviewed.path, at, { kind })}">See all ${counted(count, "row")} of ${
        nameOf(table)
      }</a>`;
    if (i >= TABLES_ON_THE_REVIEW) return html`<p>${all(totalOf(table))}</p>`;
    const caption = (kind: Kind, shown: number, count: number = countOf(table, kind)): Content => [
      showCount(kind, count),
      shown < count && html`<span>${shown} are shown. ${all(count, kind)}</span>`,
    ];
    return showRows(reviewed, sampleOf(reviewed, at, table), caption, deadline);
  });
  return tables.length > 0 && html`<div class="bar"><h2>Rows</h2>${searchForm(reviewed)}</div>${tables}`;
}

function showPage({ path }: Reviewed, heading: Content, content: Content, beside?: Html): Html {
  return html`
    <p class="back"><a href="${path}">Back to the whole change</a></p>
    <div class="bar"><h1>${heading}</h1>${beside}</div>
    ${content}
  `;
}

export async function showTablePage(
  reviewed: Reviewed,
  at: number,
  page: number,
  kind: Kind | undefined,
  filter: ColumnFilter | undefined,
): Promise<Html | undefined> {
  const table = reviewed.manifest.tables[at];
  const count = !table ? 0 : filter ? countFor(reviewed, at, filter) : kind ? countOf(table, kind) : totalOf(table);
  const [pages, offset] = [Math.ceil(count / ROWS_IN_A_PAGE), (page - 1) * ROWS_IN_A_PAGE];
  if (!table || page < 1 || page > pages) return undefined;
  const rows = filter
    ? await changedIn(reviewed, at, filter, offset, ROWS_IN_A_PAGE)
    : reviewed.slice(at, kind ? [kind] : KINDS, offset, ROWS_IN_A_PAGE);
  const which = filter &&
    html`
      in which <code>${nameOf(table.columns[filter.column]!)}</code> ${filter.emptied ? "is emptied" : "changes"}
    `;
  const range = pages > 1 && `${offset + 1} to ${offset + rows.length} of `;
  return showPage(reviewed, [range, counted(count, "row"), which], [
    showRows(reviewed, rows, showCount, inTime(ROWS_MS)),
    pager(page, pages, (page) => tablePath(reviewed.path, at, { kind, ...filter, page })),
  ], searchForm(reviewed));
}

export async function showSearchPage(reviewed: Reviewed, query: string): Promise<Html> {
  const { byKey, byValue, hasMore } = await search(reviewed, query);
  const [count, deadline] = [byKey.length + byValue.length, inTime(ROWS_MS)];
  const showAll = (heading: string, rows: Row[]): Content =>
    rows.length > 0 && [
      byKey.length > 0 && html`<h2>${heading}</h2>`,
      [...Map.groupBy(rows, ({ at }) => at).values()].map((some) => showRows(reviewed, some, showCount, deadline)),
    ];
  const found = count === 0 ? "No row holds" : hasMore ? "Many rows hold" : counted(count, "row holds", "rows hold");
  return showPage(reviewed, html`${found} <code>${verbatim(query)}</code>`, [
    count === 0 && html`<p class="quiet">No row of this change has that text, before or after.</p>`,
    showAll("As their key", byKey),
    showAll("In a value", byValue),
    hasMore && html`<p class="quiet">These are the first ${MAX_FOUND}. Type more of the value to narrow them.</p>`,
  ], searchForm(reviewed, query));
}

/** With `column`, that one value with nothing cut. */
export function showRowPage(
  reviewed: Reviewed,
  at: number,
  number: number,
  kind: Kind | undefined,
  column: number | undefined,
): Html | undefined {
  const table = reviewed.manifest.tables[at];
  const [row] = table ? reviewed.slice(at, kind ? [kind] : KINDS, number, 1) : [];
  if (!table || !row || (column !== undefined && !shownColumns(table).includes(column))) return undefined;
  const key = html`<a href="${rowPath(reviewed.path, row)}">${showKey(table, row)}</a>`;
  if (column !== undefined) {
    const value = showField(reviewed, row, column, { deadline: inTime(VALUE_MS) });
    const heading = html`<code>${nameOf(table)}.${nameOf(table.columns[column]!)}</code> of ${key}`;
    return showPage(reviewed, heading, html`<div class="value">${value}</div>`, showCount(row.kind, 1));
  }
  const deadline = inTime(ROWS_MS);
  const fields = shownColumns(table).sort((a, b) => +isChanged(table, row, b) - +isChanged(table, row, a)).map((i) => [
    html`<dt>${nameOf(table.columns[i]!)}</dt>`,
    html`<dd>${showField(reviewed, row, i, { link: rowPath(reviewed.path, row, i), deadline })}</dd>`,
  ]);
  const heading = html`<code>${nameOf(table)}</code>, ${showKey(table, row)}`;
  return showPage(reviewed, heading, html`<dl class="box record">${fields}</dl>`, showCount(row.kind, 1));
}
