/** Records what a change did, with all that its undo will need. Statements, inserts and undos all end here. */
import type { PartHeader, RowChange } from "../../change/parts.ts";
import { Recorder } from "../../change/recorder.ts";
import { BEYOND_REACH } from "../../change/statements.ts";
import type { Changed } from "../../database.ts";
import { forbidden } from "../../rejection.ts";
import { schemaChangeOf } from "./definitions.ts";
import { type Extras, kindOf, layoutOf, type TableDiff } from "./layout.ts";
import type { Outcome } from "./outcome.ts";
import { judgeUndo } from "../undo/trial.ts";
import { readable } from "./rows.ts";
import { readsClock } from "./routines.ts";
import type { Work } from "./work.ts";

const PART_LENGTH = 200_000;
const PART_ROWS = 10_000;

/** The rows that the old values of foreign keys point at, so that an undo can tell them from strangers. */
async function findParents({ diffs, after: { catalog, hidden }, reader }: Outcome): Promise<TableDiff[]> {
  const parents: TableDiff[] = [];
  for (const [at, { was, layout, rows }] of diffs.entries()) {
    for (const key of was?.foreignKeys.filter(({ table }) => table === was.oid) ?? []) {
      const relation = catalog.get(key.parent);
      const columns = key.columns.map((name) => layout.columns.findIndex(({ before }) => before === name));
      if (!relation?.traceable || hidden.hasTable(relation) || columns.includes(-1)) continue;
      const tuples = rows.filter(({ before, after }) => before && columns.some((i) => before[i] !== after?.[i]))
        .map(({ before }) => columns.map((i) => before![i]!));
      if (tuples.length === 0) continue;
      const parent = await catalog.table(relation);
      const positions = key.parentColumns.map((name) => readable(parent).findIndex((column) => column.name === name));
      if (positions.includes(-1)) continue;
      const lookup = { columns: key.parentColumns, types: columns.map((i) => layout.columns[i]!.was!.type) };
      const found = [...new Set(await reader.matching(parent, lookup, tuples, true))].flat();
      if (found.length === 0) continue;
      parents.push({
        layout: { ...layoutOf(undefined, parent), key: positions, parentOf: { layout: at, columns } },
        rows: found.map(({ cells }) => ({ after: cells })),
      });
    }
  }
  return parents;
}

function addRows(recorder: Recorder, table: number, kind: PartHeader["kind"], rows: RowChange[]): void {
  let texts: string[] = [], length = 0;
  for (const [i, { before = [], after = [] }] of rows.entries()) {
    texts.push(`[${[...before, ...after]}]`);
    length += texts.at(-1)!.length;
    if (length < PART_LENGTH && texts.length < PART_ROWS && i < rows.length - 1) continue;
    recorder.addRows({ table, kind, count: texts.length }, texts.join());
    [texts, length] = [[], 0];
  }
}

/** `database` is its oid, which tells it from a later one of the same name. */
export async function record(
  outcome: Outcome,
  work: Work,
  database: string,
  keep: ((part: string) => void) | undefined,
): Promise<Changed> {
  const { before, notes, diffs, unseen, redefinitions } = outcome;
  const hosts = redefinitions.flatMap(({ before: was }) => before.catalog.get(was?.host ?? 0) ?? []);
  if (hosts.some((host) => before.hidden.hasTable(host))) forbidden(BEYOND_REACH);
  const parents = keep ? await findParents(outcome) : [];
  const { irreversible, warnings } = await judgeUndo(outcome, work);

  const recorder = new Recorder(keep);
  for (const { layout, rows } of [...diffs, ...parents]) {
    const table = recorder.addTable(layout);
    const byKind = Map.groupBy(rows, (row): PartHeader["kind"] => layout.parentOf ? "parent" : kindOf(row));
    for (const kind of ["deleted", "updated", "inserted", "parent"] as const) {
      addRows(recorder, table, kind, byKind.get(kind) ?? []);
    }
  }
  const changed = recorder.finish({
    schema: redefinitions.map(schemaChangeOf),
    uncounted: unseen.map(({ table }) => table.name),
    broken: [],
    engine: { postgres: redefinitions } satisfies Extras,
    basis: [
      database,
      diffs.map(({ was }) => was && [was.oid, was.columns.map(({ definition }) => definition), was.triggers]),
    ],
    irreversible,
    warnings: [...notes.warnings, ...warnings],
    doubts: notes.doubts,
    readsClock: notes.statements.some((words) => {
      const where = words.indexOf("where");
      return where !== -1 && words.some((_, at) => at > where && readsClock(words, at));
    }),
  });
  // A new column whose default is the time holds that of this run, in rows that no part lists.
  const hasComputedFill = diffs.some(({ layout }) => layout.columns.some(({ computed, fill }) => computed && fill));
  return { ...changed, exact: changed.exact && !hasComputedFill };
}
