/** Works out which rows and cells an undo has to write, in tables that have their old shape again. */
import type { Words } from "../../change/computed.ts";
import { conflict, KEY_HANDED_OVER, nameRow } from "../../change/undo_policy.ts";
import type { Cell, RowChange } from "../../change/parts.ts";
import type { Catalog, Table } from "../catalog.ts";
import type { Connection } from "../connection.ts";
import { wordsOf } from "../sql_text.ts";
import type { TableDiff } from "../change/layout.ts";
import { KeptTable } from "./kept_table.ts";
import { among, RowReader } from "../change/rows.ts";
import { writable, write, type Writes } from "./write.ts";
import { Volatility } from "../change/volatile.ts";
import type { Notes } from "../change/work.ts";

/** A column whose old value a trigger overrules. */
export interface Stuck {
  table: string;
  column: string;
  /** Whether it gets the time or the like, as opposed to a value that follows from the row. */
  isStamp: boolean;
}

interface Plan extends Writes {
  /** The rows that are to exist afterwards. */
  rows: RowChange[];
  stamped: Set<string>;
  /** The row as it is to be: as it is now, but for the cells that the change altered. */
  wanted(change: RowChange, now: Cell[]): Cell[];
}

const differ = (a: Cell[], b: Cell[]): boolean => a.some((cell, i) => cell !== b[i]);

async function plan(reader: RowReader, catalog: Catalog, { layout, rows }: TableDiff): Promise<Plan> {
  const kept = await KeptTable.find(catalog, layout, "before");
  const stamped = (await Volatility.load(reader.connection, [kept.table], [])).stamped(kept.table);
  const restored = new Set(writable(kept));
  const wanted = ({ before, after }: RowChange, now: Cell[]): Cell[] =>
    now.map((cell, i) => restored.has(i) && before![i] !== after?.[i] ? before![i]! : cell);
  // A stamp that is newer than the change belongs to later work, and stays.
  const withoutLaterStamps = ({ before, after }: RowChange, now: Cell[]): RowChange => ({
    before: before!.map((cell, i) =>
      stamped.has(layout.columns[i]!.before!) && now[i] !== after![i] ? after![i]! : cell
    ),
    after,
  });
  const deleted = rows.filter(({ after }) => !after);
  const inserts = deleted.map(({ before }) => before!);
  const result: Plan = { kept, rows: deleted, stamped, wanted, deletes: [], updates: [], inserts };
  const written = rows.filter(({ after }) => after);
  const found = written.length > 0 ? await kept.locate(reader, written.map(({ after }) => after!), "is") : [];
  for (const [n, change] of written.entries()) {
    const now = found[n] ?? conflict(`${nameRow(layout, change.after!)} cannot be found by its key`);
    if (!change.before) {
      result.deletes.push(now);
      continue;
    }
    result.rows.push(withoutLaterStamps(change, now.cells));
    const cells = wanted(result.rows.at(-1)!, now.cells);
    if (differ(cells, now.cells)) result.updates.push({ ...now, wanted: cells });
  }
  return result;
}

/** The places of the rows that will no longer hold their present values in these columns. */
function leaving({ deletes, updates }: Writes, positions: number[]): Writes["deletes"] {
  return [...deletes, ...updates.filter(({ cells, wanted }) => positions.some((i) => cells[i] !== wanted[i]))];
}

async function checkKeysFree(reader: RowReader, writes: Writes): Promise<void> {
  const { kept, inserts } = writes;
  if (!kept.layout.keyed) return;
  const freed = new Set(leaving(writes, kept.layout.key).map(({ place }) => place));
  const taken = (await kept.locate(reader, inserts, "was")).find((row) => row && !freed.has(row.place));
  if (!taken) return;
  const cause = `the key of ${nameRow(kept.layout, taken.cells)} is taken`;
  conflict(`A kept row conflicts with what ${JSON.stringify(kept.table.name)} holds now: ${cause}`);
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
    if (positions.includes(-1)) conflict(`Rows that point at ${JSON.stringify(table.name)} cannot be checked`);
    const child = all.find(({ kept }) => kept.table.oid === key.table);
    const own = new Set(
      (child ? leaving(child, key.columns.map((name) => child.kept.positionOf(name))) : []).map(({ place }) => place),
    );
    const lookup = { columns: key.columns, types: positions.map((i) => layout.columns[i]!.was!.type) };
    const returning = new Set(acts ? [] : parent.inserts.map((cells) => `${positions.map((i) => cells[i])}`));
    const pointingAt = async (reused: boolean): Promise<string[]> => {
      const condition = among(lookup, tuples.filter((tuple) => returning.has(`${tuple}`) === reused));
      return (await reader.places(await catalog.table(relation), condition)).filter((place) => !own.has(place));
    };
    if (tuples.some((tuple) => returning.has(`${tuple}`))) {
      const { length } = await pointingAt(true);
      const known = (layout.heirs ??= {})[JSON.stringify([relation.name, ...key.columns])] ??= isTrial ? length : 0;
      if (length > known) conflict(KEY_HANDED_OVER);
    }
    const later = await pointingAt(false);
    if (later.length === 0) continue;
    const rows = `${later.length} later rows of ${JSON.stringify(relation.name)}`;
    conflict(`The foreign key of ${rows} would point at nothing. Undo any later change first`);
  }
}

/** The rows that triggers have moved away from what the undo wrote, such as a tally that has now been counted twice. */
async function strayed(connection: Connection, { kept, rows, wanted }: Plan): Promise<Writes> {
  const restored = kept.layout.keyed ? rows : [];
  const found = await kept.locate(new RowReader(connection), restored.map(({ before }) => before!), "was");
  const updates = restored.flatMap((change, n) => {
    const now = found[n] ?? conflict(`A trigger keeps ${nameRow(kept.layout, change.before!)} from going back`);
    const cells = wanted(change, now.cells);
    return differ(cells, now.cells) ? { ...now, wanted: cells } : [];
  });
  return { kept, deletes: [], updates, inserts: [] };
}

function stuckIn({ kept, stamped }: Plan, { updates }: Writes): Stuck[] {
  return kept.layout.columns.filter((_, i) => updates.some(({ cells, wanted }) => cells[i] !== wanted[i]))
    .map(({ before }) => ({ table: kept.table.name, column: before!, isStamp: stamped.has(before!) }));
}

/** Tells the search for computed values that a restored row has all of its cells, and so takes no default. */
function fullInsert({ sql, columns }: Table): Words {
  return wordsOf(`INSERT INTO ${sql} VALUES (${columns.map(() => 0)})`);
}

export async function restoreRows(
  connection: Connection,
  catalog: Catalog,
  tables: TableDiff[],
  notes: Notes,
): Promise<Stuck[]> {
  const reader = new RowReader(connection);
  const plans: Plan[] = [];
  for (const diff of tables) if (diff.layout.was && diff.rows.length > 0) plans.push(await plan(reader, catalog, diff));
  for (const writes of plans) {
    notes.direct.add(writes.kept.table.oid);
    if (writes.inserts.length > 0) notes.statements.push(fullInsert(writes.kept.table));
    await checkKeysFree(reader, writes);
    await checkLaterChildren(reader, catalog, writes, plans, notes.isTrial);
  }
  await write(connection, plans, notes);
  if (plans.every(({ kept }) => kept.table.triggers.length === 0)) return [];

  const corrections: Writes[] = [];
  for (const plan of plans) {
    const writes = await strayed(connection, plan);
    // Writing a stamp again would only get another.
    if (stuckIn(plan, writes).some(({ isStamp }) => !isStamp)) corrections.push(writes);
  }
  await write(connection, corrections, notes);
  const stuck: Stuck[] = [];
  for (const plan of plans) stuck.push(...stuckIn(plan, await strayed(connection, plan)));
  return stuck;
}
