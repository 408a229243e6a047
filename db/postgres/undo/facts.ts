/** Finds what has happened to the rows of a copy since, and tells the undo's policy. */
import { conflict } from "../../change/conflicts.ts";
import type { Cell, RowChange } from "../../change/parts.ts";
import { isTimeOfRun, timeIn } from "../../change/times.ts";
import type { TableFacts, UndoPolicy } from "../../change/undo_policy.ts";
import { definitionOf, type KeptColumn, type LoadedCopy, type TableDiff, triggersOf } from "../change/layout.ts";
import { oldValues } from "../change/parents.ts";
import { at, type Condition } from "../change/conditions.ts";
import { readable, type Row, RowReader, rowsOf, whyNotWhole } from "../change/rows.ts";
import type { Connection } from "../connection.ts";
import { isRefusal } from "../errors.ts";
import { quoteName, quoteText } from "../sql_text.ts";
import { textOf } from "../values.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { KeptTable } from "./kept_table.ts";
import { presentRun, type Restored } from "./rows.ts";

function factsAbout({ table, layout }: KeptTable): TableFacts & { stamped: Set<string> } {
  const key = table.columns.filter(({ name }) =>
    layout.keyed && layout.key.some((i) => layout.columns[i]!.after === name)
  );
  const keyIsFresh = key.some(({ identity, expression }) => identity || /nextval\(|uuid|random/.test(expression ?? ""));
  return { keyIsFresh, stamped: new Set() };
}

/** Updates the row and takes that back, to see whether a trigger then sets the column to the time. */
async function isStamped(
  connection: Connection,
  { table }: KeptTable,
  { location }: Row,
  column: string,
  other: Cell,
): Promise<boolean> {
  const name = quoteName(column);
  for (const value of table.triggers.length > 0 ? [quoteText(textOf(other)), name] : []) {
    await connection.execute("SAVEPOINT probe");
    const sql = `UPDATE ${rowsOf(table)} SET ${name} = ${value} WHERE tableoid = $1 AND ctid = $2 RETURNING ${name}`;
    const rows = await connection.rows(sql, ...location.split(" ")).catch((error) =>
      isRefusal(error) ? [] : Promise.reject(error)
    );
    await connection.execute("ROLLBACK TO probe");
    if (isTimeOfRun(timeIn(rows[0]?.[0] ?? ""), await presentRun(connection))) return true;
  }
  return false;
}

/** Returns the rows without what the policy leaves as it is. */
async function checkWritten(
  reader: RowReader,
  kept: KeptTable,
  { layout, rows }: TableDiff,
  policy: UndoPolicy,
): Promise<Restored> {
  const written = rows.filter(({ after }) => after);
  const found = await kept.locate(reader, written.map(({ after }) => after!), "is");
  const result = { layout, rows: rows.filter(({ after }) => !after), found: [] as Row[] };
  const [facts, probed] = [factsAbout(kept), new Set<number>()];
  for (const [n, change] of written.entries()) {
    const { before, after } = change as RowChange & { after: Cell[] };
    // What the database derives from other cells is nobody's later work.
    const now = found[n]?.cells.map((cell, i) => layout.columns[i]!.is?.generated !== false ? after[i]! : cell);
    const differs = !now || now.some((cell, i) => cell !== after[i]);
    for (const i of differs && now ? policy.laterTimes(layout, change, now).filter((i) => !probed.has(i)) : []) {
      const column = layout.columns[i]!.after!;
      probed.add(i);
      if (await isStamped(reader.connection, kept, found[n]!, column, after[i]!)) facts.stamped.add(column);
    }
    const stays = differs ? policy.checkRow(layout, change, now, facts) : [];
    if (stays === "leave") continue;
    result.rows.push(
      before && stays.length > 0
        ? { before: before.map((cell, i) => stays.includes(i) ? after[i]! : cell), after }
        : change,
    );
    result.found.push(found[n]!);
  }
  return result;
}

/** True of a row that has been given a value in a column that the change added. */
function wouldLose({ was, is, after, fill }: KeptColumn): Condition | undefined {
  if (was || !is || is.generated) return undefined;
  return { where: `t.${quoteName(after!)}::text IS DISTINCT FROM $1::text::${is.type}::text`, values: [textOf(fill!)] };
}

/** Later work must lose nothing with a table or a column that the undo takes away. */
async function checkOthers(reader: RowReader, kept: KeptTable, { layout, found = [] }: Restored): Promise<void> {
  const own = new Set(found.map(({ location }) => location));
  const firstOther = async (condition: Condition): Promise<Cell[] | undefined> => {
    const other = (await reader.locations(kept.table, condition, `LIMIT ${own.size + 1}`)).find((at) => !own.has(at));
    if (other) {
      return kept.spread(await reader.rows(kept.table, at([other]))).find((row) => row.location === other)!.cells;
    }
  };
  if (!layout.was) {
    const row = await firstOther({ where: "true", values: [] });
    return row && conflict({ kind: "row_added", layout, row });
  }
  for (const column of layout.columns) {
    const condition = wouldLose(column);
    const row = condition && await firstOther(condition);
    if (row) conflict({ kind: "value_added", layout, row, column });
  }
}

async function checkParents(
  reader: RowReader,
  kept: KeptTable,
  { layout, rows }: TableDiff,
  policy: UndoPolicy,
): Promise<void> {
  const found = await kept.locate(reader, rows.map(({ after }) => after!), "is");
  const [names, facts] = [new Set(readable(kept.table).map(({ name }) => name)), factsAbout(kept)];
  for (const [n, { after: then }] of rows.entries()) {
    const now = found[n] ?? conflict({ kind: "parent_gone", layout, row: then! });
    policy.checkParent(
      layout,
      then!,
      now.cells.map((cell, i) => names.has(layout.columns[i]!.after!) ? cell : then![i]!),
      facts,
    );
  }
}

/** Whether a restored row points at a table that the role cannot read in full. */
async function hasUnreadableParent(
  { catalog, hidden }: VisibleSchema,
  kept: KeptTable,
  { rows }: TableDiff,
): Promise<boolean> {
  for (const key of kept.table.foreignKeys.filter(({ table }) => table === kept.table.oid)) {
    const [relation, columns] = [catalog.get(key.parent), key.columns.map((name) => kept.positionOf(name))];
    if (!columns.includes(-1) && oldValues(rows, columns).length === 0) continue;
    const parent = relation?.traceable && !hidden.hasTable(relation) && await catalog.table(relation);
    if (!parent || whyNotWhole(parent)) return true;
  }
  return false;
}

/** Returns the tables to be written. */
export async function checkTables(
  visible: VisibleSchema,
  copy: LoadedCopy,
  policy: UndoPolicy,
  isTrial: boolean,
): Promise<Restored[]> {
  const reader = new RowReader(visible.connection);
  const tables: Restored[] = [];
  for (const diff of copy.tables.filter(({ layout }) => !layout.stays)) {
    const kept = diff.layout.is && await KeptTable.find(visible.catalog, diff.layout, "after");
    if (!kept) tables.push(diff);
    else if (diff.layout.parentOf) await checkParents(reader, kept, diff, policy);
    else {
      if (definitionOf(kept.table) !== diff.layout.definition) {
        conflict({ kind: "schema_changed", name: kept.table.name });
      }
      if (diff.layout.triggers) policy.checkTriggers(diff.layout.triggers, triggersOf(kept.table));
      const restored = await checkWritten(reader, kept, diff, policy);
      // In a trial there has been no later work, and the search would keep a big table locked.
      if (!isTrial) await checkOthers(reader, kept, restored);
      if (await hasUnreadableParent(visible, kept, diff)) policy.parentUnreadable(diff.layout);
      tables.push(restored);
    }
  }
  return tables;
}
