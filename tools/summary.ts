/**
 * The one line about a call that a human signs and the audit keeps. The effect leads and the agent's own text ends it,
 * so that nothing an agent writes can push the effect out. It holds no values, and whatever is left out is marked.
 */
import type { Effect, Preview } from "../auth/effect.ts";
import { brief, counted } from "../auth/text.ts";
import type { Change, TableEffect } from "../db/protocol.ts";

/** The hosted service shows and binds no more. */
const LIMIT = 200;
const ROOM_FOR_PREDICATE = 24;

/** An odd name is quoted, so that it cannot pass for the sentence around it. */
export function nameOf(name: string): string {
  const shown = brief(name, 32);
  return /^[\p{L}\p{N}_]+$/u.test(shown) ? shown : brief(`"${shown.replaceAll('"', '""')}`, 36) + '"';
}

export function endWith(lead: string, text: string): string {
  return `${lead} ${brief(text.replace(/\s*\n\s*/g, " "), LIMIT - lead.length - 1)}`.trim();
}

function endWithPredicate(lead: string, change: Change): string {
  if (change.kind === "drop") return lead;
  // Not `endWith`: a line break inside a quoted value matters here.
  const start = `${lead} ${change.params.length > 0 ? "Where (params not shown)" : "Where"}`;
  return `${start} ${brief(change.where, LIMIT - start.length - 1)}`;
}

/** For a call that has not been rehearsed. */
export function summarizeRequest(change: Change): string {
  const verb = { delete: "delete rows from", update: "update rows in", drop: "drop table" }[change.kind];
  return endWithPredicate(`Ask to ${verb} ${nameOf(change.table)}.`, change);
}

function clausesOf({ table, deleted, updated, inserted }: TableEffect): string[] {
  const name = nameOf(table);
  return [
    deleted > 0 && `delete ${counted(deleted, "row")} from ${name}`,
    updated > 0 && `update ${counted(updated, "row")} in ${name}`,
    inserted > 0 && `insert ${counted(inserted, "row")} into ${name}`,
  ].filter((clause) => clause !== false);
}

/** The rest of the effect, as fully as it can be told and then ever more briefly. Totals are never dropped. */
function* sideEffects(rest: TableEffect[], { uncounted = [], dropped = [], broken = [] }: Effect): Generator<string[]> {
  const kinds = [["write", "search or virtual table", uncounted], ["drop", "object", dropped], [
    "break",
    "object",
    broken,
  ]] as const;
  const named = kinds.filter(([, , items]) => items.length > 0).map(([verb, , items]) =>
    `${verb} ${
      items.map((item) => typeof item === "string" ? nameOf(item) : `${item.type} ${nameOf(item.name)}`).join(", ")
    }`
  );
  const tallied = kinds.filter(([, , items]) => items.length > 0).map(([verb, noun, items]) =>
    `${verb} ${counted(items.length, noun)}`
  );
  const size = ({ deleted, updated, inserted }: TableEffect): number => deleted + updated + inserted;
  const tables = rest.filter((table) => size(table) > 0).sort((a, b) => b.deleted - a.deleted || size(b) - size(a));
  yield [...tables.flatMap(clausesOf), ...named];
  for (let shown = Math.min(tables.length, 5); shown >= 0; shown--) {
    const others = tables.slice(shown);
    const total = (of: (table: TableEffect) => number): number => others.reduce((sum, table) => sum + of(table), 0);
    const [deleted, changed] = [total(({ deleted }) => deleted), total(({ updated, inserted }) => updated + inserted)];
    const sums = [
      deleted > 0 && `delete ${counted(deleted, "row")}`,
      changed > 0 && `write ${counted(changed, "row")}`,
    ];
    const lump = others.length > 0
      ? [`${sums.filter(Boolean).join(" and ")} in ${counted(others.length, "more table")}`]
      : [];
    yield [...tables.slice(0, shown).flatMap(clausesOf), ...lump, ...tallied];
  }
}

export function summarizeRehearsed(change: Change, { effect, set, copyDays }: Preview): string {
  const [target, ...others] = effect.tables as [TableEffect, ...TableEffect[]];
  const name = nameOf(target.table);
  const lead = {
    delete: `Delete ${counted(target.deleted, "row")} from ${name}`,
    update: `Update ${counted(target.updated, "row")} in ${name} (set ${
      brief(set.map(([column]) => nameOf(column)).join(", "), 30)
    })`,
    drop: `Drop table ${name} with its ${counted(target.deleted, "row")}`,
  }[change.kind];
  const rest = [{ ...target, [change.kind === "update" ? "updated" : "deleted"]: 0 }, ...others];
  const copy = copyDays === null ? "NO COPY is kept." : `Copy kept ${counted(copyDays, "day")}.`;
  const room = change.kind === "drop" ? LIMIT : LIMIT - ROOM_FOR_PREDICATE - (change.params.length > 0 ? 25 : 6);
  let told = "";
  for (const clauses of sideEffects(rest, effect)) {
    told = [lead, ...clauses].join("; ");
    if (told.length + copy.length + 2 <= room) break;
  }
  return endWithPredicate(
    `${brief(told, room + ROOM_FOR_PREDICATE - copy.length - 4).slice(0, LIMIT - copy.length - 2)}. ${copy}`,
    change,
  );
}
