/** The console's page, before its script has filled it. */
import { REFUSAL_CODES } from "../../refusal.ts";
import { type Html, html } from "../html.ts";
import { signInForm } from "../sign_in.ts";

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
