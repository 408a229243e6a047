/** Agents: who has access to what, and until when. */
import type { Grant } from "../../store/grants.ts";
import type { Store } from "../../store/store.ts";
import { counted } from "../../text.ts";
import { type Content, html } from "../html.ts";
import { badge, instant } from "../layout.ts";
import { aside, listing, nothing, paged, where } from "./listing.ts";
import { addressOf, type Query } from "./query.ts";

const ENDED = 10;
const COLUMNS = { what: "Agent", scopes: "Access", who: "Granted", when: "Until", result: "" };

function grantRow(grant: Grant): Record<"what" | "scopes" | "who", Content> {
  const { id, agent, scopes, calls, ceiling, person, holder, authority } = grant;
  const links = html`<a href="${addressOf({ place: "changes", agent: id })}">Its changes</a> ·
    <a href="${addressOf({ place: "audit", agent: id })}">Its calls</a>`;
  return {
    what: [html`<b>${agent}</b>`, aside(html`<code>${id}</code>`), aside(links)],
    scopes: [
      html`<span class="chips">${scopes.split(" ").map((scope) => html`<span><code>${scope}</code></span>`)}</span>`,
      aside([html`on ${where(grant)}`, ceiling !== null && `, ${calls} of ${counted(ceiling, "call")} used`]),
    ],
    who: [
      authority === "hosted" ? "at the hosted service" : html`by <b>${person}</b>`,
      aside(holder && holder !== person && `for ${holder}`),
    ],
  };
}

export async function showAgents({ grants }: Store, query: Query): Promise<Content> {
  const { items, links } = await paged(query, "grants", (offset, limit) => grants.live(offset, limit));
  const live = items.map((grant) => {
    const { id, agent, source, database, expiresAt } = grant;
    const question = `End the access of ${agent} (${id}) to ${source || database}?`;
    return {
      ...grantRow(grant),
      when: expiresAt === null ? "no end" : instant(expiresAt),
      result:
        html`<button class="danger" data-action="revoke" data-id="${id}" data-question="${question}">Revoke</button>`,
    };
  });
  const ended = grants.ended(ENDED).map((grant) =>
    grant.status === "revoked"
      ? { ...grantRow(grant), result: badge("bad", "Revoked") }
      : { ...grantRow(grant), when: instant(grant.expiresAt!), result: badge("plain", "Expired") }
  );
  return [
    live.length > 0
      ? listing("Grants", COLUMNS, live)
      : nothing("No agent has access.", "An agent asks for it with its first call."),
    links,
    ended.length > 0 && html`<h2>Ended</h2>${listing("Ended grants", COLUMNS, ended)}`,
  ];
}
