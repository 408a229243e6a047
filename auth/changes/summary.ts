/**
 * The one line about a call that a human signs and the audit keeps. The effect leads and the agent's own text ends it,
 * so that nothing an agent writes can push the effect out. It holds no values, and whatever is left out is marked.
 */
import type { Effect, Insertion, Manifest, SchemaObject, Statement, TableEffect } from "../../db/database.ts";
import type { Plan, Proposal } from "../store/request.ts";
import { brief, counted } from "../text.ts";

/** The hosted service shows and binds no more. */
const LIMIT = 200;
const ROOM_FOR_PREDICATE = 24;
const WITHOUT_PARAMS = " Where (params not shown)";

/** An odd name is quoted, so that it cannot pass for the sentence around it. */
export function showName(name: string): string {
  const shown = brief(name, 32);
  return /^[\p{L}\p{N}_]+$/u.test(shown) ? shown : brief(`"${shown.replaceAll('"', '""')}`, 36) + '"';
}

export function endWith(lead: string, text: string): string {
  return `${lead} ${brief(text.replace(/\s*\n\s*/g, " "), LIMIT - lead.length - 1)}`.trim();
}

export function summarizeInsertion({ table, columns, rows }: Insertion): string {
  const names = columns.slice(0, 100).map(showName).join(", ");
  return endWith(`Insert ${counted(rows.length, "row")} into ${showName(table)} with`, names || "defaults");
}

type Described = Exclude<Statement, { kind: "sql" }>;

/** The one statement of `update_rows`, `delete_rows` or `drop_table`, whose summary leads with the table it names. */
function describedIn(proposal: Proposal): Described | undefined {
  const first = "statements" in proposal ? proposal.statements[0] : undefined;
  return first?.kind === "sql" ? undefined : first;
}

/** The agent's own words, with which a summary ends, and what introduces them. */
function endingOf(proposal: Proposal): [intro: string, text: string] {
  if ("undoId" in proposal) return [" Undoes", proposal.undoId];
  const statement = describedIn(proposal);
  if (!statement) return [" The agent says:", (proposal.reason ?? "").replace(/\s+/g, " ")];
  if (statement.kind === "drop") return ["", ""];
  return [statement.params.length > 0 ? WITHOUT_PARAMS : " Where", statement.where];
}

/** For a page that shows the parameters itself. */
export function besideParams(summary: string): string {
  return summary.replace(WITHOUT_PARAMS, " Where");
}

function withEnding(lead: string, proposal: Proposal): string {
  const [intro, text] = endingOf(proposal);
  return intro ? `${lead}${intro} ${brief(text, LIMIT - lead.length - intro.length - 1)}` : lead;
}

export function sqlTextOf(proposal: Proposal): string | undefined {
  if ("undoId" in proposal) return undefined;
  return proposal.statements.flatMap((statement) =>
    statement.kind === "sql" ? statement.sql : "where" in statement ? statement.where : []
  ).join(";\n");
}

/** For a call that has not been rehearsed. */
export function summarizeRequest(proposal: Proposal): string {
  const statement = describedIn(proposal);
  const verbs = { delete: "delete rows from", update: "update rows in", drop: "drop table" };
  const what = statement
    ? `${verbs[statement.kind]} ${showName(statement.table)}`
    : "statements" in proposal
    ? `run ${counted(proposal.statements.length, "statement")}`
    : "undo a change";
  return withEnding(`Ask to ${what}.`, proposal);
}

function clausesOf({ table, deleted, updated, inserted }: TableEffect): string[] {
  const name = showName(table);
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
function* sideEffects(
  rest: TableEffect[],
  { uncounted = [], dropped = [], broken = [], schema = [] }: Effect,
): Generator<string[]> {
  const label = ({ type, name }: SchemaObject): string => `${type} ${showName(name)}`;
  const objects = [
    { verb: "write", noun: "virtual table", names: uncounted.map(showName) },
    {
      verb: "drop",
      noun: "object",
      names: [...dropped, ...schema.filter(({ change }) => change === "dropped")].map(label),
    },
    { verb: "alter", noun: "object", names: schema.filter(({ change }) => change === "altered").map(label) },
    { verb: "create", noun: "object", names: schema.filter(({ change }) => change === "created").map(label) },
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

/** The counts for the table that a statement names. A name matches as the engines match it: exactly, or but for case. */
export function effectOn({ tables }: Effect, name: string): TableEffect {
  return tables.find(({ table }) => table === name) ??
    tables.find(({ table }) =>
      [table, `public.${table}`].some((known) => known.toLowerCase() === name.toLowerCase())
    ) ??
    { table: name, deleted: 0, updated: 0, inserted: 0 };
}

function leadOf(statement: Described, target: TableEffect): string {
  const name = showName(target.table);
  if (statement.kind === "drop") return `Drop table ${name} with its ${counted(target.deleted, "row")}`;
  if (statement.kind === "delete") return `Delete ${counted(target.deleted, "row")} from ${name}`;
  const columns = brief(Object.keys(statement.set).sort().map(showName).join(", "), 30);
  return `Update ${counted(target.updated, "row")} in ${name} (set ${columns})`;
}

/** What is lost comes first. A row in which only a dropped column changes is not also told of as updated. */
function lossesOf({ tables }: Manifest, effect: Effect): { clauses: string[]; onlyLose: Set<string | undefined> } {
  const kept = tables.filter(({ before, after, parentOf }) => before !== undefined && after !== undefined && !parentOf);
  const dropped = kept.flatMap(({ columns }) =>
    columns.filter(({ after, implicit }) => after === undefined && !implicit)
  );
  const unshown = effect.lost?.filter(({ column }) => column !== undefined) ?? [];
  const lost = [...dropped.map(({ changes }) => changes), ...unshown].reduce((sum, one) => sum + (one?.count ?? 0), 0);
  const foreseen = unshown.map(({ column }) => column).filter((name) => !dropped.some(({ before }) => before === name));
  const gone = [...dropped.map(({ before }) => before), ...foreseen];
  const names = gone.length > 2 ? counted(gone.length, "column") : gone.map((name) => showName(name!)).join(", ");
  const onlyLose = kept.filter(({ columns }) =>
    columns.some((column) => dropped.includes(column)) &&
    columns.every((column) => !column.changes || dropped.includes(column))
  );
  return {
    clauses: gone.length === 0 ? [] : [`drops ${names}`, `${counted(lost, "value is", "values are")} lost`],
    onlyLose: new Set(onlyLose.map(({ after }) => after)),
  };
}

/** The SQL takes the place of the agent's reason, since it is all that the human can go by. */
function summarizeAsWritten(proposal: Proposal, { verbs = [], inParts }: Effect): string {
  const count = counted("statements" in proposal ? proposal.statements.length : 0, "statement");
  const lead = `Run ${count} as written, not rehearsed: ${brief(verbs.join(", "), 60)}. ${
    inParts ? "NOT ATOMIC. " : ""
  }NO COPY, and no undo. SQL:`;
  return endWith(lead, sqlTextOf(proposal)!);
}

export type Summarized = Pick<Plan, "effect" | "copyDays" | "computes" | "batches" | "declinedRows">;

export function summarizeRehearsed(proposal: Proposal, plan: Summarized, manifest: Manifest, doubted: boolean): string {
  const { effect, copyDays, computes, batches, declinedRows } = plan;
  if (effect.verbs) return summarizeAsWritten(proposal, effect);
  const statement = describedIn(proposal);
  const target = statement && effectOn(effect, statement.table);
  const { clauses: losses, onlyLose } = lossesOf(manifest, effect);
  const rest = effect.tables.map((table) =>
    table === target
      ? { ...table, [statement!.kind === "update" ? "updated" : "deleted"]: 0 }
      : { ...table, updated: onlyLose.has(table.table) ? 0 : table.updated }
  );
  const lead = statement ? [leadOf(statement, target!)] : losses;
  const copy = [
    doubted && "A ROW MAY BE ANOTHER NOW",
    declinedRows && `${counted(declinedRows, "of its rows was", "of its rows were")} declined`,
    effect.unrehearsed && "Checked, not rehearsed at size",
    batches && "In batches, NOT ATOMIC",
    copyDays === null ? "NO COPY is kept" : `Copy kept ${counted(copyDays, "day")}`,
    computes && "Some values are computed",
  ].map((sentence) => sentence ? `. ${sentence}` : "").join("") + ".";
  // The effect is shortened to leave the agent's words some room, but at its briefest it takes that room too.
  const [intro, text] = endingOf(proposal);
  const room = LIMIT - copy.length - (intro && `${intro} …`).length;
  const wanted = Math.min(text.length, ROOM_FOR_PREDICATE);
  const tellings = [...sideEffects(rest, statement ? { ...effect, schema: [] } : { ...effect, dropped: [] })]
    .map((clauses) => [...lead, ...clauses].join("; ").replace(/^./, (first) => first.toUpperCase()));
  const told = tellings.find(({ length }) => length <= room - wanted) ?? brief(tellings.at(-1)!, room);
  return withEnding(told + copy, proposal);
}

/** The whole effect on one line, for the audit trail. */
export function describeEffect({ tables, uncounted = [], dropped = [], broken = [], schema, verbs }: Effect): string {
  return [
    ...verbs ? [`not rehearsed: ${verbs.join(", ")}`] : [],
    ...tables.flatMap((counts) =>
      (["deleted", "updated", "inserted"] as const).filter((verb) => counts[verb] > 0)
        .map((verb) => `${counts.table}: ${counted(counts[verb], "row")} ${verb}`)
    ),
    ...uncounted.map((table) => `${table}: may be written`),
    ...schema?.map(({ type, name, change }) => `${type} ${name} ${change}`) ??
      dropped.map(({ type, name }) => `${type} ${name} dropped`),
    ...broken.map(({ type, name }) => `${type} ${name} broken`),
  ].join("; ");
}
