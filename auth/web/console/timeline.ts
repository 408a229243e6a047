/** The audit trail in the console. */
import type { Found } from "../../audit/search.ts";
import type { Finding } from "../../audit/verify.ts";
import { describeEffect } from "../../changes/summary.ts";
import { counted } from "../../text.ts";
import { type Content, type Html, html } from "../html.ts";
import { instant } from "../layout.ts";
import { verbatim } from "../review/text.ts";
import { aside, listing, pages, where, who } from "./listing.ts";

export const TIMELINE_LENGTH = 50;

export function showChain(finding: Finding | undefined): Html {
  if (!finding) return html`<p class="quiet">Checking the audit chain…</p>`;
  if (!finding.ok) return html`<p class="warning">The audit chain is broken. ${finding.problem}</p>`;
  return html`
    <p>
      <span class="good">The audit chain is intact</span> up to record ${finding.head.seq}, with
      ${counted(finding.signed, "passkey signature")}. Head: <code>${finding.head.hash}</code>
    </p>
  `;
}

function recordRow(record: Found): Content[] {
  if ("damaged" in record) {
    return [
      record.seq,
      "",
      "",
      "",
      html`<span class="bad">Record ${record.seq} is damaged and cannot be read.</span>`,
      "",
    ];
  }
  const {
    seq,
    time,
    agent,
    connection,
    event,
    tool,
    summary,
    sql,
    effect,
    verdict,
    outcome,
    by,
    confirmed_by,
    skipped,
  } = record;
  const fine = outcome === undefined || outcome === "executed";
  const details = [
    sql &&
    html`<code>${
      verbatim(sql.length > 2000 ? `${sql.slice(0, 2000).toWellFormed()}… (\`audit export\` has all of it)` : sql, true)
    }</code>`,
    effect && describeEffect(effect),
    by && `By ${by}.`,
    confirmed_by && `Confirmed by ${confirmed_by.join(", ")}.`,
    skipped && `Just before this, ${counted(skipped, "call")} with no grant went unrecorded.`,
  ];
  return [
    html`${seq}${aside(instant(time, true))}`,
    who(agent, connection, record.granted_by),
    where(record),
    html`<code>${event === "call" ? tool : event}</code>`,
    html`${summary}${details.map((detail) => aside(detail))}`,
    html`<span class="${!fine && "bad"}">${verdict === undefined || verdict === "allowed" ? outcome : verdict}</span>`,
  ];
}

export function showTimeline(
  { found, next }: { found: Found[]; next?: number },
  hasNewer: boolean,
  skipped: number,
): Html {
  const isPartial = next !== undefined && found.length < TIMELINE_LENGTH;
  return html`
    ${skipped > 0 &&
      html`<p class="warning">${counted(skipped, "call")} with no grant since the last record went unrecorded.</p>`}
    ${listing("Records", isPartial ? "No record matches so far." : "No record matches.", [
      "No.",
      "Agent",
      "Database",
      "What",
      "Summary",
      "Result",
    ], found.map(recordRow))}
    ${isPartial && html`<p class="quiet">The search has gone back to record ${next}. Older goes on from there.</p>`}
    ${pages("timeline", hasNewer, next)}
  `;
}
