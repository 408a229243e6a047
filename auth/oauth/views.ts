/** What the authorization endpoint shows when it cannot go straight to the grant page. */
import type { OAuthClient } from "../store/oauth_clients.ts";
import { type Html, html } from "../web/html.ts";
import { pathOf, type Resources } from "./resources.ts";

export function showSources(client: OAuthClient, { origin, all }: Resources, query: URLSearchParams): Html {
  const choices = all.map(({ subject: { source } }) => {
    const chosen = new URLSearchParams(query);
    chosen.set("resource", origin + pathOf(source));
    return html`<li><a href="/authorize?${String(chosen)}">${source}</a></li>`;
  });
  return html`
    <h1>Choose a database</h1>
    <p><b>${client
      .name}</b> did not say which one it wants. Choose the one whose name ends the URL that you gave it.</p>
    <ul>${choices}</ul>
  `;
}

export function showPasteForm(
  { client, source, destination, link, ticket }:
    & { client: OAuthClient }
    & Record<"source" | "destination" | "link" | "ticket", string>,
): Html {
  return html`
    <h1>An agent asks to use your database</h1>
    <dl>
      <dt>Who asks</dt>
      <dd><b>${client.name}</b> <span class="quiet">(its own word for itself)</span></dd>
      ${source && html`
        <dt>Database</dt>
        <dd><b>${source}</b></dd>
      `}
      <dt>Access goes to</dt>
      <dd><code>${destination}</code></dd>
    </dl>
    <p>
      <a href="${link}" target="_blank" rel="noreferrer">Open AgentAdmit</a> and choose there what it may do. You are then
      shown a one-time token. Paste that here, and never into a chat.
    </p>
    <form>
      <input type="hidden" name="ticket" value="${ticket}">
      <div class="fields"><label>One-time token <input name="token" autocomplete="off" spellcheck="false"></label></div>
      <p role="alert"></p>
      <div class="buttons">
        <button class="primary" data-action="paste">Approve</button>
        <button type="button" data-action="decline">Decline</button>
      </div>
    </form>
  `;
}
