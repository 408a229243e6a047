import { activity, ACTIVITY_RECORDS } from "../../audit/search.ts";
import type { Store } from "../../store/store.ts";
import { counted } from "../../text.ts";
import { type Html, html } from "../html.ts";

const HOUR_MS = 3600_000;
const HOURS = 24;

/** One bar for each hour, refused calls stacked on allowed ones. */
export function showActivity({ state, audit }: Store): Html {
  const start = (Math.floor(Date.now() / HOUR_MS) - HOURS + 1) * HOUR_MS;
  const hours = activity(state, new Date(start));
  const total = (kind: "allowed" | "refused"): number => hours.reduce((sum, hour) => sum + hour[kind], 0);
  const legend = (kind: "allowed" | "refused"): Html =>
    html`<span><span class="${kind}">■</span> ${total(kind).toLocaleString("en")} ${kind}</span>`;
  const peak = Math.max(1, ...hours.map(({ allowed, refused }) => allowed + refused));
  const limit = audit.head().seq > ACTIVITY_RECORDS && `, within the latest ${counted(ACTIVITY_RECORDS, "record")}`;
  const bars = hours.map(({ hour, allowed, refused }) => {
    const x = (Date.parse(`${hour}:00Z`) - start) / HOUR_MS + 0.1;
    return html`
      <g>
        <title>${hour.slice(11)}:00 UTC: ${allowed} allowed, ${refused} refused</title>
        <rect class="allowed" x="${x}" y="${peak - allowed}" width="0.8" height="${allowed}" />
        <rect class="refused" x="${x}" y="${peak - allowed - refused}" width="0.8" height="${refused}" />
      </g>
    `;
  });
  return html`
    <svg viewBox="0 0 ${HOURS} ${peak}" preserveAspectRatio="none" role="img"
      aria-label="Calls by the hour">${bars}</svg>
    <p class="axis quiet">
      <span>24 hours ago${limit}</span>
      <span>${legend("allowed")} ${legend("refused")}</span>
      <span>now</span>
    </p>
  `;
}
