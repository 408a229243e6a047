/** Audit: every record, and whether the chain of them holds. */
import type { AuditRecord } from "../../audit/record.ts";
import { type Found, recordAt, search, STEPS } from "../../audit/search.ts";
import type { Finding } from "../../audit/verify.ts";
import { describeEffect } from "../../changes/summary.ts";
import type { Store } from "../../store/store.ts";
import { counted } from "../../text.ts";
import { type Content, html } from "../html.ts";
import { badge, instant } from "../layout.ts";
import { verbatim } from "../review/text.ts";
import type { ChainWatch } from "./chain_watch.ts";
import { aside, changeLink, listing, nothing, pageLinks, where } from "./listing.ts";
import { addressOf, pageAddress, type Query, timesOf } from "./query.ts";

const PAGE_LENGTH = 50;
const SQL_LENGTH = 2000;
/** A search that finds too little in this time stops, and goes on from there in another request. */
const SEARCH_MS = 400;
const COLUMNS = { number: "No.", when: "Time", what: "What", who: "By", result: "Result" };

/** In every place. */
export function showChain(finding: Finding | undefined): Content {
  if (!finding) return html`<p class="verdict" data-tone="plain">Checking the audit chain…</p>`;
  return finding.ok
    ? html`<p class="verdict" data-tone="good">The audit chain is intact</p>`
    : html`<p class="warning" role="alert">The audit chain is broken. ${finding.problem}</p>`;
}

export function showHead(finding: Finding | undefined): Content {
  return finding?.ok && html`
    Checked up to record ${finding.head.seq}, with ${counted(finding.signed, "passkey signature")}. Head:
    <code>${finding.head.hash}</code>
  `;
}

/** The id of the change that a record is about, as long as that has a page. */
function changeOf({ confirmations, copies }: Store, record: AuditRecord): string | undefined {
  const { confirmation, undo_id: copy = "", connection, digest, time } = record;
  return (confirmations.byId(confirmation) ?? copies.kept(copy) ?? confirmations.byCopy(copy) ??
    (connection && digest ? confirmations.byCall({ connection, digest }, Date.parse(time)) : undefined))?.id;
}

function showResult({ verdict, outcome, mode }: AuditRecord): Content {
  if (verdict && verdict !== "allowed") return badge(STEPS.includes(verdict) ? "open" : "bad", verdict);
  if (outcome && outcome !== "executed") return badge("bad", outcome);
  return outcome && [badge("plain", outcome), aside(mode && (mode === "dry_run" ? "a dry run" : "an earlier result"))];
}

function recordRow(store: Store, record: Found): Partial<Record<keyof typeof COLUMNS, Content>> {
  const { seq } = record;
  const number = html`<a href="${addressOf({ place: "audit", search: `#${seq}` })}">${seq}</a>`;
  if ("damaged" in record) {
    return { number, what: html`<span class="bad">Record ${seq} is damaged and cannot be read.</span>` };
  }
  const { time, agent, connection, event, tool, summary, sql, effect, by, confirmed_by, skipped } = record;
  const change = changeOf(store, record);
  const text = sql && sql.length > SQL_LENGTH
    ? `${sql.slice(0, SQL_LENGTH).toWellFormed()}… (\`audit export\` has all of it)`
    : sql;
  const ownCalls = addressOf({ place: "audit", agent: connection });
  const who = connection ? html`<a href="${ownCalls}" title="${connection}">${agent}</a>` : agent;
  return {
    number,
    when: instant(time, true),
    what: [
      html`
        <code class="event">${event === "call" ? tool : event}</code>
      `,
      change ? changeLink(change, summary) : summary,
      aside(text && html`<code>${verbatim(text, true)}</code>`),
      aside(effect && describeEffect(effect)),
      aside(skipped && `Just before this, ${counted(skipped, "call")} with no grant went unrecorded.`),
    ],
    who: [
      html`<b>${by ?? who ?? record.person ?? "owner"}</b>`,
      aside(by && who && html`about ${who}`),
      aside(confirmed_by && `approved by ${confirmed_by.join(" and ")}`),
      aside(record.for && `for ${record.for}`),
      aside(record.database && html`on ${where(record)}`),
    ],
    result: showResult(record),
  };
}

/** A number finds that record, before the others that mention it. With `#` it finds nothing else. */
function find({ state, audit }: Store, query: Query): { found: Found[]; next?: number } {
  const { agent, source, tool, table, verdict, search: text, resume, from: { timeline: from } } = query;
  const [, isOnly, number] = /^(#?)(\d{1,15})$/.exec(text) ?? [];
  const record = number ? recordAt(state, Number(number)) : undefined;
  const numbered = record && from === undefined && resume === undefined ? [record] : [];
  if (isOnly) return { found: numbered };
  const filter = { agent, source, tool, table, verdict, text, ...timesOf(query) };
  const before = resume ?? from ?? audit.head().seq + 1;
  const { found, next } = search(state, filter, PAGE_LENGTH + 1, before, performance.now() + SEARCH_MS);
  return {
    found: [...numbered, ...found.slice(0, PAGE_LENGTH).filter(({ seq }) => seq !== record?.seq)],
    next: found.length > PAGE_LENGTH ? found[PAGE_LENGTH - 1]!.seq : next,
  };
}

export function showAudit(store: Store, query: Query, chain: ChainWatch): Content {
  const { found, next } = find(store, query);
  for (const record of found) if ("damaged" in record) chain.damaged(record.seq);
  const skipped = store.audit.skipped();
  const isPartial = next !== undefined && found.length < PAGE_LENGTH - 1;
  const list = found.length > 0
    ? listing("Records", COLUMNS, found.map((record) => recordRow(store, record)))
    : isPartial
    ? html`<p class="nothing" data-resume="${next}"><strong>No record matches so far.</strong> Searching on…</p>`
    : nothing("No record matches.", html`<a href="${addressOf({ place: "audit" })}">Show all</a>`);
  return [
    skipped > 0 &&
    html`<p class="warning">${counted(skipped, "call")} with no grant since the last record went unrecorded.</p>`,
    list,
    isPartial &&
    html`<p class="quiet footnote">The search has gone back to record ${next}. Older goes on from there.</p>`,
    pageLinks(
      query.from.timeline !== undefined && html`<a href="${pageAddress(query, undefined)}">Newest</a>`,
      next !== undefined && html`<a href="${pageAddress(query, next)}">Older</a>`,
    ),
  ];
}
