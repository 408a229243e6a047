/** Where the human confirms or declines one destructive call. */
import type { Entry } from "../../audit/record.ts";
import { type Confirmation, isCurrent, previewOf } from "../../store/confirmations.ts";
import { attribution, type Grant, standingOf } from "../../store/grants.ts";
import { CONFIRMED_SCOPE, WINDOW_MS } from "../../scopes.ts";
import type { Store } from "../../store/store.ts";
import { type Html, html } from "../html.ts";
import { moment, notice } from "../layout.ts";
import { showPreview } from "../review/review.ts";
import type { Routes } from "../site.ts";
import type { Ceremonies } from "../../local/ceremony.ts";
import { BUTTONS, decisionRoutes } from "./decision.ts";

function question(confirmation: Confirmation, grant: Grant): Html {
  return html`
    <h1>Confirm this change</h1>
    <p class="lead">${confirmation.summary}</p>
    <dl>
      <dt>Who asks</dt>
      <dd><b>${grant.agent}</b>, with <code>${confirmation.tool}</code></dd>
      <dt>Database</dt>
      <dd><code>${grant.database}</code></dd>
      <dt>Answer by</dt>
      <dd>${moment(confirmation.expiresAt)}</dd>
    </dl>
    ${showPreview(previewOf(confirmation)!)}
    <form>${BUTTONS}</form>
  `;
}

/** Returns nothing while the human can still decide. */
function outcome(confirmation: Confirmation, grant: Grant): Html | undefined {
  const { status, summary, expiresAt } = confirmation;
  const about = (text: Html | string): Html => html`${text} <q>${summary}</q>`;
  if (status === "spent") return notice("good", "Approved and used", about("This link cannot allow anything again."));
  if (status === "declined") {
    return notice("plain", "Declined", about(html`Nothing was changed. It stays refused until ${moment(expiresAt)}.`));
  }
  if (standingOf(grant) !== "granted") {
    return notice(
      "plain",
      "No longer open",
      "The agent's access has expired or was revoked, so nothing will be changed.",
    );
  }
  if (!isCurrent(confirmation)) {
    return notice("plain", "This link has expired", about("Nothing was changed. The agent can ask again."));
  }
  if (status === "withdrawn") {
    return notice(
      "plain",
      "No longer open",
      about("Things have changed since it was asked. The agent must ask again."),
    );
  }
  if (status === "approved") {
    return notice("good", "Approved", about("Tell the agent to go on. It can do exactly this, once."));
  }
}

export function confirmRoutes(store: Store, ceremonies: Ceremonies): Routes {
  const { state, grants, confirmations, audit } = store;
  return decisionRoutes("confirm", "Confirm a change", ceremonies, (id) => {
    const confirmation = confirmations.byId(id);
    const grant = confirmation && grants.byId(confirmation.connection);
    if (!confirmation || grant?.authority !== "local") return undefined;
    const settled = outcome(confirmation, grant);
    if (settled) return { view: settled };

    const { tool, digest, summary } = confirmation;
    const about = { ...attribution(grant), tool, scope: CONFIRMED_SCOPE, digest, summary, confirmation: id };
    const enact = (signed: Entry): boolean =>
      confirmations.approve(id, signed.proof!.passkey) && audit.append(signed) > 0;
    return {
      view: question(confirmation, grant),
      open: {
        propose: () => ({ entry: { event: "confirmation", ...about }, enact }),
        decline: () =>
          state.transaction(() => {
            if (!confirmations.settle(confirmation, "declined", Date.now() + WINDOW_MS)) return;
            audit.append({ event: "decline", ...about });
          }),
      },
    };
  });
}
