/** The console's page, before its script has filled it. */
import { REFUSAL_CODES } from "../../refusal.ts";
import type { ChangeKind } from "../../store/change_list.ts";
import { type Html, html } from "../html.ts";
import { signInForm } from "../sign_in.ts";
import { addressOf, type Place, PLACES } from "./query.ts";

export const TITLES: Record<Place, string> = {
  waiting: "Waiting",
  changes: "Changes",
  agents: "Agents",
  audit: "Audit",
};

const KINDS: Record<ChangeKind | "", string> = {
  "": "All",
  deleted: "Deletes",
  updated: "Updates",
  inserted: "Inserts",
  schema: "Schema",
  undo: "Undos",
  lasting: "No copy",
};

function field(label: string, name: string, hint: string = ""): Html {
  return html`
    <label>${label}
      <input name="${name}" placeholder="${hint}" list="${name}s" autocomplete="off" autocapitalize="off" spellcheck="false">
    </label>
  `;
}

/** What the lists of changes and of records can both be narrowed by. */
const WHO_AND_WHEN = [
  field("Agent", "agent", "Name or grant"),
  field("Source", "source"),
  field("Since", "since", "2h, or a date"),
  field("Until", "until", "2026-01-31 09:00"),
];

const kinds = Object.entries(KINDS).map(([kind, label]) =>
  html`<label><input type="radio" name="kind" value="${kind}" ${!kind && "checked"}>${label}</label>`
);
const verdicts = ["allowed", "refused", ...REFUSAL_CODES].map((verdict) => html`<option>${verdict}</option>`);

const ABOVE_THE_LIST: Partial<Record<Place, Html>> = {
  changes: html`
    <form id="filters">
      <div class="finder">
        <p><b>Who changed a row?</b> Give its table and its key to see each change, and what the row was before.</p>
        ${field("Table", "table")}${field("Key", "key", "7, or a=x, b=1")}
        <datalist id="tables"></datalist>
      </div>
      <div class="narrow">
        <div class="kinds" role="radiogroup" aria-label="Kind of change">${kinds}</div>
        <details>
          <summary>Filters</summary>
          <div class="filters">${field("Search", "search", "Text or undo id")}${WHO_AND_WHEN}</div>
        </details>
      </div>
    </form>
  `,
  audit: html`
    <div id="activity"></div>
    <p id="head" class="quiet footnote"></p>
    <form id="filters">
      <details>
        <summary>Filters</summary>
        <div class="filters">
          ${field("Search", "search", "Text or #number")}${field("Tool", "tool")}${field("Table", "table")}
          <label>Verdict <select name="verdict"><option value="">Any</option>${verdicts}</select></label>
          ${WHO_AND_WHEN}
        </div>
      </details>
    </form>
  `,
};

/** It holds no data, because anyone can fetch it. */
export function shellOf(place: Place): Html {
  const places = (Object.keys(PLACES) as Place[]).map((other) =>
    html`<a href="${addressOf({ place: other })}" aria-current="${other === place ? "page" : "false"}">${
      TITLES[other]
    }${other === "waiting" && html`<span id="count"></span>`}</a>`
  );
  return html`
    <h1>${TITLES[place]}</h1>
    <div id="top">
      <nav aria-label="Console">${places}</nav>
      <div id="chain"></div>
    </div>
    <p role="alert" id="stale"></p>
    <p role="alert" id="problem"></p>
    <p role="status" id="news"></p>
    <div id="sign-in" hidden>${signInForm(
      "Sign in with your passkey to see grants, changes and the audit trail.",
    )}</div>
    <div id="content" data-place="${place}" hidden>
      ${ABOVE_THE_LIST[place]}
      <div id="${PLACES[place]}" data-list></div>
      <p id="zone" class="quiet footnote"></p>
    </div>
    <dialog id="dialog" aria-labelledby="question">
      <p id="question"></p>
      <div class="buttons"><button id="no">Cancel</button><button id="yes" class="primary">Yes, revoke</button></div>
    </dialog>
  `;
}
