/** Sets the database after the work against what it was before. */
import type { RowKind } from "../../change/manifest.ts";
import { BEYOND_REACH } from "../../change/statements.ts";
import { forbidden } from "../../rejection.ts";
import type { Catalog, Column, Table } from "../catalog.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import type { Counts } from "./counters.ts";
import type { Redefinition } from "./definitions.ts";
import { type Comparison, pairRows, sortRows } from "./diff.ts";
import { type KeptLayout, layoutOf, type TableDiff } from "./layout.ts";
import type { Row, RowReader } from "./rows.ts";
import { isComplete, Search, type Versions } from "./search.ts";
import { firedTriggers, type Happened, Volatility } from "./volatile.ts";
import type { Notes } from "./work.ts";

/** All that is known once the work is done. */
export interface Observation {
  before: VisibleSchema;
  after: VisibleSchema;
  notes: Notes;
  writes: Map<number, Counts>;
  redefinitions: Redefinition[];
  /** The tables that were copied whole before the work, because no other connection can read them now. */
  copies: Map<number, Row[]>;
  reader: RowReader;
  /** Lends a reader of the database as it was. */
  asItWas(read: (reader: RowReader) => Promise<void>): Promise<void>;
}

type Diff = TableDiff & Pick<Comparison, "was" | "is">;

export interface Outcome extends Observation {
  diffs: Diff[];
  /** Tables with written rows that the role cannot see. */
  unseen: Versions[];
}

export function wasRewritten(oid: number, before: Catalog, after: Catalog): boolean {
  return before.relations.some((part) => part.root === oid && after.get(part.oid)?.storage !== part.storage);
}

async function compareAll(observation: Observation): Promise<{ comparisons: Comparison[]; unseen: Versions[] }> {
  const { before, after, notes, writes, redefinitions, copies, reader } = observation;
  const redefined = redefinitions.flatMap(({ before, after }) => [before, after])
    .flatMap((definition) => definition?.type === "table" ? definition.host : []);
  const relationsIn = ({ catalog }: VisibleSchema): Promise<Table[]> =>
    catalog.tables(
      [...new Set([...writes.keys(), ...copies.keys(), ...redefined])].flatMap((oid) => catalog.get(oid) ?? [])
        .filter(({ oid, root }) => oid === root),
    );
  const [old, now] = [await relationsIn(before), await relationsIn(after)];
  if (old.some((table) => before.hidden.hasTable(table))) forbidden(BEYOND_REACH);

  const written = now.filter(({ oid }) => writes.has(oid) && before.catalog.get(oid) && !copies.has(oid))
    .map((table): Versions => ({ table, counts: writes.get(table.oid)!, old: [], new: [] }));
  const traceable = written.filter(({ table }) => table.traceable);
  if (traceable.length > 0) {
    const rootOf = (oid: number): number | undefined => after.catalog.get(oid)?.root;
    await observation.asItWas((old) => new Search({ old, new: reader }).run(traceable, notes.places, rootOf));
  }
  // Elsewhere a shortfall means that a row was written twice. Here it may also be a row that a policy hides.
  const unseen = written.filter((found) =>
    !found.table.traceable || (found.table.rowSecurity && !(isComplete(found, "old") && isComplete(found, "new")))
  );

  const comparisons: Comparison[] = [];
  for (const oid of new Set([...old, ...now].map(({ oid }) => oid))) {
    const [was, is] = [old, now].map((tables) => tables.find((table) => table.oid === oid));
    const found = written.find(({ table }) => table.oid === oid);
    const isWhole = !was || copies.has(oid);
    if (isWhole && is?.rowSecurity) forbidden(BEYOND_REACH);
    comparisons.push({
      was,
      is,
      old: copies.get(oid) ?? found?.old ?? [],
      new: isWhole && is ? await reader.rows(is) : found?.new ?? [],
      moved: isWhole && wasRewritten(oid, before.catalog, after.catalog),
      updates: (writes.get(oid)?.updated ?? 0) > 0,
    });
  }
  return { comparisons, unseen };
}

/** The role's privileges do not bind a trigger or a cascade, which could copy a hidden value or overwrite it unseen. */
function checkHiddenColumns({ before: { hidden }, writes }: Observation, table: Table, happened: Happened): void {
  const names = hidden.columnsOf(table);
  const triggered = firedTriggers(table, happened).some(({ words }) => names.some((name) => words.includes(name)));
  const cascaded = happened(table, "updated") &&
    table.foreignKeys.some((key) =>
      key.table === table.oid && key.columns.some((name) => names.includes(name)) &&
      ((/[nd]/.test(key.onDelete) && writes.get(key.parent)?.deleted) ||
        (/[cnd]/.test(key.onUpdate) && writes.get(key.parent)?.updated))
    );
  if (triggered || cascaded) forbidden(BEYOND_REACH);
}

async function diffOf(
  { after, notes, redefinitions }: Observation,
  comparison: Comparison,
  computedIn: (column: Column, isAdded: boolean) => RowKind[],
): Promise<Diff | undefined> {
  const { was, is } = comparison;
  const { oid, mayDelete } = (is ?? was)!;
  const layout: KeptLayout = { ...layoutOf(was, is), direct: notes.direct.has(oid) || !was || !is || undefined };
  for (const column of layout.columns) {
    const stored = is?.columns.find(({ name }) => name === column.after);
    const kinds = stored ? computedIn(stored, was !== undefined && !column.was) : [];
    if (kinds.length > 0) column.computed = kinds;
  }
  // What differs may be the clock, which the effect must not follow, or a column that the role cannot read.
  const isStamped = layout.columns.some(({ computed }) => computed?.includes("updated"));
  const countsRewrites = notes.countsRewrites || isStamped || is?.columns.some(({ readable }) => !readable);
  const rows = (await pairRows(after.connection, layout, comparison)).filter(({ before, after, written }) =>
    !before || !after || (written && countsRewrites) || before.some((cell, i) => cell !== after[i])
  );
  if (!redefinitions.some(({ before, after }) => (after ?? before)!.id === `${oid}`)) {
    if (rows.length === 0) return undefined;
    if (!layout.direct && !mayDelete && rows.every(({ before }) => !before)) layout.stays = true;
  }
  return { was, is, layout, rows: sortRows(layout, rows) };
}

export async function findOutcome(observation: Observation): Promise<Outcome> {
  const { after, notes, writes } = observation;
  const { comparisons, unseen } = await compareAll(observation);
  const tables = comparisons.flatMap(({ is }) => is ?? []);
  const happened: Happened = (table, kind) => (writes.get(table.oid)?.[kind] ?? 0) > 0;
  for (const table of tables) checkHiddenColumns(observation, table, happened);
  const volatility = await Volatility.load(after.connection, tables, notes.statements);
  const computed = volatility.computed(notes.statements, happened);

  const diffs: Diff[] = [];
  for (const comparison of comparisons) {
    const diff = await diffOf(
      observation,
      comparison,
      (column, isAdded) =>
        isAdded && volatility.hasVolatileDefault(column)
          ? ["inserted", "updated"]
          : computed.kindsOf(comparison.is!, column.name),
    );
    if (diff) diffs.push(diff);
  }
  const named = [...notes.direct];
  const position = ({ was, is, layout }: Diff): number =>
    named.includes((is ?? was)!.oid) ? named.indexOf((is ?? was)!.oid) : named.length + Number(!layout.direct);
  const label = ({ layout }: Diff): string => JSON.stringify([layout.after ?? layout.before, layout.before]);
  diffs.sort((a, b) => position(a) - position(b) || (label(a) < label(b) ? -1 : 1));
  return { ...observation, diffs, unseen: unseen.sort((a, b) => a.table.name < b.table.name ? -1 : 1) };
}
