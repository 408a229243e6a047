/**
 * "Copy kept" must mean that it can be put back. Triggers fire during an undo and the role may lack a privilege, so the
 * only way to know is to try: the undo is run in a savepoint, and taken back.
 */
import { Rejection } from "../../rejection.ts";
import { kindOf } from "../change/layout.ts";
import type { Outcome } from "../change/outcome.ts";
import { readable } from "../change/rows.ts";
import { reverse } from "./undo.ts";
import { Notes, type Work } from "../change/work.ts";

/** About where copying a whole table passes the memory bound of a change. */
const LARGE_TABLE_BYTES = 20_000_000;

export interface Verdict {
  irreversible?: string;
  warnings: string[];
}

/** What the role cannot see, it cannot copy. */
function judgeBlindSpots({ diffs, unseen, notes }: Outcome): Verdict {
  const verdict: Verdict = { warnings: [] };
  for (const { table: { name, oid, traceable }, counts } of unseen) {
    const why = traceable ? "that row-level security may hide" : "that this server's role cannot read";
    const told = Object.entries(counts).filter(([, count]) => count > 0).map(([kind, count]) => `${count} ${kind}`);
    verdict.warnings.push(`It writes rows of ${name} ${why}, so not all are shown: at most ${told.join(", ")} in all.`);
    if (counts.deleted + counts.updated > 0 || notes.direct.has(oid)) {
      verdict.irreversible ??= `It writes rows of ${name} ${why}.`;
    } else verdict.warnings.push(`An undo will leave those rows of ${name}.`);
  }
  for (const { was, layout, rows } of diffs) {
    if (layout.stays) verdict.warnings.push(`An undo will leave the rows that triggers add to ${layout.after}.`);
    if (!was || readable(was).length === was.columns.length) continue;
    if (rows.some((row) => kindOf(row) === "deleted")) {
      verdict.irreversible ??= `${was.name} has columns that this server's role cannot read, so no copy can hold them.`;
    } else if (was.triggers.length > 0) {
      verdict.warnings.push(`Triggers may write columns of ${was.name} that are neither shown here nor copied.`);
    }
  }
  return verdict;
}

async function warnOfColumns({ diffs, after, copies }: Outcome): Promise<string[]> {
  const warnings: string[] = [];
  for (const { was, is, layout } of diffs) {
    if (!was || !is) continue;
    const dropped = layout.columns.filter((column) => !column.is).map(({ before }) => before);
    if (dropped.length > 0) warnings.push(`An undo brings ${dropped.join(", ")} back at the end of ${was.name}.`);
    if (copies.has(is.oid) || layout.columns.every((column) => column.was)) continue;
    const sql = "SELECT coalesce(sum(pg_table_size(relid)), pg_table_size($1)) FROM pg_partition_tree($1)";
    const [size] = (await after.connection.rows(sql, is.sql))[0]!;
    if (Number(size) > LARGE_TABLE_BYTES) {
      warnings.push(`An undo must compare all of ${is.name}, which may be too large.`);
    }
  }
  return warnings;
}

export async function judgeUndo(outcome: Outcome, work: Work): Promise<Verdict> {
  const { after, diffs, redefinitions, notes } = outcome;
  const verdict = judgeBlindSpots(outcome);
  if (redefinitions.length === 0 && diffs.every(({ layout }) => layout.stays)) {
    verdict.irreversible ??= "This server's role cannot remove the rows that it adds.";
  }
  const isPlain = diffs.every(({ is }) => is?.mayDelete && is.triggers.length === 0 && !is.hasRules && !is.rowSecurity);
  if (verdict.irreversible || (!work.isReviewed && isPlain)) return verdict;
  await after.connection.execute("SAVEPOINT trial");
  try {
    const stuck = await reverse(after, { tables: diffs, redefinitions }, new Notes(true));
    const named = new Set(notes.statements.flat());
    for (const { table, column, isStamp } of stuck) {
      const cause = `A trigger sets ${table}.${column}, so an undo cannot put its old value back.`;
      if (named.has(column) && !isStamp) verdict.irreversible ??= cause;
      else verdict.warnings.push(cause);
    }
  } catch (error) {
    if (!(error instanceof Rejection && error.code === "undo_conflict")) throw error;
    // The message could quote a stored value, and this is put on record.
    verdict.irreversible =
      "An undo was tried and failed: a trigger, constraint, type or missing privilege prevents it.";
  }
  await after.connection.execute("ROLLBACK TO trial");
  return verdict.irreversible ? verdict : { warnings: [...verdict.warnings, ...await warnOfColumns(outcome)] };
}
