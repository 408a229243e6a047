import { activity, ACTIVITY_RECORDS } from "../../audit/search.ts";
import type { Store } from "../../store/store.ts";
import { counted } from "../../text.ts";
import { type Html, html } from "../html.ts";

const HOUR_MS = 3600_000;
const HOURS = 24;

type Kind = "allowed" | "asked" | "refused";

/** One bar for each hour, in which a call that asks a human, or waits, is not counted as refused. */
export function showActivity({ state, audit }: Store): Html {
  const start = (Math.floor(Date.now() / HOUR_MS) - HOURS + 1) * HOUR_MS;
  const hours = activity(state, new Date(start));
  const total = (kind: Kind): number => hours.reduce((sum, hour) => sum + hour[kind], 0);
  const legend = (kind: Kind): Html =>
    html`<span><span class="${kind}">■</span> ${total(kind).toLocaleString("en")} ${kind}</span>`;
  const peak = Math.max(1, ...hours.map(({ allowed, asked, refused }) => allowed + asked + refused));
  const limit = audit.head().seq > ACTIVITY_RECORDS && `, within the latest ${counted(ACTIVITY_RECORDS, "record")}`;
  const bars = hours.map(({ hour, allowed, asked, refused }) => {
    const x = (Date.parse(`${hour}:00Z`) - start) / HOUR_MS + 0.1;
    return html`
      <g>
        <title>${hour.slice(11)}:00 UTC: ${allowed} allowed, ${asked} asked, ${refused} refused</title>
        <rect class="allowed" x="${x}" y="${peak - allowed}" width="0.8" height="${allowed}" />
        <rect class="asked" x="${x}" y="${peak - allowed - asked}" width="0.8" height="${asked}" />
        <rect class="refused" x="${x}" y="${peak - allowed - asked - refused}" width="0.8" height="${refused}" />
      </g>
    `;
  });
  return html`
    <svg viewBox="0 0 ${HOURS} ${peak}" preserveAspectRatio="none" role="img"
      aria-label="Calls by the hour">${bars}</svg>
    <p class="axis quiet">
      <span>24 hours ago${limit}</span>
      <span>${legend("allowed")} ${legend("asked")} ${legend("refused")}</span>
      <span>now</span>
    </p>
  `;
}
