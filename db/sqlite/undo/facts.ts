/** Finds what has happened to the rows of a copy since, and tells the undo's policy. */
import { constants } from "node:sqlite";
import { conflict } from "../../change/conflicts.ts";
import type { Cell } from "../../change/parts.ts";
import type { TableFacts, UndoPolicy } from "../../change/undo_policy.ts";
import { identical, literalOf } from "../change/cells.ts";
import { inMain, shapeOf } from "../change/shape.ts";
import type { Schema } from "../schema.ts";
import { quoteName, wordsOf } from "../sql_text.ts";
import type { Stage } from "./stage.ts";

/** Each reads the whole table. A row that is not searched for is still in doubt. */
const MAX_SEARCHES = 10;

function factsAbout({ connection, layout, current }: Stage, schema: Schema): TableFacts {
  const table = schema.find(layout.after!)!;
  const names = layout.key.map((i) => layout.columns[i]!.after);
  const key = schema.columns(table).filter(({ name }) => names.includes(name));
  const counts = wordsOf(table.sql).includes("autoincrement");
  const keyIsFresh = key.some(({ pk, dflt_value }) =>
    (pk > 0 && counts) || /\brandom(blob)?\s*\(/i.test(dflt_value ?? "")
  );
  const stamped = new Set<string>();
  const all = schema.columns(table).filter(({ hidden }) => hidden === 0).map(({ name }) => `${quoteName(name)} = NULL`);
  try {
    connection.judged(({ action, subject, detail, via }) => {
      if (action === constants.SQLITE_UPDATE && via !== null && subject === table.name) stamped.add(detail!);
      return undefined;
    }, () => connection.prepare(`UPDATE ${inMain(table.name)} SET ${all}`));
  } catch { /* A trigger that does not compile stamps nothing. */ }
  const declared = <T>(row: T[]): T[] => row.filter((_, i) => !layout.columns[i]!.implicit && layout.columns[i]!.after);
  let searches = 0;
  const holds = (row: Cell[]): boolean =>
    searches++ < MAX_SEARCHES && connection.records(
        `SELECT 1 FROM ${inMain(table.name)} AS t WHERE ${
          identical(declared(current), declared(row).map(literalOf))
        } LIMIT 1`,
      ).length > 0;
  return { keyIsFresh, stamped, holds };
}

/** Fills `stage.now`, and takes out of the stage what the policy leaves as it is. */
function checkWritten(stage: Stage, schema: Schema, policy: UndoPolicy): void {
  const { connection, layout } = stage;
  const [b, a, now] = [stage.cells("b"), stage.cells("a"), stage.cells("now")];
  const shape = shapeOf(connection, schema, schema.find(layout.after!)!);
  connection.exec(`INSERT OR IGNORE INTO ${stage.now} SELECT a.n, ${stage.current}
    FROM ${stage.left} AS a CROSS JOIN ${inMain(layout.after!)} AS t WHERE ${stage.hasKeyOf(a, shape)}`);
  const compared = [...layout.columns.entries()].flatMap(([i, { implicit, after }]) =>
    implicit || after === undefined ? [] : i
  );
  const pick = (row: string[]): string[] => compared.map((i) => row[i]!);
  const differing = `${stage.left} AS a LEFT JOIN ${stage.now} AS now USING (n) LEFT JOIN ${stage.was} AS b USING (n)
    WHERE now.n ISNULL OR NOT ${identical(pick(a), pick(now))}`;
  if (!connection.first(`SELECT 1 FROM ${differing}`)) return;
  const facts = factsAbout(stage, schema);
  const staying = new Map<number | "leave", string[]>();
  stage.each([["a.n", "b.n", "now.n"], b, a, now], differing, ([ids, before, after, found]) => {
    const [n, was, is] = ids!;
    const stays = policy.checkRow(
      layout,
      { before: was === n ? before : undefined, after },
      is === n ? found : undefined,
      facts,
    );
    for (const what of stays === "leave" ? [stays] : stays) staying.getOrInsert(what, []).push(n!);
  });
  for (const [what, rows] of staying) {
    const among = `n IN (${rows})`;
    connection.exec(
      what === "leave"
        ? [stage.was, stage.left, stage.now].map((name) => `DELETE FROM ${name} WHERE ${among}`).join(";")
        : `UPDATE ${stage.was} AS b SET c${what} = (SELECT c${what} FROM ${stage.left} WHERE n = b.n) WHERE ${among}`,
    );
  }
}

export function checkTable(stage: Stage, schema: Schema, policy: UndoPolicy): void {
  const { layout } = stage;
  if (layout.after === undefined) return;
  checkWritten(stage, schema, policy);
  const others = `${inMain(layout.after)} AS t WHERE NOT ${stage.isFound(schema)}`;
  const later = layout.before === undefined && stage.first(stage.current, others);
  if (later) conflict({ kind: "row_added", layout, row: later });
  for (const [i, column] of layout.columns.entries()) {
    if (column.before !== undefined || column.fill === undefined) continue;
    const row = stage.first(
      stage.current,
      `${others} AND NOT ${identical([stage.current[i]!], [literalOf(column.fill)])}`,
    );
    if (row) conflict({ kind: "value_added", layout, row, column });
  }
}

/** For a layout of parents. `child` holds the rows that will point at them again. */
export function checkParents(stage: Stage, schema: Schema, child: Stage, policy: UndoPolicy): void {
  const { layout } = stage;
  const { columns, key, parentOf } = layout;
  const table = schema.find(layout.after!);
  const names = new Set(table ? schema.columns(table).map(({ name }) => name) : []);
  const a = stage.cells("a");
  const hasKey = key.every((i) => names.has(columns[i]!.after!));
  const at = (values: string[]): string => key.map((i, k) => `${stage.current[i]} = +${values[k]}`).join(" AND ");
  const from = `${inMain(layout.after!)} AS t`;
  const own = at(key.map((i) => a[i]!));
  const gone = stage.first(
    a,
    `${stage.left} AS a WHERE ${hasKey ? `NOT EXISTS (SELECT 1 FROM ${from} WHERE ${own})` : 1}`,
  );
  if (gone) conflict({ kind: "parent_gone", layout, row: gone });
  if (!hasKey) return;
  const now = columns.map(({ after }, i) => key.includes(i) || !names.has(after!) ? a[i]! : stage.current[i]!);
  const facts = factsAbout(stage, schema);
  const differing = `${stage.left} AS a CROSS JOIN ${from} WHERE ${own} AND NOT ${identical(a, now)}`;
  stage.each([a, now], differing, ([then, current]) => policy.checkParent(layout, then!, current!, facts));
  // A row that pointed at nothing must not be handed to whoever has taken that key since.
  const pointing = parentOf!.columns.map((i) => `b.c${i}`);
  const added = stage.first(
    columns.map((_, i) => key.includes(i) ? stage.current[i]! : "NULL"),
    `${child.was} AS b LEFT JOIN ${child.left} AS a USING (n) CROSS JOIN ${from} WHERE ${at(pointing)}
       AND (a.n ISNULL OR NOT ${identical(pointing, parentOf!.columns.map((i) => `a.c${i}`))})
       AND (${key.map((i) => `+${stage.current[i]}`)}) NOT IN (SELECT ${key.map((i) => `c${i}`)} FROM ${stage.left})`,
  );
  if (added) conflict({ kind: "parent_added", layout, row: added });
}
