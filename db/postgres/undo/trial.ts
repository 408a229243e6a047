/**
 * "Copy kept" must mean that it can be put back. Triggers fire during an undo and the role may lack a privilege, so the
 * only way to know is to try: the undo is run in a savepoint, and taken back.
 */
import { UndoConflict, whyIrreversible } from "../../change/conflicts.ts";
import { Rejection } from "../../rejection.ts";
import { readCounters, readFinalCounters, readLocks, writesBetween } from "../change/counters.ts";
import { renewalsIn } from "../change/definitions.ts";
import type { KeptManifest } from "../change/layout.ts";
import type { Observation } from "../change/observe.ts";
import type { Diff, Found } from "../change/outcome.ts";
import { readable, whyNotWhole } from "../change/rows.ts";
import { checkRemainder, readRemainder } from "../change/unexplained.ts";
import { Notes } from "../change/work.ts";
import { Catalog } from "../catalog.ts";
import { findResidue } from "./residue.ts";
import { undoWork } from "./undo.ts";

/** True if the role may write the table, every stored row meets its constraints, and no unique index has these columns. */
const PLAIN = `
  SELECT has_table_privilege($1::oid, 'INSERT') AND has_table_privilege($1::oid, 'UPDATE')
    AND NOT EXISTS (SELECT FROM pg_constraint WHERE NOT convalidated AND (conrelid = ANY (tree) OR contypid <> 0))
    AND NOT EXISTS (
      SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid
      WHERE indrelid = ANY (tree) AND (indisunique OR indisexclusion) AND attname IN (SELECT json_array_elements_text($2))
        AND (attnum = ANY (indkey) OR indexprs NOTNULL OR indpred NOTNULL))
  FROM (SELECT $1::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree($1::oid)) AS tree) AS t`;

export interface Verdict {
  irreversible?: string;
  warnings: string[];
}

const rowsStay = (table: string): string => `An undo will leave the rows that triggers add to ${table}.`;

/** What the role cannot see, it cannot copy. */
export function judgeBlindSpots({ notes, redefinitions, copying }: Observation, { diffs, unseen }: Found): Verdict {
  const verdict: Verdict = { warnings: [] };
  for (const { table, fate } of copying.uncopied) {
    const next = fate === "converted" ? "" : " For an undo, first empty it with batch_rows.";
    verdict.irreversible ??= `${table.name} is too big for what it holds now to be shown or copied.${next}`;
  }
  for (const { table: { name, oid, traceable }, counts } of unseen) {
    const why = traceable ? "that row-level security may hide" : "that this server's role cannot read";
    const told = Object.entries(counts).filter(([, count]) => count > 0).map(([kind, count]) => `${count} ${kind}`);
    verdict.warnings.push(`It writes rows of ${name} ${why}, so not all are shown: at most ${told.join(", ")} in all.`);
    if (counts.deleted + counts.updated > 0 || notes.direct.has(oid)) {
      verdict.irreversible ??= `It writes rows of ${name} ${why}.`;
    } else verdict.warnings.push(`An undo will leave those rows of ${name}.`);
  }
  for (const { was, is, layout } of diffs) {
    const isWider = was && is?.columns.some(({ number }) => !was.columns.some((old) => old.number === number));
    const why = isWider && whyNotWhole(is!);
    if (why) verdict.irreversible ??= `An undo could not check what dropping the new column would lose: ${why}.`;
    if (layout.stays) verdict.warnings.push(rowsStay(layout.after!));
    if (!was || readable(was).length === was.columns.length) continue;
    if (layout.deleted > 0) {
      verdict.irreversible ??= `${was.name} has columns that this server's role cannot read, so no copy can hold them.`;
    } else if (was.triggers.length > 0) {
      verdict.warnings.push(`Triggers may write columns of ${was.name} that are neither shown here nor copied.`);
    }
  }
  for (const change of redefinitions) {
    const { type, name } = (change.before ?? change.after)!;
    const isRenewed = renewalsIn(change).length > 0;
    if (type === "materialized view" && change.before && (isRenewed || !change.after)) {
      verdict.warnings.push(`The rows of ${name} are neither shown nor copied. An undo computes them again.`);
    } else if (isRenewed) {
      const which = type === "sequence" ? `The sequence ${name}` : `A sequence of ${name}`;
      verdict.warnings.push(`${which} is set anew, and may hand out numbers that it has handed out before.`);
    }
  }
  if (redefinitions.length === 0 && diffs.length + unseen.length > 0 && diffs.every(({ layout }) => layout.stays)) {
    verdict.irreversible ??= "This server's role cannot remove the rows that it adds.";
  }
  return verdict;
}

function warnOfColumns(diffs: Diff[]): string[] {
  return diffs.flatMap(({ was, is, layout }) => {
    const dropped = layout.columns.filter((column) => !column.is).map(({ before }) => before);
    return was && is && dropped.length > 0
      ? `An undo brings ${dropped.join(", ")} back at the end of ${was.name}.`
      : [];
  });
}

/** Whether the catalog alone shows that writing the old rows back will work, and will do nothing else. */
export async function isPlain({ after, redefinitions }: Observation, diffs: Diff[]): Promise<boolean> {
  for (const { is, altered, layout } of redefinitions.length > 0 ? [] : diffs) {
    const names = [...altered].map((i) => layout.columns[i]!.after);
    if (!is?.mayDelete || is.triggers.length > 0 || is.hasRules || is.rowSecurity) return false;
    if (is.columns.some(({ name, identity }) => identity === "always" && names.includes(name))) return false;
    if ((await after.connection.rows(PLAIN, `${is.oid}`, JSON.stringify(names)))[0]![0] !== "t") return false;
  }
  return redefinitions.length === 0;
}

/** Runs the real undo with all its checks, and compares what it leaves with the state before the change. */
export async function tryUndo(
  observation: Observation,
  found: Found,
  manifest: KeptManifest,
  parts: string[],
): Promise<Verdict> {
  const { after } = observation;
  const { connection } = after;
  const [work, notes] = [undoWork({ reverse: { manifest: "", parts: () => parts } }, true, manifest), new Notes()];
  const verdict: Verdict = { warnings: [] };
  await connection.execute("SAVEPOINT trial");
  try {
    await work.prepare!(after, observation.budget);
    const remainder = work.changesSchema && await readRemainder(connection);
    const counters = await readCounters(connection);
    await work.perform(after, notes);
    const final = await readFinalCounters(connection);
    const catalog = work.changesSchema ? await Catalog.load(connection) : after.catalog;
    const writes = writesBetween(counters, final, catalog, work.changesSchema);
    if (remainder) await checkRemainder(after, remainder);
    const { exclusive } = await readLocks(connection, catalog);
    const unseen = (await catalog.tables(
      [...writes.keys()].map((oid) => catalog.get(oid)!).filter(({ traceable }) => !traceable),
    ))
      .map((table) => ({ table, counts: writes.get(table.oid)! }));
    work.check({ after, notes, writes, tables: [], unseen, redefinitions: [] });
    const residue = await findResidue(observation, found.versions, { catalog, writes, notes, locked: exclusive });

    const named = new Set(observation.notes.statements.flat());
    const cells = residue.flatMap(({ table, columns }) => columns.map((column) => ({ table, column, isStamp: true })));
    for (const { table, column, isStamp } of [...work.overruled, ...cells]) {
      const cause = `A trigger sets ${table}.${column}, so an undo cannot put its old value back.`;
      if (named.has(column) && !isStamp) verdict.irreversible ??= cause;
      else verdict.warnings.push(cause);
    }
    for (const { table, rows } of residue) {
      if (rows > 0) verdict.warnings.push(rowsStay(table));
      if (rows < 0) {
        verdict.irreversible ??= `After an undo, a trigger would leave ${table} with fewer rows than it had.`;
      }
    }
    for (const { table } of unseen) verdict.warnings.push(`An undo will leave those rows of ${table.name}.`);
  } catch (error) {
    if (!(error instanceof Rejection) || !["undo_conflict", "not_permitted"].includes(error.code)) throw error;
    verdict.irreversible = error instanceof UndoConflict
      ? whyIrreversible(error.fact)
      : `An undo was tried and was refused. ${error.message}`;
  }
  await connection.execute("ROLLBACK TO trial");
  return { ...verdict, warnings: [...verdict.warnings, ...warnOfColumns(found.diffs)] };
}
