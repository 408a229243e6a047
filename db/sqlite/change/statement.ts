/** From a destructive call's arguments to the one statement that carries it out. */
import type { SQLInputValue } from "node:sqlite";
import type { Change } from "../process/protocol.ts";
import { guardReads } from "../read_guard.ts";
import { invalid, Rejection } from "../../rejection.ts";
import { storageOf, type Table } from "../schema.ts";
import { fold, namesIn, parsePredicate, quoteName } from "../sql_text.ts";
import { fromJson } from "../values.ts";
import type { VisibleSchema } from "../visible_schema.ts";

export interface Sql {
  sql: string;
  values: SQLInputValue[];
}

export const HOLDS_NO_ROWS = "That virtual table holds no rows of its own. Change the table that it is built from.";

/** SQLite would store "price * 2" in a numeric column as text, and the summary shows no values to give that away. */
function refuseExpressions(view: VisibleSchema, table: Table, set: Record<string, unknown>): void {
  const values = new Map(Object.entries(set).map(([name, value]) => [fold(name), value]));
  for (const { name, type } of view.columns(table)) {
    const value = values.get(fold(name));
    if (/INT|REAL|FLOA|DOUB|NUM|DEC/i.test(type) && typeof value === "string" && namesIn(value).has(fold(name))) {
      invalid(`set takes values, not expressions. Work out the new ${JSON.stringify(name)} and send that.`);
    }
  }
}

/** `matching` is the condition for the rows of `table` that the statement names. */
export function statementFor(
  view: VisibleSchema,
  table: Table,
  change: Change,
  mayRead: boolean,
): Sql & { matching: Sql } {
  const name = `main.${quoteName(table.name)}`;
  if (change.kind === "drop") return { sql: `DROP TABLE ${name}`, values: [], matching: { sql: "1", values: [] } };
  if (storageOf(table) !== "rows") throw new Rejection("not_permitted", HOLDS_NO_ROWS);
  const predicate = parsePredicate(change.where, change.params);
  const { values } = predicate;
  const matching = { sql: `(${predicate.strict})`, values };
  // Judged on its own, because in the real statement its reads cannot be told from those of foreign key checks.
  const probe = `SELECT 1 FROM ${name} WHERE ${matching.sql}`;
  guardReads(view, predicate, mayRead ? undefined : table, () => view.connection.prepare(probe));
  if (change.kind === "delete") return { sql: `DELETE FROM ${name} WHERE ${matching.sql}`, values, matching };

  const set = view.writableColumns(table, Object.keys(change.set), mayRead)
    .map((column, i) => `${quoteName(column)} = ?${values.length + i + 1}`);
  refuseExpressions(view, table, change.set);
  return {
    sql: `UPDATE ${name} SET ${set} WHERE ${matching.sql}`,
    values: [...values, ...Object.values(change.set).map(fromJson)],
    matching,
  };
}
