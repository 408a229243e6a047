/** Where the human decides what an agent may do, and for how long. */
import type { Hono } from "hono";
import * as z from "zod";
import type { Proposal } from "../../passkeys/ceremony.ts";
import { DURATIONS, SCOPE_NAMES, SCOPES } from "../../scopes.ts";
import { attribution, type Grant, type Offer, standingOf } from "../../store/grants.ts";
import type { Store } from "../../store/store.ts";
import { brief, counted } from "../../text.ts";
import type { Web } from "../web.ts";
import { type Html, html } from "../html.ts";
import { instant, moment, notice } from "../layout.ts";
import { Problem } from "../../problem.ts";
import { BUTTONS, decisionRoutes } from "./decision.ts";

const SCOPE = "Choose at least one of the listed things to allow.";
const CEILING = "The call limit is a whole number above zero, or empty for none.";
const choices = z.object({
  agent: z.string().trim().optional(),
  scopes: z.array(z.enum(SCOPE_NAMES, SCOPE), SCOPE).min(1, SCOPE),
  duration: z.enum(Object.keys(DURATIONS) as (keyof typeof DURATIONS)[], "Choose how long."),
  ceiling: z.coerce.string().trim().regex(/^([1-9]\d{0,11})?$/, CEILING).default(""),
});

/** A request from before there were offers could hold any scope. */
function offerOf({ offer }: Grant): Offer {
  return offer === null ? { scopes: SCOPE_NAMES } : JSON.parse(offer);
}

/** Anyone can make a request of a service and open its page, so that does not say where the database is. */
function showDatabase({ source, database }: Grant, shared: boolean): Html {
  if (shared) return source ? html`<b>${source}</b>` : html`The one that is served at this address`;
  return html`${
    source && html`
      <b>${source}</b>:
    `
  }<code>${database}</code>`;
}

/** A link can be passed on, and the address in a request is the asker's own choice. */
function showCaution({ id }: Grant): Html {
  return html`
    <p class="warning">
      Whoever started this request gets the access. Approve only if that was you, or someone you know whose screen also
      shows <b>${id.slice(-6)}</b>.
    </p>
  `;
}

function form(grant: Grant, hasPasskey: boolean, shared: boolean): Html {
  const { approvers, redirect, scopes: offered } = offerOf(grant);
  const scopes = SCOPE_NAMES.filter((scope) => offered.includes(scope)).map((scope, i) =>
    html`
      <div class="choice">
        <input type="checkbox" name="scopes" value="${scope}" id="scope${i}" aria-describedby="about${i}"
          ${scope === "db:read" && "checked"}>
        <label for="scope${i}"><code>${scope}</code></label>
        <span id="about${i}" class="quiet">${SCOPES[scope]}</span>
      </div>
    `
  );
  const durations = Object.entries(DURATIONS).map(([value, { label, seconds }], i) =>
    html`<div><label><input type="radio" name="duration" value="${value}" ${i === 0 && "checked"}> ${label}</label>
      <span class="quiet">access ends ${instant(Date.now() + seconds * 1000)}</span></div>`
  );
  return html`
    <h1>An agent asks to use your database</h1>
    <dl>
      <dt>Who asks</dt>
      <dd><b>${grant.agent}</b> <span class="quiet">(its own word for itself)</span></dd>
      <dt>Database</dt>
      <dd>${showDatabase(grant, shared)}</dd>
      ${redirect && html`
        <dt>Access goes to</dt>
        <dd><code>${redirect}</code></dd>
      `}
      ${approvers && html`
        <dt>Who may grant</dt>
        <dd>${approvers.join(", ")}</dd>
      `}
      <dt>Link open until</dt>
      <dd>${moment(grant.expiresAt!)}</dd>
    </dl>
    ${redirect && showCaution(grant)}
    ${!hasPasskey &&
      html`<p class="warning">You have no passkey here yet. Run <code>enroll</code> in your terminal first.</p>`}
    <form>
      <fieldset><legend>What it may do</legend>${scopes}</fieldset>
      <fieldset><legend>For how long</legend>${durations}</fieldset>
      <div class="fields">
        <label>Name in the audit trail <input name="agent" value="${grant.agent}" maxlength="80"></label>
        <label>Call limit <input name="ceiling" inputmode="numeric" placeholder="None"></label>
      </div>
      ${BUTTONS}
    </form>
  `;
}

function outcome(grant: Grant): Html {
  const { agent, scopes, id, expiresAt } = grant;
  switch (standingOf(grant)) {
    case "granted":
      return notice("good", "Access granted", [
        html`<b>${agent}</b> holds <code>${scopes}</code> until ${
          moment(expiresAt!)
        }, granted by <b>${grant.person}</b>.`,
        offerOf(grant).redirect
          ? " The browser tab that asked goes on by itself. "
          : " This link is now used; tell the agent to go on. ",
        html`To end its access sooner, run <code>revoke ${id}</code>.`,
      ]);
    case "declined":
      return notice("plain", "Declined", html`<b>${agent}</b> was given no access. You can close this page.`);
    case "revoked":
      return notice(
        "plain",
        "Access revoked",
        html`This link was used, and <b>${agent}</b> has since lost its access.`,
      );
    default:
      return notice("plain", "This link has expired", "It allows nothing now. The agent can ask for a new one.");
  }
}

function propose({ grants, audit }: Store, grant: Grant, body: unknown): Proposal {
  const { data, error } = choices.safeParse(body);
  if (!data) throw new Problem(400, error.issues[0]!.message);
  const { approvers, scopes: offered } = offerOf(grant);
  if (!data.scopes.every((scope) => offered.includes(scope))) throw new Problem(400, SCOPE);
  const agent = brief(data.agent || grant.agent, 80);
  const scopes = SCOPE_NAMES.filter((scope) => data.scopes.includes(scope)).join(" ");
  const { label, seconds } = DURATIONS[data.duration];
  const ceiling = Number(data.ceiling) || null;
  const summary = `Allow ${scopes} for ${label}${ceiling ? `, at most ${counted(ceiling, "call")}` : ""}`;
  return {
    entry: { event: "grant", ...attribution(grant), agent, scope: scopes, summary, approvers },
    enact(signed) {
      const terms = {
        agent,
        scopes,
        ceiling,
        expiresAt: Date.now() + seconds * 1000,
        passkey: signed.proof.passkey,
        person: signed.by,
      };
      return grants.approve(grant.id, terms) && audit.append(signed) > 0;
    },
  };
}

export function grantRoutes(web: Web): Hono {
  const { store, ceremonies, sessions, shared } = web;
  return decisionRoutes("grant", "Grant access", web, (id, c) => {
    const grant = store.grants.byId(id);
    if (grant?.authority !== "local") return undefined;
    if (standingOf(grant) !== "pending") return { view: outcome(grant) };
    return {
      view: form(grant, store.passkeys.list(ceremonies.rp).length > 0, shared),
      propose: (body) => propose(store, grant, body),
      decline: () => store.grants.decline(grant, shared ? sessions.require(c, offerOf(grant).approvers) : undefined),
    };
  });
}
