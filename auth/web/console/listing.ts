/** What the console's lists have in common. */
import { basename } from "node:path";
import type { TableEffect } from "../../../db/database.ts";
import type { RequestState } from "../../store/request.ts";
import { counted } from "../../text.ts";
import { type Content, type Html, html } from "../html.ts";
import { badge, type Tone } from "../layout.ts";
import { changePath } from "../paths.ts";
import { pageAddress, type Query } from "./query.ts";

const LIST_LENGTH = 20;
const TABLES_IN_A_ROW = 4;

const TONES: Record<RequestState, Tone> = {
  ...{ rehearsing: "busy", waiting: "open", approved: "good", running: "busy", done: "good", undone: "plain" },
  ...{ stopped: "open", failed: "bad", declined: "bad", withdrawn: "plain", expired: "plain" },
};

export const aside = (content: Content): Content => content && html`<span class="aside">${content}</span>`;
export const stateBadge = (state: RequestState): Html => badge(TONES[state], state[0]!.toUpperCase() + state.slice(1));

export function changeLink(id: string, text: Content): Html {
  return html`<a class="subject" href="${changePath(id)}">${text}</a>`;
}

export function where({ database = "", source }: { database?: string; source?: string }): Html {
  return html`<bdi title="${database}">${source || basename(database)}</bdi>`;
}

export function showCounts(tables: TableEffect[]): Content {
  const changed = tables.filter(({ deleted, updated, inserted }) => deleted + updated + inserted > 0)
    .toSorted((a, b) => Math.sign(b.deleted) - Math.sign(a.deleted));
  const counts = changed.slice(0, TABLES_IN_A_ROW).map((counts) => {
    const kinds = (["deleted", "updated", "inserted"] as const).filter((kind) => counts[kind] > 0)
      .map((kind) =>
        html`
          <span class="${kind}">${counts[kind].toLocaleString("en")} ${kind}</span>
        `
      );
    return html`<span><code>${counts.table}</code>${kinds}</span>`;
  });
  const more = changed.length - counts.length;
  return counts.length > 0 &&
    html`<span class="chips">${counts}${more > 0 && html`<span>and ${counted(more, "more table")}</span>`}</span>`;
}

export function nothing(heading: Content, text?: Content): Html {
  return html`<p class="nothing"><strong>${heading}</strong> ${text}</p>`;
}

/** `columns` has each one's heading by its class, by which a narrow screen arranges the cells. */
export function listing<Column extends string>(
  label: string,
  columns: Record<Column, string>,
  rows: Partial<Record<Column, Content>>[],
): Html {
  const names = Object.keys(columns) as Column[];
  const headings = names.map((name) => html`<th scope="col" class="${name}">${columns[name]}</th>`);
  const body = rows.map((row) => html`<tr>${names.map((name) => html`<td class="${name}">${row[name]}</td>`)}</tr>`);
  return html`
    <table class="list" aria-label="${label}">
      <thead>
        <tr>${headings}</tr>
      </thead>
      <tbody>${body}</tbody>
    </table>
  `;
}

export function pageLinks(newer: Content, older: Content): Content {
  return (newer || older) && html`<nav class="pages" aria-label="Pages">${newer}${older}</nav>`;
}

/** One page of a list. If its last page has emptied, it shows the one before, and if that has too, the first. */
export async function paged<T>(
  query: Query,
  list: string,
  read: (offset: number, limit: number) => T[] | Promise<T[]>,
): Promise<{ items: T[]; links: Content; offset: number }> {
  const asked = query.from[list] ?? 0;
  const link = (text: string, offset: number): Html => html`<a href="${pageAddress(query, offset)}">${text}</a>`;
  for (const offset of new Set([asked, Math.max(0, asked - LIST_LENGTH), 0])) {
    const items = await read(offset, LIST_LENGTH + 1);
    if (items.length === 0) continue;
    const links = pageLinks(
      offset > 0 && link("Newer", Math.max(0, offset - LIST_LENGTH)),
      items.length > LIST_LENGTH && link("Older", offset + LIST_LENGTH),
    );
    return { items: items.slice(0, LIST_LENGTH), links, offset };
  }
  return { items: [], links: undefined, offset: 0 };
}
