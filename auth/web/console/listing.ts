/** What the console's lists have in common. */
import { type Content, type Html, html } from "../html.ts";
import { row, table } from "../layout.ts";

export const aside = (content: Content): Content => content && html`<span class="quiet aside">${content}</span>`;

export function who(agent: string | undefined, grant: string | null | undefined, person?: string | null): Html {
  return html`<b>${agent}</b>${aside(grant && html`<code>${grant}</code>`)}${aside(person && `granted by ${person}`)}`;
}

export function where({ database, source }: { database?: string; source?: string }): Html {
  return html`${source && html`<b>${source}</b><br>`}<code>${database}</code>`;
}

export function pages(list: string, hasNewer: boolean, older: number | undefined): Content {
  return (hasNewer || older !== undefined) && html`
    <div class="buttons">
      ${hasNewer && html`<button data-action="newer" data-list="${list}">Newer</button>`}
      ${older !== undefined && html`<button data-action="older" data-list="${list}" data-id="${older}">Older</button>`}
    </div>
  `;
}

export function listing(label: string, none: string, headings: string[], rows: Content[][]): Html {
  return rows.length > 0
    ? table(label, headings, rows.map((cells) => row(cells, headings)), "cards")
    : html`<p class="quiet">${none}</p>`;
}
