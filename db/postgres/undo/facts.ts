/** Refuses an undo that would overwrite later work, and collects the doubts about rows that may be strangers. */
import { conflict, Doubts, nameColumn, nameRow } from "../../change/undo_policy.ts";
import type { Cell } from "../../change/parts.ts";
import { quoteName } from "../sql_text.ts";
import { textOf } from "../values.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { type Copy, definitionOf, type KeptColumn, type TableDiff } from "../change/layout.ts";
import { KeptTable } from "./kept_table.ts";
import { at, type Condition, type Row, RowReader } from "../change/rows.ts";
import { Volatility } from "../change/volatile.ts";

/** Each cell that the change altered must be as it left it. Returns the rows as they are now. */
async function checkWritten(reader: RowReader, kept: KeptTable, diff: TableDiff, doubts: Doubts): Promise<Row[]> {
  const { layout } = diff;
  const rows = diff.rows.filter(({ after }) => after);
  const stamped = (await Volatility.load(reader.connection, [kept.table], [])).stamped(kept.table);
  // What the database itself keeps up to date is nobody's later work.
  const compared = [...layout.columns.entries()].filter(([, { is, after }]) =>
    is && !is.generated && !stamped.has(after!)
  );
  const found = await kept.locate(reader, rows.map(({ after }) => after!), "is");
  return rows.map(({ before, after }, n) => {
    const name = (): string => `${nameRow(layout, after!)} was changed or removed since`;
    const now = found[n] ?? conflict(`${name()}: no row has that key now`);
    for (const [i, column] of compared) {
      // A row or a column that the undo takes away must hold nothing but what the change put there.
      const isAltered = !before || !column.was || before[i] !== after![i];
      if (isAltered && now.cells[i] !== after![i]) conflict(`${name()}: ${nameColumn(column)} holds another value now`);
    }
    if (before) doubts.checkOwn(layout, before, after!, now.cells);
    return now;
  });
}

/** True of a row whose value the column's old definition could not hold. */
function wouldLose({ was, is, after, fill }: KeptColumn): Condition | undefined {
  if (!is || is.generated || was?.type === is.type) return undefined;
  const cell = `t.${quoteName(after!)}`;
  return was
    ? { where: `${cell}::${was.type}::${is.type}::text IS DISTINCT FROM ${cell}::text`, values: [] }
    : { where: `${cell}::text IS DISTINCT FROM $1::text::${is.type}::text`, values: [textOf(fill!)] };
}

/** Later work must lose nothing with a table, a column or a type that the undo takes away. */
async function checkOthers(
  reader: RowReader,
  kept: KeptTable,
  { layout, rows }: TableDiff,
  written: Row[],
): Promise<void> {
  const sources = rows.filter(({ after }) => after);
  const firstOther = async (condition: Condition, isRestored: (n: number) => boolean): Promise<Cell[] | undefined> => {
    const own = new Set(written.filter((_, n) => isRestored(n)).map(({ place }) => place));
    const place = (await reader.places(kept.table, condition, `LIMIT ${own.size + 1}`)).find((place) =>
      !own.has(place)
    );
    if (place) return kept.spread(await reader.rows(kept.table, at([place]))).find((row) => row.place === place)!.cells;
  };
  if (!layout.was) {
    const later = await firstOther({ where: "true", values: [] }, () => true);
    if (later) conflict(`${nameRow(layout, later)} was added since, to a table that the undo would drop`);
    return;
  }
  for (const [i, column] of layout.columns.entries()) {
    const condition = wouldLose(column);
    const isRestored = (n: number): boolean => !column.was || sources[n]!.before?.[i] !== sources[n]!.after![i];
    const later = condition && await firstOther(condition, isRestored);
    if (!later) continue;
    const loss = column.was ? "which its old type cannot hold" : "which the undo would drop";
    conflict(`${nameRow(layout, later)} has since been given a value in ${nameColumn(column)}, ${loss}`);
  }
}

async function checkParents(
  reader: RowReader,
  kept: KeptTable,
  { layout, rows }: TableDiff,
  doubts: Doubts,
): Promise<void> {
  const found = await kept.locate(reader, rows.map(({ after }) => after!), "is", true);
  const names = new Set(kept.table.columns.filter(({ readable }) => readable).map(({ name }) => name));
  for (const [n, { after: then }] of rows.entries()) {
    const now = found[n] ??
      conflict(`${nameRow(layout, then!)} is gone, so a restored row's foreign key would point at nothing`);
    doubts.checkParent(
      layout,
      then!,
      now.cells.map((cell, i) => names.has(layout.columns[i]!.after!) ? cell : then![i]!),
    );
  }
}

export async function checkRows({ connection, catalog }: VisibleSchema, copy: Copy): Promise<string[]> {
  const reader = new RowReader(connection);
  const doubts = new Doubts();
  for (const diff of copy.tables.filter(({ layout }) => layout.is && !layout.stays)) {
    const kept = await KeptTable.find(catalog, diff.layout, "after");
    if (diff.layout.parentOf) await checkParents(reader, kept, diff, doubts);
    else if (definitionOf(kept.table) !== diff.layout.definition) {
      conflict(`The schema of ${JSON.stringify(kept.table.name)} has changed since`);
    } else await checkOthers(reader, kept, diff, await checkWritten(reader, kept, diff, doubts));
  }
  return doubts.all;
}
