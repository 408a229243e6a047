/** What the console shows. */
import type { AuditRecord } from "../../audit/record.ts";
import type { Finding } from "../../audit/verify.ts";
import { type Confirmation, previewOf } from "../../store/confirmations.ts";
import type { Copy } from "../../store/undo_store.ts";
import { describeEffect } from "../../effect.ts";
import type { Grant } from "../../store/grants.ts";
import type { Store } from "../../store/store.ts";
import { counted, utc } from "../../text.ts";
import { type Content, type Html, html } from "../html.ts";
import { row, table } from "../layout.ts";
import { showActivity } from "./chart.ts";

const TIMELINE_LENGTH = 100;

/** It holds no data, because anyone can fetch it. */
export const SHELL = html`
  <h1>Console</h1>
  <p role="alert" id="problem"></p>
  <p role="status" id="news"></p>
  <div id="content" hidden>
    <div id="overview"></div>
    <h2>Timeline</h2>
    <div class="fields">
      <input type="search" id="search" aria-label="Search" placeholder="Search by agent, tool, table or verdict"
        size="44">
    </div>
    <div id="timeline"></div>
  </div>
`;

const when = (time: number | string): Html => html`<time>${utc(time)}</time>`;
const review = (address: string): Html => html`<a href="${address}" target="_blank" rel="noreferrer">Review</a>`;

function listing(label: string, none: string, headings: string[], rows: Html[]): Html {
  return rows.length > 0 ? table(label, headings, rows) : html`<p class="quiet">${none}</p>`;
}

function showChain(finding: Finding | undefined): Html {
  if (!finding) return html`<p class="quiet">Checking the audit chain…</p>`;
  if (!finding.ok) return html`<p class="warning">The audit chain is broken. ${finding.problem}</p>`;
  return html`
    <p>
      <span class="good">The audit chain is intact</span> up to record ${finding.head.seq}, with
      ${counted(finding.signed, "passkey signature")}. Head: <code>${finding.head.hash}</code>
    </p>
  `;
}

function grantRow({ id, agent, scopes, database, expiresAt, calls, ceiling }: Grant): Html {
  return row([
    html`<b>${agent}</b><br><code class="quiet">${id}</code>`,
    html`<code>${scopes}</code>${ceiling !== null && html`<br>${calls} of ${counted(ceiling, "call")} used`}`,
    html`<code>${database}</code>`,
    expiresAt === null ? "until revoked" : when(expiresAt),
    html`<button data-action="revoke" data-id="${id}">Revoke</button>`,
  ]);
}

function waitingRow(confirmation: Confirmation, grant: Grant): Html {
  const { id, summary, link, expiresAt } = confirmation;
  const preview = previewOf(confirmation);
  // The console serves the local page itself, because the server that made the link may have stopped.
  const address = grant.authority === "local" ? `/confirm/${id}` : link;
  return row([
    html`<b>${grant.agent}</b>`,
    html`${summary}<br><span class="quiet">${preview && describeEffect(preview.effect)}</span>`,
    when(expiresAt),
    review(address),
  ]);
}

function requestRow({ id, agent, database, expiresAt }: Grant): Html {
  return row([
    html`<b>${agent}</b>`,
    html`Access to <code>${database}</code>`,
    when(expiresAt!),
    review(`/grant/${id}`),
  ]);
}

function copyRow({ id, agent, summary, status, expiresAt }: Copy): Html {
  return row([
    html`<b>${agent}</b><br><code class="quiet">${id}</code>`,
    html`${summary}${status === "unknown" && html`<br><span class="bad">It is not known whether this ran.</span>`}`,
    when(expiresAt),
    status === "restored" ? "Restored" : html`<button data-action="restore" data-id="${id}">Restore</button>`,
  ]);
}

function recordRow({ seq, time, agent, event, tool, summary, sql, effect, verdict, outcome }: AuditRecord): Html {
  const fine = outcome === undefined || outcome === "executed";
  const details: Content[] = [sql && html`<code>${sql}</code>`, effect && describeEffect(effect)].filter(Boolean);
  return row([
    seq,
    when(time),
    html`<b>${agent}</b>`,
    html`<code>${event === "call" ? tool : event}</code>`,
    html`${summary}${details.map((detail) => html`<br><span class="quiet">${detail}</span>`)}`,
    html`<span class="${!fine && "bad"}">${verdict === undefined || verdict === "allowed" ? outcome : verdict}</span>`,
  ]);
}

export function showOverview({ grants, confirmations, copies, audit }: Store, chain: Finding | undefined): Html {
  const live = grants.live().map(grantRow);
  const waiting = [
    ...confirmations.waiting().map((open) => waitingRow(open, grants.byId(open.connection)!)),
    ...grants.requested().map(requestRow),
  ];
  return html`
    ${showChain(chain)}
    <h2>Live grants</h2>
    ${listing("Grants", "No agent has access.", ["Agent", "May", "Database", "Until", "Action"], live)}
    <h2>Waiting for you</h2>
    ${listing("Confirmations", "Nothing is waiting.", ["Agent", "Asks for", "Until", "Action"], waiting)}
    <h2>Kept rows</h2>
    ${listing("Copies", "No rows are kept.", ["Agent", "Change", "Kept until", "Action"], copies.list().map(copyRow))}
    <h2>Calls in the last 24 hours</h2>
    ${showActivity(audit)}
  `;
}

export function showTimeline({ audit }: Store, text: string): Html {
  const rows = audit.search({ text }, TIMELINE_LENGTH).map(recordRow);
  const more = html`<p class="quiet">These are the latest ${TIMELINE_LENGTH}. Search for older ones.</p>`;
  return html`
    ${listing("Records", "No record matches.", ["No.", "Time", "Agent", "What", "Summary", "Result"], rows)}
    ${rows.length === TIMELINE_LENGTH && more}
  `;
}
