/** Compares the tables before and after the change, and hands the rows that differ to the recorder. */
import { sizeOf } from "../../change/manifest.ts";
import { type Cell, joinRows, type PartKind, ROW_KINDS, type RowChange } from "../../change/parts.ts";
import type { Recorder } from "../../change/recorder.ts";
import { BEYOND_REACH, tooLarge } from "../../change/statements.ts";
import { seemsFromClock } from "../../change/times.ts";
import { forbidden } from "../../rejection.ts";
import type { Table } from "../catalog.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { LOCATION_BYTES, MAX_ROWS } from "./budget.ts";
import { type Pair, pairCopies, pairVersions } from "./diff.ts";
import { type KeptLayout, kindOf, layoutOf } from "./layout.ts";
import type { Observation } from "./observe.ts";
import { wasRewritten } from "./unreadable.ts";
import { Parents } from "./parents.ts";
import { routinesCalledBy } from "./routines.ts";
import { checkWhole, readable, type RowReader } from "./rows.ts";
import { isComplete, Search, type Versions, versionsOf } from "./search.ts";
import { firedTriggers } from "./triggers.ts";
import type { Unseen } from "./work.ts";

const PART_LENGTH = 200_000;

export interface Diff {
  was?: Table;
  is?: Table;
  /** The recorder's own, with the counts. */
  layout: KeptLayout & Recorder["tables"][number];
  /** The positions of the columns that differ in some updated row. */
  altered: Set<number>;
}

export interface Found {
  diffs: Diff[];
  versions: Versions[];
  unseen: Unseen[];
}

/** Every table that was written, copied or redefined. Those that the statements name come first. */
async function tablesOf(
  { before, after, notes, writes, copies, redefinitions }: Observation,
): Promise<Pick<Diff, "was" | "is">[]> {
  const redefined = redefinitions.flatMap(({ before, after }) => [before, after])
    .flatMap((definition) => definition?.type === "table" ? definition.host : []);
  const oids = [...new Set([...writes.keys(), ...copies.keys(), ...redefined])];
  const read = ({ catalog }: VisibleSchema): Promise<Table[]> =>
    catalog.tables(oids.flatMap((oid) => catalog.get(oid) ?? []).filter(({ oid, root }) => oid === root));
  const [old, now] = [await read(before), await read(after)];
  if (old.some((table) => before.hidden.hasTable(table))) forbidden(BEYOND_REACH);
  const named = [...notes.direct];
  return oids.map((oid) => ({
    was: old.find((table) => table.oid === oid),
    is: now.find((table) => table.oid === oid),
  }))
    .filter(({ was, is }) => was ?? is).map(({ was, is }) => {
      const { oid, name } = (is ?? was)!;
      const rank = named.includes(oid) ? named.indexOf(oid) : named.length + Number(!!was && !!is);
      return { was, is, rank, label: JSON.stringify([name, was?.name]) };
    }).sort((a, b) => a.rank - b.rank || (a.label < b.label ? -1 : 1));
}

/** Adds what the comparison needs to know of each column. */
function describe(
  { notes, after, writes }: Observation,
  was: Table | undefined,
  is: Table | undefined,
  triggersWriteRest: boolean,
): KeptLayout {
  const layout: KeptLayout = {
    ...layoutOf(was, is),
    direct: notes.direct.has((is ?? was)!.oid) || !was || !is || undefined,
  };
  if (!is) return layout;
  const words = new Set(layout.direct ? notes.statements.flat() : []);
  for (const column of layout.columns) {
    const { identity, expression, generated } = is.columns.find(({ name }) => name === column.after) ?? {};
    const key = is.foreignKeys.find(({ table, columns }) => table === is.oid && columns.includes(column.after!));
    column.hasDefault = !!identity || (!generated && expression?.includes("(")) || undefined;
    column.references = key && after.catalog.get(key.parent)?.name;
    column.byTrigger = triggersWriteRest && writes.has(is.oid) && !generated && !words.has(column.after!) || undefined;
  }
  return layout;
}

export function addRows(recorder: Recorder, table: number, kind: PartKind, rows: RowChange[]): void {
  const lengthOf = (cells: Cell[] = []): number => cells.reduce((sum, cell) => sum + cell.length + 1, 0);
  for (let start = 0, end = 0; start < rows.length; start = end) {
    for (let length = 0; end < rows.length && length < PART_LENGTH; end++) {
      length += lengthOf(rows[end]!.before) + lengthOf(rows[end]!.after);
    }
    recorder.addRows({ table, kind, count: end - start }, joinRows(rows.slice(start, end)));
  }
}

async function recordTables(observation: Observation, old: RowReader, recorder: Recorder): Promise<Found> {
  const { before, after, notes, writes, copies, reader, redefinitions, budget, run } = observation;
  const tables = await tablesOf(observation);
  const written = tables.flatMap(({ was, is }) => was && is && writes.has(is.oid) && !copies.has(is.oid) ? is : []);
  const versions = written.filter(({ traceable }) => traceable).map((table) =>
    versionsOf(table, writes.get(table.oid)!)
  );
  const expected = versions.reduce((sum, { expected }) => sum + Math.max(expected.old, expected.new), 0);
  if (expected > MAX_ROWS) throw tooLarge("It changes over 1,000,000 rows");
  budget.spend(expected * LOCATION_BYTES);
  await new Search({ old, new: reader }).run(versions, notes, (oid) => after.catalog.get(oid)?.root);

  // A function that a statement calls is the agent's doing, as much as the statement is.
  const triggersWriteRest = notes.assignsPlainly &&
    tables.some(({ is }) => is && firedTriggers(is, writes.get(is.oid)).length > 0) &&
    !(await routinesCalledBy(after.connection, notes.statements)).some(({ isVolatile, source }) =>
      isVolatile && source
    );
  const parents = new Parents(before.catalog, after, reader);
  const diffs: Diff[] = [];
  for (const { was, is } of tables) {
    const { oid, mayDelete } = (is ?? was)!;
    const at = recorder.addTable(describe(observation, was, is, triggersWriteRest));
    const diff: Diff = { was, is, layout: recorder.tables[at]!, altered: new Set() };
    const [found, updates] = [versions.find(({ table }) => table.oid === oid), !!writes.get(oid)?.updated];
    const isWhole = !was || copies.has(oid);
    if (isWhole && is?.hidesRows) checkWhole(is);
    const copied = copies.get(oid) ?? [];
    const whole = {
      was,
      is,
      ...isWhole && is
        ? await observation.copying.readAgain(reader, is, copied, writes.get(oid), budget)
        : { old: copied, new: [] },
    };
    const chunks = found ? pairVersions({ old, new: reader }, diff.layout, found, updates) : [
      pairCopies(reader, diff.layout, { ...whole, moved: wasRewritten(oid, before.catalog, after.catalog) }, updates),
    ];
    // What was written may be a column that the role cannot read, or a time that came out the same.
    const countsRewrites = notes.countsRewrites || (is && readable(is).length < is.columns.length);
    const differs = ({ before, after, written }: Pair): boolean => {
      if (!before || !after) return true;
      let isAltered = false;
      for (let i = 0; i < before.length; i++) if (before[i] !== after[i]) isAltered = !!diff.altered.add(i);
      return isAltered ||
        !!written && (!!countsRewrites || after.some((cell) => run.readsClock && seemsFromClock(cell, run)));
    };
    for await (const pairs of chunks) {
      const byKind = Map.groupBy(pairs.filter(differs), kindOf);
      for (const kind of ROW_KINDS) addRows(recorder, at, kind, byKind.get(kind) ?? []);
      if (was && recorder.keep) parents.note(was, diff.layout, at, pairs);
    }
    const { layout } = diff;
    const isRedefined = redefinitions.some(({ before, after }) => (after ?? before)!.id === `${oid}`);
    if (sizeOf(layout) === 0 && !isRedefined) recorder.tables.pop();
    else diffs.push(diff);
    if (!isRedefined && !layout.direct && !mayDelete && layout.inserted === sizeOf(layout)) layout.stays = true;
  }
  for await (const { layout, rows } of parents.read()) addRows(recorder, recorder.addTable(layout), "parent", rows);

  // Elsewhere a shortfall means that a row was written twice. Here it may also be a row that a policy hides.
  const unseen = written.filter((table) => {
    const found = versions.find((other) => other.table === table);
    return !found || (table.rowSecurity && !isComplete(found));
  });
  const byName = unseen.sort((a, b) => a.name < b.name ? -1 : 1);
  return { diffs, versions, unseen: byName.map((table) => ({ table, counts: writes.get(table.oid)! })) };
}

export function recordRows(observation: Observation, recorder: Recorder): Promise<Found> {
  return observation.asItWas((old) => recordTables(observation, old, recorder));
}
