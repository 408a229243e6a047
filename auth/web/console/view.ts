/** What the console shows. */
import type { Found } from "../../audit/search.ts";
import type { Finding } from "../../audit/verify.ts";
import { REFUSAL_CODES } from "../../refusal.ts";
import { type Confirmation, planOf } from "../../store/confirmations.ts";
import type { Grant } from "../../store/grants.ts";
import type { Store } from "../../store/store.ts";
import type { Copy } from "../../store/undo_store.ts";
import { describeEffect } from "../../summary.ts";
import { counted } from "../../text.ts";
import { type Content, type Html, html } from "../html.ts";
import { instant, row, table } from "../layout.ts";
import { verbatim } from "../review/text.ts";
import { signInForm } from "../sign_in.ts";
import { showActivity } from "./chart.ts";

export const TIMELINE_LENGTH = 50;
const LIST_LENGTH = 20;

const field = (label: string, name: string, hint: string = ""): Html =>
  html`<label>${label} <input name="${name}" placeholder="${hint}" autocomplete="off"></label>`;

/** It holds no data, because anyone can fetch it. */
export const SHELL = html`
  <h1>Console</h1>
  <p role="alert" id="stale"></p>
  <p role="alert" id="problem"></p>
  <p role="status" id="news"></p>
  <div id="sign-in" hidden>${signInForm("Sign in with your passkey to see grants, changes and the audit trail.")}</div>
  <div id="content" hidden>
    <div id="chain"></div>
    <h2>Live grants</h2>
    <div id="grants"></div>
    <h2>Waiting</h2>
    <div id="waiting"></div>
    <h2>Kept rows</h2>
    <div id="copies"></div>
    <h2>Calls in the last 24 hours</h2>
    <div id="activity"></div>
    <h2>Timeline</h2>
    <form id="filters" class="fields">
      ${field("Agent", "agent", "Name or grant")}${field("Tool", "tool")}${field("Table", "table")}
      <label>Verdict <select name="verdict">
        <option value="">Any</option>
        ${["allowed", "refused", ...REFUSAL_CODES].map((verdict) => html`<option>${verdict}</option>`)}
      </select></label>
      ${field("Since", "since", "2h")}${field("Until", "until", "2026-01-31")}${field(
        "Search",
        "search",
        "Any text",
      )}
    </form>
    <div id="timeline"></div>
  </div>
  <dialog id="dialog" aria-labelledby="question">
    <p id="question"></p>
    <div class="buttons"><button id="no">Cancel</button><button id="yes" class="primary"></button></div>
  </dialog>
`;

const aside = (content: Content): Content => content && html`<span class="quiet aside">${content}</span>`;
const review = (address: string): Html => html`<a href="${address}" target="_blank" rel="noreferrer">Review</a>`;

function who(agent: string | undefined, grant: string | null | undefined, person?: string | null): Html {
  return html`<b>${agent}</b>${aside(grant && html`<code>${grant}</code>`)}${aside(person && `granted by ${person}`)}`;
}

function where({ database, source }: { database?: string; source?: string }): Html {
  return html`${source && html`<b>${source}</b><br>`}<code>${database}</code>`;
}

function pages(list: string, hasNewer: boolean, older: number | undefined): Content {
  return (hasNewer || older !== undefined) && html`
    <div class="buttons">
      ${hasNewer && html`<button data-action="newer" data-list="${list}">Newer</button>`}
      ${older !== undefined && html`<button data-action="older" data-list="${list}" data-id="${older}">Older</button>`}
    </div>
  `;
}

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

function grantRow(grant: Grant): Content[] {
  const { id, agent, scopes, database, expiresAt, calls, ceiling, person } = grant;
  return [
    who(agent, id, person),
    where(grant),
    html`<code>${scopes}</code>${aside(ceiling !== null && `${calls} of ${counted(ceiling, "call")} used`)}`,
    expiresAt === null ? "until revoked" : instant(expiresAt),
    html`
      <button data-action="revoke" data-id="${id}"
        data-question="End the access of ${agent} (${id}) to ${database}?">Revoke</button>
    `,
  ];
}

function waitingRow(confirmation: Confirmation, grant: Grant): Content[] {
  const { id, summary, link, expiresAt, status } = confirmation;
  const effect = planOf(confirmation)?.effect;
  return [
    who(grant.agent, grant.id),
    where(grant),
    html`${summary}${aside(effect && describeEffect(effect))}${
      aside(status === "approved" && "Approved, and not yet used.")
    }`,
    instant(expiresAt),
    // The console serves the local page itself, because the server that made the link may have stopped.
    review(grant.authority === "local" ? `/confirm/${id}` : link),
  ];
}

function requestRow(grant: Grant): Content[] {
  return [who(grant.agent, grant.id), where(grant), "Access", instant(grant.expiresAt!), review(`/grant/${grant.id}`)];
}

function copyRow(copy: Omit<Copy, "manifest">): Content[] {
  const { id, agent, connection, summary, status, expiresAt, database } = copy;
  return [
    who(agent, connection),
    where(copy),
    html`${summary}${aside(html`<code>${id}</code>`)}${
      status === "unknown" && html`<span class="bad">It is not known whether this ran.</span>`
    }`,
    instant(expiresAt),
    status === "restored" ? "Restored" : html`
      <button data-action="restore" data-id="${id}"
        data-question="Undo this in ${database}? ${summary}">Restore</button>
    `,
  ];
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

function listing(label: string, none: string, headings: string[], rows: Content[][]): Html {
  return rows.length > 0
    ? table(label, headings, rows.map((cells) => row(cells, headings)), "cards")
    : html`<p class="quiet">${none}</p>`;
}

/** The markup of each part, by its id. `from` says where each list starts. */
export function showOverview(
  { grants, confirmations, copies, state }: Store,
  from: Record<string, number | undefined>,
): Record<string, string> {
  const list = (
    id: string,
    label: string,
    none: string,
    headings: string[],
    read: (offset: number, limit: number) => Content[][],
  ): [string, string] => {
    const offset = from[id] ?? 0;
    const rows = read(offset, LIST_LENGTH + 1);
    const older = rows.length > LIST_LENGTH ? offset + LIST_LENGTH : undefined;
    return [
      id,
      html`${listing(label, none, ["Agent", "Database", ...headings, "Action"], rows.slice(0, LIST_LENGTH))}${
        pages(id, offset > 0, older)
      }`.markup,
    ];
  };
  const waiting = (offset: number, limit: number): Content[][] =>
    [...confirmations.open(), ...grants.requested()].slice(offset, offset + limit)
      .map((item) => "digest" in item ? waitingRow(item, grants.byId(item.connection)!) : requestRow(item));
  return Object.fromEntries([
    list(
      "grants",
      "Grants",
      "No agent has access.",
      ["May", "Until"],
      (...range) => grants.live(...range).map(grantRow),
    ),
    list("waiting", "Confirmations", "Nothing is waiting.", ["Asks for", "Until"], waiting),
    list(
      "copies",
      "Copies",
      "No rows are kept.",
      ["Change", "Kept until"],
      (...range) => copies.list(undefined, ...range).map(copyRow),
    ),
    ["activity", showActivity(state).markup],
  ]);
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
