/** Works out which rows and cells an undo has to write, in tables that have their old shape again. */
import { conflict } from "../../change/conflicts.ts";
import type { Run } from "../../change/manifest.ts";
import type { Cell, RowChange } from "../../change/parts.ts";
import { isTimeOfRun, timeIn } from "../../change/times.ts";
import type { Catalog } from "../catalog.ts";
import type { TableDiff } from "../change/layout.ts";
import { among } from "../change/conditions.ts";
import { type Row, RowReader } from "../change/rows.ts";
import type { Notes } from "../change/work.ts";
import type { Connection } from "../connection.ts";
import { KeptTable } from "./kept_table.ts";
import { writable, write, type Writes } from "./write.ts";

/** A column whose old value a trigger overrules. */
export interface Overruled {
  table: string;
  column: string;
  /** Whether it gets the time, as opposed to a value that follows from the row. */
  isStamp: boolean;
}

/** `found` holds the rows that the change wrote as they are now, if those are still where they were checked. */
export type Restored = TableDiff & { found?: Row[] };

interface Plan extends Writes {
  /** The rows that are to exist afterwards. */
  rows: RowChange[];
  /** The row as it is to be: as it is now, but for the cells that the change altered. */
  wanted(change: RowChange, now: Cell[]): Cell[];
}

const differ = (a: Cell[], b: Cell[]): boolean => a.some((cell, i) => cell !== b[i]);

async function plan(reader: RowReader, catalog: Catalog, { layout, rows, found }: Restored): Promise<Plan> {
  const kept = await KeptTable.find(catalog, layout, "before");
  const restored = new Set(writable(kept));
  const wanted = ({ before, after }: RowChange, now: Cell[]): Cell[] =>
    now.map((cell, i) => restored.has(i) && before![i] !== after?.[i] ? before![i]! : cell);
  const inserts = rows.filter(({ after }) => !after).map(({ before }) => before!);
  const result: Plan = { kept, rows: rows.filter(({ before }) => before), wanted, deletes: [], updates: [], inserts };
  const written = rows.filter(({ after }) => after);
  const current = found ??
    (written.length > 0 ? await kept.locate(reader, written.map(({ after }) => after!), "is") : []);
  for (const [n, change] of written.entries()) {
    const now = current[n] ?? conflict({ kind: "row_gone", layout, row: change.after! });
    const cells = change.before && wanted(change, now.cells);
    if (!cells) result.deletes.push(now);
    else if (differ(cells, now.cells)) result.updates.push({ ...now, wanted: cells });
  }
  return result;
}

/** The locations of the rows that will no longer hold their present values in these columns. */
function leaving({ deletes, updates }: Writes, positions: number[]): Writes["deletes"] {
  return [...deletes, ...updates.filter(({ cells, wanted }) => positions.some((i) => cells[i] !== wanted[i]))];
}

async function checkKeysFree(reader: RowReader, writes: Writes): Promise<void> {
  const { kept, inserts } = writes;
  if (!kept.layout.keyed) return;
  const freed = new Set(leaving(writes, kept.layout.key).map(({ location }) => location));
  const taken = (await kept.locate(reader, inserts, "was")).find((row) => row && !freed.has(row.location));
  if (taken) conflict({ kind: "key_taken", layout: kept.layout, row: taken.cells });
}

/** A cascade would delete or change rows that have since come to point at what the undo removes. */
async function checkLaterChildren(
  reader: RowReader,
  catalog: Catalog,
  parent: Writes,
  all: Writes[],
  isTrial: boolean,
): Promise<void> {
  const { table, layout } = parent.kept;
  for (const key of table.foreignKeys.filter((key) => key.parent === table.oid)) {
    const positions = key.parentColumns.map((name) => parent.kept.positionOf(name));
    const tuples = leaving(parent, positions).map(({ cells }) => positions.map((i) => cells[i]!));
    const relation = catalog.get(key.table);
    // Without an action the server refuses by itself. Rows that cannot be read show in its counts.
    const acts = /[cnd]/.test(key.onDelete + key.onUpdate);
    if (tuples.length === 0 || !relation?.traceable || (!acts && positions.includes(-1))) continue;
    if (positions.includes(-1)) conflict({ kind: "rows_unreadable", name: relation.name });
    const child = all.find(({ kept }) => kept.table.oid === key.table);
    const own = new Set(
      (child ? leaving(child, key.columns.map((name) => child.kept.positionOf(name))) : []).map(({ location }) =>
        location
      ),
    );
    const lookup = { columns: key.columns, types: positions.map((i) => layout.columns[i]!.was!.type) };
    const returning = new Set(acts ? [] : parent.inserts.map((cells) => `${positions.map((i) => cells[i])}`));
    const pointingAt = async (reused: boolean): Promise<string[]> => {
      const condition = among(lookup, tuples.filter((tuple) => returning.has(`${tuple}`) === reused));
      return (await reader.locations(await catalog.table(relation), condition)).filter((location) =>
        !own.has(location)
      );
    };
    if (tuples.some((tuple) => returning.has(`${tuple}`))) {
      const { length } = await pointingAt(true);
      const known = (layout.heirs ??= {})[JSON.stringify([relation.name, ...key.columns])] ??= isTrial ? length : 0;
      if (length > known) conflict({ kind: "key_handed_over" });
    }
    const later = await pointingAt(false);
    if (later.length > 0) conflict({ kind: "children_added", name: relation.name, count: later.length });
  }
}

/** The rows that triggers have moved away from what the undo wrote, such as a tally that has now been counted twice. */
async function correctionsFor(connection: Connection, { kept, rows, wanted }: Plan): Promise<Writes> {
  const restored = kept.layout.keyed ? rows : [];
  const found = await kept.locate(new RowReader(connection), restored.map(({ before }) => before!), "was");
  const updates = restored.flatMap((change, n) => {
    const now = found[n] ?? conflict({ kind: "write_blocked", name: kept.table.name });
    const cells = wanted(change, now.cells);
    return differ(cells, now.cells) ? { ...now, wanted: cells } : [];
  });
  return { kept, deletes: [], updates, inserts: [] };
}

function overruledIn({ kept, updates }: Writes, run: Run): Overruled[] {
  return kept.layout.columns.flatMap(({ before }, i) => {
    const row = updates.find(({ cells, wanted }) => cells[i] !== wanted[i]);
    return row ? { table: kept.table.name, column: before!, isStamp: isTimeOfRun(timeIn(row.cells[i]!), run) } : [];
  });
}

/** The present transaction so far, by the server's clock. */
export async function presentRun(connection: Connection): Promise<Run> {
  const [times] = await connection.rows(
    "SELECT extract(epoch FROM now()) * 1000, extract(epoch FROM clock_timestamp()) * 1000",
  );
  return { start: Number(times![0]), end: Number(times![1]), readsClock: true, usesSeed: false };
}

/** `isTrial` is for the undo that a change tries at once, and takes back. */
export async function restoreRows(
  connection: Connection,
  catalog: Catalog,
  tables: Restored[],
  notes: Notes,
  isTrial: boolean,
): Promise<Overruled[]> {
  const reader = new RowReader(connection);
  const plans: Plan[] = [];
  for (const diff of tables) if (diff.layout.was && diff.rows.length > 0) plans.push(await plan(reader, catalog, diff));
  for (const writes of plans) {
    notes.direct.add(writes.kept.table.oid);
    await checkKeysFree(reader, writes);
    await checkLaterChildren(reader, catalog, writes, plans, isTrial);
  }
  await write(connection, plans, notes);
  if (plans.every(({ kept }) => kept.table.triggers.length === 0)) return [];

  const findCorrections = (): Promise<Writes[]> => Array.fromAsync(plans, (plan) => correctionsFor(connection, plan));
  let [corrections, run] = [await findCorrections(), await presentRun(connection)];
  // Updating a row again that was stamped at its update would only get another stamp.
  const useful = corrections.filter((writes, i) =>
    writes.updates.length > 0 &&
    (plans[i]!.inserts.length > 0 || overruledIn(writes, run).some(({ isStamp }) => !isStamp))
  );
  if (useful.length > 0) {
    notes.writesOnce = false;
    await write(connection, useful, notes);
    [corrections, run] = [await findCorrections(), await presentRun(connection)];
  }
  return corrections.flatMap((writes) => overruledIn(writes, run));
}
