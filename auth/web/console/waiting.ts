/** Waiting: what a person has yet to decide, what is under way, and what has lately come to nothing. */
import { type Grant, offerOf } from "../../store/grants.ts";
import type { Confirmation } from "../../store/request.ts";
import type { Store } from "../../store/store.ts";
import { counted } from "../../text.ts";
import { type Content, type Html, html } from "../html.ts";
import { badge, instant, moment } from "../layout.ts";
import { changePath } from "../paths.ts";
import { aside, changeLink, listing, nothing, paged, showCounts, stateBadge, where } from "./listing.ts";
import type { Query } from "./query.ts";

const DROPPED = 10;

export function countWaiting({ confirmations, grants }: Store): number {
  return confirmations.open().filter(({ state }) => state === "waiting").length + grants.requested().length;
}

function card(state: Html, grant: Grant, subject: Content, notes: Content[], action: Html): Html {
  return html`
    <li>
      <div>
        <p class="lede">${state} <b>${grant.agent}</b> <span class="quiet">on ${where(grant)}</span></p>
        <p>${subject}</p>
        <p class="quiet">${notes.filter(Boolean).map((note) => [note, " "])}</p>
      </div>
      ${action}
    </li>
  `;
}

function notesOn({ confirmations }: Store, request: Confirmation, grant: Grant): Content[] {
  const { id, state, plan, progress, unattended, aliveUntil, expiresAt } = request;
  if (state === "rehearsing") return ["Nothing is changed yet."];
  if (state === "running" && aliveUntil < Date.now()) {
    return ["Its server has stopped. It is not yet known how far it got."];
  }
  if (state === "running") {
    return [!!progress?.total && `${progress.done.toLocaleString("en")} of ${counted(progress.total, "row")} so far.`];
  }
  const people = confirmations.approvalsOf(id).map(({ person }) => person);
  const missing = (plan?.approvals ?? 1) - people.length;
  return [
    people.length > 0 && `Approved by ${people.join(" and ")}.`,
    state === "waiting" && plan!.approvals > 1 &&
    `It needs ${counted(missing, people[0] ? "more approval" : "approval")}.`,
    state === "approved" && (unattended ? "The server is about to run it." : "The agent has yet to run it."),
    html`Open until ${moment(Math.min(expiresAt, grant.expiresAt ?? Infinity))}.`,
  ];
}

function changeCard(store: Store, request: Confirmation): Html {
  const { id, state, summary, plan, link } = request;
  const grant = store.grants.byId(request.connection)!;
  // The console serves the local page itself, because the server that made the link may have stopped.
  const action = state !== "waiting"
    ? html`<a class="button" href="${changePath(id)}">Open</a>`
    : grant.authority === "local"
    ? html`<a class="button primary" href="${changePath(id)}">Review</a>`
    : html`<a class="button primary" href="${link}" target="_blank" rel="noreferrer">Review</a>`;
  const subject = [changeLink(id, summary), showCounts(plan?.effect.tables ?? [])];
  return card(stateBadge(state), grant, subject, notesOn(store, request, grant), action);
}

function accessCard(grant: Grant): Html {
  const { for: person, wanted } = offerOf(grant);
  const subject = ["Asks for access", person && ` for ${person}`, wanted?.[0] && `: ${wanted.join(", ")}`];
  const action = html`<a class="button primary" href="/grant/${grant.id}">Review</a>`;
  return card(badge("open", "Waiting"), grant, subject, [html`Open until ${moment(grant.expiresAt!)}.`], action);
}

/** Why it failed can quote a key, and a note can quote anything, so those stay on its page. */
function showDropped({ confirmations, grants }: Store): Content {
  const rows = confirmations.dropped(DROPPED).map(({ id, connection, summary, state, endedBy, createdAt }) => {
    const grant = grants.byId(connection)!;
    return {
      when: instant(createdAt),
      what: changeLink(id, summary),
      who: [html`<b>${grant.agent}</b>`, aside(where(grant))],
      result: [stateBadge(state), aside(endedBy && `by ${endedBy}`)],
    };
  });
  const columns = { when: "Asked", what: "Request", who: "Agent", result: "State" };
  return rows.length > 0 && html`<h2>Recently closed</h2>${listing("Recently closed", columns, rows)}`;
}

export async function showWaiting(store: Store, query: Query): Promise<Content> {
  const { confirmations, grants } = store;
  const open = confirmations.open();
  const all = [
    ...open.filter(({ state }) => state === "waiting"),
    ...confirmations.active().filter(({ state }) => state !== "approved"),
    ...open.filter(({ state }) => state === "approved"),
    // Anyone can ask for access, so these must not push the rest off the page.
    ...grants.requested(),
  ];
  const { items, links, offset } = await paged(query, "waiting", (offset, limit) => all.slice(offset, offset + limit));
  const cards = items.map((item) => "digest" in item ? changeCard(store, item) : accessCard(item));
  return [
    cards.length > 0
      ? html`<ul class="requests" aria-label="Requests">${cards}</ul>`
      : nothing("Nothing is waiting.", "When an agent asks for access or for a change, it appears here."),
    links,
    offset === 0 && showDropped(store),
  ];
}
