/** The page of a change. Each part has an id, by which its script replaces only those that have changed. */
import { besideParams } from "../../changes/summary.ts";
import { sha256 } from "../../digest.ts";
import { isOpen } from "../../store/request.ts";
import { type Content, type Html, html } from "../html.ts";
import { badge, instant } from "../layout.ts";
import { changePath } from "../paths.ts";
import { type Review, showReview } from "../review/review.ts";
import { signInForm } from "../sign_in.ts";
import type { Place, Web } from "../web.ts";
import { MAX_NOTE_LENGTH } from "./decide.ts";
import { button, type Status, statusOf } from "./status.ts";
import { hasRun, notAnApprover, type Visit } from "./visit.ts";

export interface Screen {
  path: string;
  status: Status;
  summary: string;
  facts?: Content;
  review?: Review;
  /** What ends the page: the decision, or a way to see more. */
  foot?: Content;
  /** What an open tab says while no server answers. */
  offline: Content;
}

/** `shown` names the review that the visitor's tab has already, which is then not drawn again. */
export function showScreen({ path, status, summary, facts, review, foot, offline }: Screen, shown?: string): Html {
  const { tone, label, heading, says, actions } = status;
  const version = sha256(JSON.stringify([path, review?.tense, review?.effect, review?.rows?.id])).slice(0, 16);
  return html`
    <p id="offline" class="warning" role="status" hidden>${offline}</p>
    <article data-path="${path}" data-review="${version}" data-tone="${tone}">
      <div id="title">
        <h1>${heading}</h1>
        ${heading !== label && badge(tone, label)}
        <p class="summary">${review?.preview ? besideParams(summary) : summary}</p>
      </div>
      <form class="status">
        <div id="status" role="status">${says.filter(Boolean).map((text) => html`<p>${text}</p>`)}</div>
        <div id="actions">${actions}</div>
        <p role="alert"></p>
      </form>
      ${version !== shown && showReview(review)}
      <aside id="facts">${facts}</aside>
      <div id="foot">${foot}</div>
    </article>
  `;
}

export function fact(name: string, value: Content): Content {
  return value && html`
    <div>
      <dt>${name}</dt>
      <dd>${value}</dd>
    </div>
  `;
}

export function showPlace({ source, database }: Place): Html {
  return html`${
    source && html`
      <b>${source}</b>
    `
  }<code>${database}</code>`;
}

function showFacts(visit: Visit): Html {
  const { request, grant, copy, people, policy: { approvers }, state } = visit;
  const { approvals = 1, copyDays } = request?.plan ?? {};
  const isAhead = request !== undefined && isOpen(request);
  const count = state === "waiting" && (approvals > 1 || approvers) &&
    `${people.length} of ${approvals}. ${approvers ? `${approvers.join(", ")} may approve.` : ""}`;
  return html`<dl>${[
    fact(
      isAhead ? "Who asks" : request ? "Who asked" : "Made by",
      html`<b>${grant?.agent ?? copy!.agent}</b>, with <code>${(request ?? copy!).tool}</code>`,
    ),
    fact("Access granted by", grant?.person),
    fact("On behalf of", grant?.holder !== grant?.person && grant?.holder),
    fact("Database", showPlace(visit)),
    fact("Asked", request?.createdAt ? instant(request.createdAt) : undefined),
    fact("Approvals", count),
    fact("Approved by", !hasRun(visit) && !isAhead && people.join(", ")),
    fact("Undo", isAhead && copyDays ? `A copy will be kept on this machine for ${copyDays} days.` : undefined),
    fact("Undo id", hasRun(visit) && copy && html`<code>${copy.id}</code>`),
    fact("It undoes", copy?.undoes && html`<a href="${changePath(copy.undoes)}"><code>${copy.undoes}</code></a>`),
  ]}</dl>`;
}

function showDecision({ person, people }: Visit): Html {
  const approve = person !== undefined && people.includes(person)
    ? html`<p>You have approved it. Someone else must too.</p>`
    : html`
      <div class="buttons">${button("approveAndRun", "Approve and run", "primary")}${button("approve", "Approve")}</div>
      <p class="quiet"><b>Approve and run</b> commits it now, even if the chat has ended. <b>Approve</b> leaves that to
        the agent. Both ask for your passkey, which an agent cannot give.</p>
    `;
  return html`
    <form class="decision" aria-label="Your decision">
      <div><h2>Your decision</h2>${approve}</div>
      <div>
        <label for="note">Note to the agent</label>
        <textarea id="note" name="note" rows="2" maxlength="${MAX_NOTE_LENGTH}"
          placeholder="Optional: what should it do instead?"></textarea>
        ${button("decline", "Decline", "danger")}
      </div>
      <p role="alert"></p>
    </form>
  `;
}

function showFoot(visit: Visit): Content {
  const { state, grant, copy, rows, person, isTrusted, seesEffect } = visit;
  if (person && !isTrusted) return html`<p class="warning">${notAnApprover(visit)}</p>`;
  return [
    (!seesEffect || (copy && !rows)) && signInForm("Sign in with your passkey to see the rows."),
    state === "waiting" && seesEffect && grant!.authority === "local" && showDecision(visit),
  ];
}

export function offlineText({ shared }: Web, what: string): Html {
  const next = shared
    ? "Ask its owner to start it."
    : html`Start the agent's client again, or run <code>console</code> in a terminal.`;
  return html`The server does not answer. ${what} ${next} This page then goes on by itself.`;
}

export function screenOf(web: Web, visit: Visit): Screen {
  const { path, summary, request, effect, rows, schema, state, seesEffect } = visit;
  const isAhead = request !== undefined && (isOpen(request) || state === "running" || state === "in_doubt");
  const tense = isAhead ? "future" : hasRun(visit) || !request ? "past" : "never";
  const stands = state === "running"
    ? "It may have stopped part of the way."
    : isAhead
    ? "The request stands until its deadline."
    : "This is how it last stood.";
  return {
    ...{ path, summary, status: statusOf(web, visit), foot: showFoot(visit), offline: offlineText(web, stands) },
    facts: seesEffect && showFacts(visit),
    review: seesEffect && effect
      ? { tense, effect, rows, schema, plan: request?.plan, preview: request?.preview }
      : undefined,
  };
}
