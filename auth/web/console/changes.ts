/** Changes: what has been done to the databases, newest first. */
import { listChanges, type ListedChange } from "../../store/change_list.ts";
import type { Store } from "../../store/store.ts";
import { counted } from "../../text.ts";
import { type Content, html } from "../html.ts";
import { badge, instant } from "../layout.ts";
import { changePath } from "../paths.ts";
import { countSkipped } from "../review/reviewed.ts";
import { aside, changeLink, listing, nothing, paged, showCounts, stateBadge, where } from "./listing.ts";
import { addressOf, type Query, timesOf } from "./query.ts";

/** Of how many changes the tables are offered while a name is typed. */
const SUGGESTED_FROM = 200;

type Ran = Pick<ListedChange, "id" | "agent" | "database" | "source">;

/** The agent or the person who made it, and who approved that. */
export function showAuthor({ confirmations }: Store, change: Ran): Content {
  const people = confirmations.approvalsOf(confirmations.byCopy(change.id)?.id ?? change.id).map(({ person }) =>
    person
  );
  return [
    html`<b>${change.agent}</b>`,
    aside(people.length > 0 && `approved by ${people.join(" and ")}`),
    aside(html`on ${where(change)}`),
  ];
}

export function showState({ confirmations, copies, commits }: Store, { id, database }: Ran): Content {
  const [request, copy] = [confirmations.byId(id) ?? confirmations.byCopy(id), copies.kept(id)];
  if (copy?.status === "unknown") {
    const isRunning = commits.of(database).some((open) => open.copy === id && open.aliveUntil >= Date.now());
    return isRunning ? stateBadge("running") : badge("bad", "In doubt");
  }
  const state = request?.state ?? (copy && copies.isUndone(copy) ? "undone" : "done");
  const undo = state === "undone" ? copies.lastUndoOf(copy?.id ?? request!.copy ?? "") : undefined;
  const left = undo ? copies.undosOf(id).reduce((sum, { manifest }) => sum + countSkipped(manifest), 0) : 0;
  return [
    stateBadge(state),
    aside(left > 0 && `except for ${counted(left, "row")}`),
    aside(undo && html`<a href="${changePath(undo.id)}">See the undo</a>`),
    aside(state !== "undone" && copy?.status === "restored" && "undone, and then made again"),
    aside(state === "stopped" && !request!.result && "may have written"),
    aside(state !== "undone" && !copy && (request?.copy ? "copy is gone" : "no copy")),
  ];
}

export function showTableNames({ state }: Store): Content {
  const names = listChanges(state, {}, 0, SUGGESTED_FROM).flatMap(({ tables }) => tables.map(({ table }) => table));
  return [...new Set(names)].sort().map((name) => html`<option value="${name}"></option>`);
}

export async function showChanges(store: Store, query: Query): Promise<Content> {
  const { kind, table, agent, source, search: text } = query;
  const filter = { kind, table, agent, source, text, ...timesOf(query) };
  const { items, links } = await paged(query, "copies", (...range) => listChanges(store.state, filter, ...range));
  if (items.length === 0) {
    return Object.values(filter).some(Boolean)
      ? nothing("No change matches.", html`<a href="${addressOf({ place: "changes" })}">Show all</a>`)
      : nothing("No changes yet.", "Each insert, update, delete and migration will be listed here.");
  }
  const rows = items.map((change) => ({
    when: instant(change.at),
    what: [changeLink(change.id, change.summary), showCounts(change.tables)],
    who: showAuthor(store, change),
    result: showState(store, change),
  }));
  return [listing("Changes", { when: "Time", what: "Change", who: "By", result: "State" }, rows), links];
}
