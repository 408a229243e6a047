/** What is live in the console: grants, waiting requests and kept rows. */
import type { Confirmation } from "../../store/request.ts";
import type { Grant } from "../../store/grants.ts";
import type { Store } from "../../store/store.ts";
import type { Copy } from "../../store/copies.ts";
import { describeEffect } from "../../changes/summary.ts";
import { counted } from "../../text.ts";
import { type Content, type Html, html } from "../html.ts";
import { instant } from "../layout.ts";
import { showActivity } from "./chart.ts";
import { aside, listing, pages, where, who } from "./listing.ts";

const LIST_LENGTH = 20;

const review = (address: string): Html => html`<a href="${address}" target="_blank" rel="noreferrer">Review</a>`;

function grantRow(grant: Grant): Content[] {
  const { id, agent, scopes, database, expiresAt, calls, ceiling, person } = grant;
  return [
    who(agent, id, person),
    where(grant),
    html`<code>${scopes}</code>${aside(ceiling !== null && `${calls} of ${counted(ceiling, "call")} used`)}`,
    expiresAt === null ? "until revoked" : instant(expiresAt),
    html`
      <button data-action="revoke" data-id="${id}"
        data-question="End the access of ${agent} (${id}) to ${database}?">Revoke</button>
    `,
  ];
}

function waitingRow(confirmation: Confirmation, grant: Grant): Content[] {
  const { id, summary, link, expiresAt, state: status } = confirmation;
  const effect = confirmation.plan?.effect;
  return [
    who(grant.agent, grant.id),
    where(grant),
    html`${summary}${aside(effect && describeEffect(effect))}${
      aside(status === "approved" && "Approved, and not yet used.")
    }`,
    instant(expiresAt),
    // The console serves the local page itself, because the server that made the link may have stopped.
    review(grant.authority === "local" ? `/confirm/${id}` : link),
  ];
}

function requestRow(grant: Grant): Content[] {
  return [who(grant.agent, grant.id), where(grant), "Access", instant(grant.expiresAt!), review(`/grant/${grant.id}`)];
}

function copyRow(copy: Omit<Copy, "manifest">): Content[] {
  const { id, agent, connection, summary, status, expiresAt, database } = copy;
  return [
    who(agent, connection),
    where(copy),
    html`${summary}${aside(html`<code>${id}</code>`)}${
      status === "unknown" && html`<span class="bad">It is not known whether this ran.</span>`
    }`,
    instant(expiresAt),
    status === "restored" ? "Restored" : html`
      <button data-action="restore" data-id="${id}"
        data-question="Undo this in ${database}? ${summary}">Restore</button>
    `,
  ];
}

/** The markup of each part, by its id. `from` says where each list starts. */
export function showOverview(
  { grants, confirmations, copies, state }: Store,
  from: Record<string, number | undefined>,
): Record<string, string> {
  const list = (
    id: string,
    label: string,
    none: string,
    headings: string[],
    read: (offset: number, limit: number) => Content[][],
  ): [string, string] => {
    const offset = from[id] ?? 0;
    const rows = read(offset, LIST_LENGTH + 1);
    const older = rows.length > LIST_LENGTH ? offset + LIST_LENGTH : undefined;
    return [
      id,
      html`${listing(label, none, ["Agent", "Database", ...headings, "Action"], rows.slice(0, LIST_LENGTH))}${
        pages(id, offset > 0, older)
      }`.markup,
    ];
  };
  const waiting = (offset: number, limit: number): Content[][] =>
    [...confirmations.open(), ...grants.requested()].slice(offset, offset + limit)
      .map((item) => "digest" in item ? waitingRow(item, grants.byId(item.connection)!) : requestRow(item));
  return Object.fromEntries([
    list(
      "grants",
      "Grants",
      "No agent has access.",
      ["May", "Until"],
      (...range) => grants.live(...range).map(grantRow),
    ),
    list("waiting", "Confirmations", "Nothing is waiting.", ["Asks for", "Until"], waiting),
    list(
      "copies",
      "Copies",
      "No rows are kept.",
      ["Change", "Kept until"],
      (...range) => copies.list(undefined, ...range).map(copyRow),
    ),
    ["activity", showActivity(state).markup],
  ]);
}
