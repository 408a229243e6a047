/** Rows of one table. They are a grid where that fits, and otherwise each row's values wrap beside its key. */
import { nameOf } from "../../../db/database.ts";
import { counted } from "../../text.ts";
import { type Content, type Html, html } from "../html.ts";
import { rowPath } from "../paths.ts";
import type { Kind, Reviewed, Row, Table } from "./reviewed.ts";
import { type Room, showChange, showValue } from "./value.ts";

/** In characters: what a grid may take of a phone's screen and of a laptop's, and what one value takes before it wraps. */
const [PHONE_WIDTH, GRID_WIDTH, CELL_WIDTH] = [34, 104, 56];
/** How many unchanged columns of a wide row are shown without being asked for. */
const CONTEXT = { updated: 2, deleted: 10, inserted: 10, skipped: 10 };
const CONTEXT_LENGTH = 50;
const SIGNS = { updated: "~", deleted: "−", inserted: "+", skipped: "×" };

/** What is lost comes first. */
const KIND_NAMES: Record<Kind, string> = {
  deleted: "deleted",
  skipped: "left out",
  updated: "updated",
  inserted: "inserted",
};
export const SHOWN_KINDS = Object.keys(KIND_NAMES) as Kind[];

export function shownColumns({ columns, key }: Table): number[] {
  return [...columns.keys()].filter((i) => !columns[i]!.hidden && (!columns[i]!.implicit || key.includes(i)));
}

function keyColumns(table: Table): number[] {
  const { key, keyed, columns } = table;
  return key.filter((i) => !columns[i]!.hidden && (keyed !== false || columns[i]!.implicit));
}

function sidesOf({ columns }: Table, { before, after }: Row, i: number): [string | undefined, string | undefined] {
  const column = columns[i]!;
  return [column.before === undefined ? undefined : before?.[i], column.after === undefined ? undefined : after?.[i]];
}

export function isChanged(table: Table, row: Row, i: number): boolean {
  if (row.kind !== "updated") return false;
  return row.before![i] !== row.after![i] || table.columns[i]!.computed?.includes("updated") === true;
}

/** Such as `id 7`. A row with no key goes by its number. */
export function showKey(table: Table, row: Row): Content {
  const parts = keyColumns(table).map((i) =>
    html`${nameOf(table.columns[i]!)} ${showValue((row.before ?? row.after)![i]!, undefined)}`
  );
  return parts.length > 0 ? parts.map((part, i) => [i > 0 && ", ", part]) : `row ${row.number + 1}`;
}

export function showField({ manifest, done }: Reviewed, row: Row, i: number, room: Room): Content {
  const table = manifest.tables[row.at]!;
  const [old, now] = sidesOf(table, row, i);
  if (!done && now !== undefined && table.columns[i]!.computed?.some((kind) => kind === row.kind)) {
    const was = old !== undefined && html`<del>${showValue(old, room.link)}</del>`;
    const example = html`<span class="more">in the rehearsal: ${showValue(now, room.link)}</span>`;
    return html`<span class="pair">${was}<em>computed when it runs</em></span>${example}`;
  }
  if (row.kind === "updated" && old !== now) return showChange(old, now, room);
  const cell = old ?? now;
  return cell === undefined ? "–" : showValue(cell, room.link, row.kind === "updated" ? CONTEXT_LENGTH : undefined);
}

function widthOf(table: Table, rows: Row[], i: number): number {
  const widths = rows.map((row) => {
    const [old = 0, now = 0] = sidesOf(table, row, i).map((cell) => cell?.length);
    return isChanged(table, row, i) && old + now < CELL_WIDTH / 2 ? old + now + 5 : Math.max(old, now);
  });
  return Math.min(CELL_WIDTH, Math.max(nameOf(table.columns[i]!).length, ...widths));
}

/** `rows` are all of one kind. */
function showGrid(reviewed: Reviewed, rows: Row[], deadline: number): Html {
  const { at, kind } = rows[0]!;
  const table = reviewed.manifest.tables[at]!;
  const [key, all] = [keyColumns(table), shownColumns(table)];
  const changed = all.filter((i) => !key.includes(i) && rows.some((row) => isChanged(table, row, i)));
  const others = all.filter((i) => !key.includes(i) && !changed.includes(i));
  const width = all.reduce((sum, i) => sum + widthOf(table, rows, i) + 3, 0);
  const size = width > GRID_WIDTH ? "wide" : width > PHONE_WIDTH ? "medium" : "small";
  const folded = size !== "wide" || others.length < CONTEXT[kind] + 2 ? [] : others.splice(CONTEXT[kind]);
  const [shown, name] = [[...key, ...changed, ...others], (i: number): string => nameOf(table.columns[i]!)];

  const showRow = (row: Row): Html => {
    const field = (i: number): Content =>
      showField(reviewed, row, i, { link: rowPath(reviewed.path, row, i), deadline });
    const cell = (i: number): Html => {
      const role = key.includes(i) ? "key" : kind === "updated" && !isChanged(table, row, i) ? "context" : "";
      const isLong = sidesOf(table, row, i).some((side) => side && side.length > CELL_WIDTH);
      return html`<td class="${role} ${isLong && "long"}" data-label="${name(i)}">${field(i)}</td>`;
    };
    const rest = folded.map((i) =>
      html`
        <div>
          <dt>${name(i)}</dt>
          <dd>${field(i)}</dd>
        </div>
      `
    );
    const label = counted(folded.length, kind === "updated" ? "more unchanged column" : "more column");
    return html`
      <tr>
        <td class="sign"><a href="${rowPath(reviewed.path, row)}" title="Open this row"
          aria-label="Open this ${KIND_NAMES[kind]} row">${SIGNS[kind]}</a></td>
        ${shown.map(cell)}
        ${rest.length > 0 && html`
          <td class="rest">
            <details>
              <summary>${label}</summary>
              <dl>${rest}</dl>
            </details>
          </td>
        `}
      </tr>
    `;
  };
  return html`
    <div class="grid ${size}">
      <table class="rows ${kind}">
        <thead>
          <tr><th></th>${shown.map((i) => html`<th scope="col">${name(i)}</th>`)}</tr>
        </thead>
        <tbody>${rows.map(showRow)}</tbody>
      </table>
    </div>
  `;
}

/** `caption` stands above the rows of each kind. */
export function showRows(
  reviewed: Reviewed,
  rows: Row[],
  caption: (kind: Kind, shown: number) => Content,
  deadline: number,
): Html {
  const table = reviewed.manifest.tables[rows[0]!.at]!;
  const withheld = table.columns.filter(({ hidden }) => hidden).length;
  const kinds = SHOWN_KINDS.map((kind) => rows.filter((row) => row.kind === kind)).filter(({ length }) => length > 0);
  return html`
    <section class="box" role="group" aria-label="Rows of ${nameOf(table)}">
      <h3><code>${nameOf(table)}</code></h3>
      ${kinds.map((some) => [
        html`<p class="caption">${caption(some[0]!.kind, some.length)}</p>`,
        showGrid(reviewed, some, deadline),
      ])}
      ${withheld > 0 &&
        html`<p class="caption">Left out: ${
          counted(withheld, "column")
        } that the setting <code>hide</code> keeps from agents.</p>`}
    </section>
  `;
}

export function showCount(kind: Kind, count: number): Html {
  return html`<span class="count ${kind}">${counted(count, "row")} ${KIND_NAMES[kind]}</span>`;
}
