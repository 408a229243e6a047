/** The changed rows: a few of each table on the review, all of them by paging, and any value in full. */
import { type Manifest, nameOf, type RowChange, type RowKind, showCell } from "../../../db/database.ts";
import { counted } from "../../text.ts";
import { type Content, type Html, html } from "../html.ts";
import { pager, row, table } from "../layout.ts";
import { showText } from "./text.ts";

const ROWS_ON_THE_REVIEW = 10;
const TABLES_ON_THE_REVIEW = 20;
const ROWS_IN_A_PAGE = 50;
const KINDS: RowKind[] = ["updated", "deleted", "inserted"];

export interface Reviewed {
  manifest: Manifest;
  rows(layout: number, kind: RowKind, offset: number, limit: number): Iterable<RowChange>;
  /** Where the review is. */
  path: string;
  /** These are the rows as they were committed, and no longer a rehearsal's. */
  done: boolean;
}

type Layout = Manifest["tables"][number];
type Numbered = RowChange & { kind: RowKind; number: number };

const sizeOf = (layout: Layout): number => layout.deleted + layout.updated + layout.inserted;

/** A table's rows are numbered through all its kinds. */
function read(reviewed: Reviewed, at: number, offset: number, limit: number): Numbered[] {
  const found: Numbered[] = [];
  let start = 0;
  for (const kind of KINDS) {
    const rows = reviewed.rows(at, kind, Math.max(0, offset - start), limit - found.length);
    for (const change of found.length < limit ? rows : []) {
      found.push({ ...change, kind, number: offset + found.length });
    }
    start += reviewed.manifest.tables[at]![kind];
  }
  return found;
}

function showValue(
  { done }: Reviewed,
  layout: Layout,
  { kind, before, after }: Numbered,
  i: number,
  link?: string,
): Content {
  const column = layout.columns[i]!;
  const [old, now] = [
    column.before === undefined ? undefined : before?.[i],
    column.after === undefined ? undefined : after?.[i],
  ]
    .map((cell) => cell === undefined ? undefined : showCell(cell));
  const plain = (text: string | undefined): Content =>
    text === undefined ? "–" : html`<code>${showText(text, undefined, link)}</code>`;
  if (!done && now !== undefined && column.computed?.includes(kind)) {
    const example = html`<span class="quiet">in the rehearsal: ${plain(now)}</span>`;
    return html`${
      old !== undefined && html`<del>${showText(old, undefined, link)}</del>`
    }<em>computed when it runs</em>${example}`;
  }
  if (kind !== "updated" || old === now) return plain(old ?? now);
  // Part of a number means nothing by itself.
  const against = (other: string | undefined): string | undefined =>
    old?.endsWith("'") && now?.endsWith("'") ? other : undefined;
  return [
    old === undefined ? html`<em>new column</em>` : html`<del>${showText(old, against(now), link)}</del>`,
    now === undefined ? html`<em>column dropped</em>` : html`<ins>${showText(now, against(old), link)}</ins>`,
  ];
}

function showTable(reviewed: Reviewed, at: number, offset: number, limit: number): Html {
  const layout = reviewed.manifest.tables[at]!;
  const { columns, key } = layout;
  const rows = read(reviewed, at, offset, limit);
  const isChanged = (i: number): boolean =>
    rows.some(({ before, after }) =>
      before && after && (before[i] !== after[i] || columns[i]!.computed?.includes("updated"))
    );
  const rank = (i: number): number => key.includes(i) ? 0 : isChanged(i) ? 1 : 2;
  const shown = [...columns.keys()].filter((i) => !columns[i]!.hidden && (!columns[i]!.implicit || key.includes(i)))
    .sort((a, b) => rank(a) - rank(b));
  // A wide table scrolls sideways, so a changed column can be out of sight.
  const changed = shown.filter(isChanged).map((i) => nameOf(columns[i]!));
  const name = nameOf(layout);
  const range = offset > 0 ? `${offset + 1} to ${offset + rows.length}` : rows.length;
  const withheld = columns.filter(({ hidden }) => hidden).length;
  return html`
    <h2><code>${name}</code>: ${range} of ${counted(sizeOf(layout), "row")}</h2>
        ${changed.length > 0 && html`<p class="quiet">Changed in these rows: <code>${changed.join(", ")}</code></p>`}
    ${table(
      `Rows of ${name}`,
      ["", ...shown.map((i) => nameOf(columns[i]!))],
      rows.map((change) =>
        row([
          html`<span class="${change.kind}">${change.kind}</span>`,
          ...shown.map((i) =>
            showValue(reviewed, layout, change, i, `${reviewed.path}/rows/${at}/${change.number}/${i}`)
          ),
        ])
      ),
      "rows",
    )}
    ${withheld > 0 &&
      html`<p class="quiet">Left out: ${
        counted(withheld, "column")
      } that the setting <code>hide</code> keeps from agents.</p>`}
  `;
}

export function showAllTables(reviewed: Reviewed): Html {
  const tables = [...reviewed.manifest.tables.entries()].filter(([, layout]) => sizeOf(layout) > 0);
  const all = ([at, layout]: [number, Layout]): Html =>
    html`<p><a href="${reviewed.path}/rows/${at}">See all ${counted(sizeOf(layout), "row")} of ${
      nameOf(layout)
    }</a></p>`;
  return html`${
    tables.map(([at, layout], i) => [
      i < TABLES_ON_THE_REVIEW && showTable(reviewed, at, 0, ROWS_ON_THE_REVIEW),
      (i >= TABLES_ON_THE_REVIEW || sizeOf(layout) > ROWS_ON_THE_REVIEW) && all([at, layout]),
    ])
  }`;
}

const back = ({ path }: Reviewed): Html => html`<p><a href="${path}">Back to the whole change</a></p>`;

export function showTablePage(reviewed: Reviewed, at: number, page: number): Html | undefined {
  const layout = reviewed.manifest.tables[at];
  const pages = layout ? Math.ceil(sizeOf(layout) / ROWS_IN_A_PAGE) : 0;
  if (!Number.isInteger(page) || page < 1 || page > pages) return undefined;
  const links = pager(page, pages, (number) => `${reviewed.path}/rows/${at}?page=${number}`);
  return html`${back(reviewed)}${showTable(reviewed, at, (page - 1) * ROWS_IN_A_PAGE, ROWS_IN_A_PAGE)}${links}`;
}

export function showValuePage(reviewed: Reviewed, at: number, number: number, i: number): Html | undefined {
  const layout = reviewed.manifest.tables[at];
  const column = layout?.columns[i];
  if (!column || column.hidden || !Number.isInteger(number) || number < 0 || number >= sizeOf(layout)) return undefined;
  const [change] = read(reviewed, at, number, 1);
  return html`
    ${back(reviewed)}
    <h1><code>${nameOf(layout)}.${nameOf(column)}</code> in row ${number + 1}, ${change!.kind}</h1>
    <div class="value">${showValue(reviewed, layout, change!, i)}</div>
  `;
}
