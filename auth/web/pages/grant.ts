/** Where the human decides what an agent may do, and for how long. */
import type { Hono } from "hono";
import * as z from "zod";
import type { Proposal } from "../../passkeys/ceremony.ts";
import { DURATIONS, SCOPE_NAMES, SCOPES } from "../../scopes.ts";
import { attribution, type Grant, isSamePerson, type Offer, offerOf, standingOf } from "../../store/grants.ts";
import type { Store } from "../../store/store.ts";
import { brief, counted, PERSON } from "../../text.ts";
import type { Web } from "../web.ts";
import { type Html, html } from "../html.ts";
import { instant, moment, notice } from "../layout.ts";
import { Problem } from "../../problem.ts";
import { BUTTONS, decisionRoutes } from "./decision.ts";

const SCOPE = "Choose at least one of the listed things to allow.";
const CEILING = "The call limit is a whole number above zero, or empty for none.";
const HOLDER = "Name the person in one word of letters and digits, which may hold . _ @ or -.";
const choices = z.object({
  agent: z.string().trim().optional(),
  for: z.string(HOLDER).trim().refine((name) => !name || PERSON.test(name), HOLDER).optional(),
  scopes: z.array(z.enum(SCOPE_NAMES, SCOPE), SCOPE).min(1, SCOPE),
  duration: z.string().catch(""),
  ceiling: z.coerce.string().trim().regex(/^([1-9]\d{0,11})?$/, CEILING).default(""),
});

/** A person has to make each bearer token and put it in place, so one may last longer. */
function durationsOf({ bearer }: Offer): Map<string, { label: string; seconds: number }> {
  const days = bearer ? [30, 90] : [];
  return new Map<string, { label: string; seconds: number }>([
    ...Object.entries(DURATIONS),
    ...days.map((count) => [`${count}d`, { label: `${count} days`, seconds: count * 86_400 }] as const),
  ]);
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

function showHolder(offer: Offer): Html {
  return html`
    <div class="fields">
      <label>For whom <input name="for" value="${offer.for}" placeholder="Me, the approver" maxlength="60"
        autocapitalize="none" aria-describedby="holder"></label>
    </div>
    <p id="holder" class="quiet">If a colleague asked, name them. The access ends when either of you is removed.</p>
  `;
}

function form(grant: Grant, offer: Offer, hasPasskey: boolean, shared: boolean): Html {
  const { approvers, redirect, wanted, scopes: offered } = offer;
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
  const durations = [...durationsOf(offer)].map(([value, { label, seconds }], i) =>
    html`
      <div class="choice">
        <input type="radio" name="duration" value="${value}" id="duration${i}" ${i === 0 && "checked"}>
        <label for="duration${i}">${label}</label>
        <span class="quiet">Access ends ${instant(Date.now() + seconds * 1000)}</span>
      </div>
    `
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
      ${wanted && html`
        <dt>It asks for</dt>
        <dd><code>${wanted.join(" ")}</code></dd>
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
      ${shared && showHolder(offer)}
      ${BUTTONS}
    </form>
  `;
}

function outcome(grant: Grant): Html {
  const { agent, scopes, id, expiresAt, person, holder } = grant;
  const { redirect, bearer } = offerOf(grant);
  switch (standingOf(grant)) {
    case "granted":
      return notice("good", "Access granted", [
        html`<b>${agent}</b> holds <code>${scopes}</code> until ${moment(expiresAt!)}, granted by <b>${person}</b>`,
        holder !== person && html`
          for <b>${holder}</b>
        `,
        bearer
          ? ". The command that asked prints the token. "
          : redirect
          ? ". The browser tab that asked goes on by itself. "
          : ". This link is now used; tell the agent to go on. ",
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

function propose({ grants, audit, passkeys }: Store, grant: Grant, offer: Offer, body: unknown): Proposal {
  const { data, error } = choices.safeParse(body);
  if (!data) throw new Problem(400, error.issues[0]!.message);
  const { approvers, scopes: offered } = offer;
  if (!data.scopes.every((scope) => offered.includes(scope))) throw new Problem(400, SCOPE);
  const agent = brief(data.agent || grant.agent, 80);
  const scopes = SCOPE_NAMES.filter((scope) => data.scopes.includes(scope)).join(" ");
  const duration = durationsOf(offer).get(data.duration);
  if (!duration) throw new Problem(400, "Choose how long.");
  const { label, seconds } = duration;
  const named = data.for ?? offer.for;
  const people = passkeys.list().map(({ person }) => person);
  const holder = named
    ? people.find((person) => person === named) ?? people.find((person) => isSamePerson(person, named)) ?? named
    : undefined;
  const ceiling = Number(data.ceiling) || null;
  const summary = `Allow ${scopes} for ${label}${ceiling ? `, at most ${counted(ceiling, "call")}` : ""}`;
  return {
    entry: { event: "grant", ...attribution(grant), agent, for: holder, scope: scopes, summary, approvers },
    enact(signed) {
      const terms = {
        agent,
        scopes,
        ceiling,
        expiresAt: Date.now() + seconds * 1000,
        passkey: signed.proof.passkey,
        person: signed.by,
        holder: holder ?? signed.by,
      };
      return grants.approve(grant.id, terms) && audit.append(signed) > 0;
    },
  };
}

export function grantRoutes(web: Web): Hono {
  const { store, ceremonies, sessions, shared } = web;
  return decisionRoutes("grant", "Grant access", "ceremony", web, (id, c) => {
    const grant = store.grants.byId(id);
    if (grant?.authority !== "local") return undefined;
    const standing = standingOf(grant);
    if (standing !== "pending") return { view: () => outcome(grant), approved: standing === "granted" };
    const stored = offerOf(grant);
    const offer = { ...stored, approvers: (web.policyOf?.(grant.source, grant.database) ?? stored).approvers };
    return {
      view: () => form(grant, offer, store.passkeys.list(ceremonies.rp).length > 0, shared),
      propose: (body) => propose(store, grant, offer, body),
      decline: () => store.grants.decline(grant, shared ? sessions.require(c, offer.approvers) : undefined),
    };
  });
}
