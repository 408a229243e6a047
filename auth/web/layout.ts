/** The parts that every page shares. */
import { utc } from "../text.ts";
import { type Content, type Html, html } from "./html.ts";

/** By a page's script. The console shows the values of a row as the page of a change does. */
const STYLES: Record<string, string[]> = { change: ["change"], console: ["change", "console"] };

export function page(title: string, content: Html, script?: string): string {
  return html`
    <!DOCTYPE html>
    <html lang="en">
      <head>
        <meta charset="utf-8">
        <meta name="viewport" content="width=device-width, initial-scale=1">
        <title>${title} · Demo Database MCP</title>
        <link rel="icon" href="data:,">
        <link rel="stylesheet" href="/style.css">
        ${STYLES[script ?? ""]?.map((name) => html`<link rel="stylesheet" href="/${name}.css">`)}
        ${script && html`<script type="module" src="/${script}.js"></script>`}
      </head>
      <body class="${script}">
        <header>Demo Database MCP <span id="session"></span></header>
        <main tabindex="-1">${content}</main>
      </body>
    </html>
  `.markup.trim();
}

export function notice(tone: "good" | "plain", heading: string, text: Content): Html {
  return html`
    <section class="notice ${tone}" role="status">
      <h1>${heading}</h1>
      <p>${text}</p>
    </section>
  `;
}

/** The page's script puts it into the reader's own time zone. */
export function instant(time: number | string, seconds: boolean = false): Html {
  return html`<time datetime="${new Date(time).toISOString()}" ${seconds && html`data-seconds="2-digit"`}>${
    utc(time)
  }</time>`;
}

export function moment(time: number | string): Html {
  const minutes = Math.round((new Date(time).getTime() - Date.now()) / 60_000);
  const relative = new Intl.RelativeTimeFormat("en");
  const distance = minutes === 0
    ? new Date(time).getTime() <= Date.now() ? "just now" : "in under a minute"
    : Math.abs(minutes) < 120
    ? relative.format(minutes, "minute")
    : Math.abs(minutes) < 48 * 60
    ? relative.format(Math.round(minutes / 60), "hour")
    : relative.format(Math.round(minutes / 1440), "day");
  return html`${instant(time)} <span class="quiet">(${distance})</span>`;
}

export type Tone = "open" | "busy" | "good" | "plain" | "bad";

export function badge(tone: Tone, label: string): Html {
  return html`<span class="badge" data-tone="${tone}">${label}</span>`;
}

export function pager(current: number, pages: number, address: (page: number) => string): Content {
  const link = (text: string, page: number): Content =>
    page !== current && page >= 1 && page <= pages && html`<a href="${address(page)}">${text}</a>`;
  return pages > 1 && html`
    <nav class="buttons" aria-label="Pages">
      ${link("First", 1)}${link("Previous", current - 1)}<span>Page ${current} of ${pages}</span>${link(
        "Next",
        current + 1,
      )}${link("Last", pages)}
    </nav>
  `;
}
