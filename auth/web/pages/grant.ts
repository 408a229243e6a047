/** Where the human decides what an agent may do, and for how long. */
import * as z from "zod";
import { attribution, type Grant, standingOf } from "../../store/grants.ts";
import { DURATIONS, SCOPE_NAMES, SCOPES } from "../../scopes.ts";
import type { Store } from "../../store/store.ts";
import { brief, counted } from "../../text.ts";
import { type Html, html } from "../html.ts";
import { moment, notice } from "../layout.ts";
import { Problem, type Routes } from "../site.ts";
import type { Ceremonies, Proposal } from "../../local/ceremony.ts";
import { BUTTONS, decisionRoutes } from "./decision.ts";

const SCOPE = "Choose at least one of the listed things to allow.";
const CEILING = "The call limit is a whole number above zero, or empty for none.";
const choices = z.object({
  agent: z.string().trim().optional(),
  scopes: z.array(z.enum(SCOPE_NAMES, SCOPE), SCOPE).min(1, SCOPE),
  duration: z.enum(Object.keys(DURATIONS) as (keyof typeof DURATIONS)[], "Choose how long."),
  ceiling: z.union([z.literal(""), z.coerce.number().int(CEILING).positive(CEILING)], CEILING).default(""),
});

function form(grant: Grant, hasPasskey: boolean): Html {
  const scopes = SCOPE_NAMES.map((scope, i) =>
    html`
      <div class="choice">
        <input type="checkbox" name="scopes" value="${scope}" id="scope${i}" aria-describedby="about${i}"
          ${scope === "db:read" && "checked"}>
        <label for="scope${i}"><code>${scope}</code></label>
        <span id="about${i}" class="quiet">${SCOPES[scope]}</span>
      </div>
    `
  );
  const durations = Object.entries(DURATIONS).map(([value, { label }], i) =>
    html`<label><input type="radio" name="duration" value="${value}" ${i === 0 && "checked"}> ${label}</label>`
  );
  return html`
    <h1>An agent asks to use your database</h1>
    <dl>
      <dt>Who asks</dt>
      <dd><b>${grant.agent}</b> <span class="quiet">(its own word for itself)</span></dd>
      <dt>Database</dt>
      <dd><code>${grant.database}</code></dd>
      <dt>Answer by</dt>
      <dd>${moment(grant.expiresAt!)}</dd>
    </dl>
    ${!hasPasskey &&
      html`<p class="warning">You have no passkey here yet. Run <code>enroll</code> in your terminal first.</p>`}
    <form>
      <fieldset><legend>What it may do</legend>${scopes}</fieldset>
      <fieldset class="inline"><legend>For how long</legend>${durations}</fieldset>
      <div class="fields">
        <label>Name in the audit trail <input name="agent" value="${grant.agent}" maxlength="80"></label>
        <label>Call limit <input name="ceiling" type="number" min="1" placeholder="None"></label>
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
        html`<b>${agent}</b> holds <code>${scopes}</code> until ${moment(expiresAt!)}.`,
        " This link is now used; tell the agent to go on. ",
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
  const agent = brief(data.agent || grant.agent, 80);
  const scopes = SCOPE_NAMES.filter((scope) => data.scopes.includes(scope)).join(" ");
  const { label, seconds } = DURATIONS[data.duration];
  const ceiling = data.ceiling || null;
  const summary = `Allow ${scopes} for ${label}${ceiling ? `, at most ${counted(ceiling, "call")}` : ""}`;
  return {
    entry: { event: "grant", ...attribution(grant), agent, scope: scopes, summary },
    enact(signed) {
      const terms = { agent, scopes, ceiling, expiresAt: Date.now() + seconds * 1000, passkey: signed.proof.passkey };
      return grants.approve(grant.id, terms) && audit.append(signed) > 0;
    },
  };
}

export function grantRoutes(store: Store, ceremonies: Ceremonies): Routes {
  return decisionRoutes("grant", "Grant access", ceremonies, (id) => {
    const grant = store.grants.byId(id);
    if (grant?.authority !== "local") return undefined;
    if (standingOf(grant) !== "pending") return { view: outcome(grant) };
    return {
      view: form(grant, store.passkeys.list().length > 0),
      open: { propose: (body) => propose(store, grant, body), decline: () => store.grants.decline(grant) },
    };
  });
}
