/** The parts that every page shares. */
import { utc } from "../text.ts";
import { type Content, type Html, html } from "./html.ts";

export function page(title: string, content: Html, script?: "ceremony" | "console"): Html {
  return html`
    <!DOCTYPE html>
    <html lang="en">
      <head>
        <meta charset="utf-8">
        <meta name="viewport" content="width=device-width, initial-scale=1">
        <title>${title} · Demo Database MCP</title>
        <link rel="icon" href="data:,">
        <link rel="stylesheet" href="/style.css">
        ${script && html`<script type="module" src="/${script}.js"></script>`}
      </head>
      <body class="${script}">
        <header>Demo Database MCP</header>
        <main tabindex="-1">${content}</main>
      </body>
    </html>
  `;
}

export function notice(tone: "good" | "plain", heading: string, text: Content): Html {
  return html`
    <section class="notice ${tone}" role="status">
      <h1>${heading}</h1>
      <p>${text}</p>
    </section>
  `;
}

export function moment(time: number | string): Html {
  const minutes = Math.round((new Date(time).getTime() - Date.now()) / 60_000);
  const relative = new Intl.RelativeTimeFormat("en");
  const distance = Math.abs(minutes) < 120
    ? relative.format(minutes, "minute")
    : Math.abs(minutes) < 48 * 60
    ? relative.format(Math.round(minutes / 60), "hour")
    : relative.format(Math.round(minutes / 1440), "day");
  return html`<time>${utc(time)}</time> <span class="quiet">(${distance})</span>`;
}

export function table(label: string, headings: Content[], rows: Html[]): Html {
  return html`
    <div class="scroll" role="group" aria-label="${label}" tabindex="0">
      <table>
        <thead>
          <tr>${headings.map((heading) => html`<th scope="col">${heading}</th>`)}</tr>
        </thead>
        <tbody>${rows}</tbody>
      </table>
    </div>
  `;
}

export function row(cells: Content[]): Html {
  return html`<tr>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>`;
}
