/**
 * The one line about a call that a human signs and the audit keeps. The effect leads and the agent's own text ends it,
 * so that nothing an agent writes can push the effect out. It holds no values, and whatever is left out is marked.
 */
import type { Effect, Preview } from "./effect.ts";
import { brief, counted } from "./text.ts";
import type { Change, SchemaObject, TableEffect } from "../db/sqlite/process/protocol.ts";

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

function introOf({ params }: { params: unknown[] }): string {
  return params.length > 0 ? " Where (params not shown)" : " Where";
}

function endWithPredicate(lead: string, change: Change): string {
  if (change.kind === "drop") return lead;
  // Not `endWith`: a line break inside a quoted value matters here.
  const start = lead + introOf(change);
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

function lump(tables: TableEffect[]): string[] {
  if (tables.length === 0) return [];
  const deleted = tables.reduce((sum, table) => sum + table.deleted, 0);
  const written = tables.reduce((sum, table) => sum + table.updated + table.inserted, 0);
  const sums = [deleted > 0 && `delete ${counted(deleted, "row")}`, written > 0 && `write ${counted(written, "row")}`];
  return [`${sums.filter(Boolean).join(" and ")} in ${counted(tables.length, "more table")}`];
}

/** The rest of the effect, as fully as it can be told and then ever more briefly. */
function* sideEffects(rest: TableEffect[], { uncounted = [], dropped = [], broken = [] }: Effect): Generator<string[]> {
  const label = ({ type, name }: SchemaObject): string => `${type} ${nameOf(name)}`;
  const objects = [
    { verb: "write", noun: "virtual table", names: uncounted.map(nameOf) },
    { verb: "drop", noun: "object", names: dropped.map(label) },
    { verb: "break", noun: "object", names: broken.map(label) },
  ].filter(({ names }) => names.length > 0);
  const size = ({ deleted, updated, inserted }: TableEffect): number => deleted + updated + inserted;
  const tables = rest.filter((table) => size(table) > 0).sort((a, b) => b.deleted - a.deleted || size(b) - size(a));

  yield [...tables.flatMap(clausesOf), ...objects.map(({ verb, names }) => `${verb} ${names.join(", ")}`)];
  const tallies = objects.map(({ verb, noun, names }) => `${verb} ${counted(names.length, noun)}`);
  for (let shown = Math.min(tables.length, 5); shown >= 0; shown--) {
    yield [...tables.slice(0, shown).flatMap(clausesOf), ...lump(tables.slice(shown)), ...tallies];
  }
}

export function summarizeRehearsed(change: Change, { effect, set, copyDays }: Preview): string {
  const [target, ...others] = effect.tables as [TableEffect, ...TableEffect[]];
  const name = nameOf(target.table);
  const columns = brief(set.map(([column]) => nameOf(column)).join(", "), 30);
  const lead = {
    delete: `Delete ${counted(target.deleted, "row")} from ${name}`,
    update: `Update ${counted(target.updated, "row")} in ${name} (set ${columns})`,
    drop: `Drop table ${name} with its ${counted(target.deleted, "row")}`,
  }[change.kind];
  const rest = [{ ...target, [change.kind === "update" ? "updated" : "deleted"]: 0 }, ...others];
  const copy = copyDays === null ? ". NO COPY is kept." : `. Copy kept ${counted(copyDays, "day")}.`;

  // The effect is shortened to leave the predicate some room, but at its briefest it takes that room too.
  const room = LIMIT - copy.length - (change.kind === "drop" ? 0 : `${introOf(change)} …`.length);
  const wanted = change.kind === "drop" ? 0 : Math.min(change.where.length, ROOM_FOR_PREDICATE);
  const tellings = [...sideEffects(rest, effect)].map((clauses) => [lead, ...clauses].join("; "));
  const told = tellings.find(({ length }) => length <= room - wanted) ?? brief(tellings.at(-1)!, room);
  return endWithPredicate(told + copy, change);
}
