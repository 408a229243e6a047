import type { Connection } from "./connection.ts";
import type { Schema } from "./schema.ts";
import { fold, quoteText } from "./sql_text.ts";

/** Tables whose foreign keys could be broken by writing to the given ones. */
export function childrenAtRisk(schema: Schema, written: string[]): string[] {
  const names = new Set(written.map(fold));
  const keys = schema.foreignKeys.filter(({ table, parent }) => names.has(fold(table)) || names.has(fold(parent)));
  return [...new Set(keys.map(({ table }) => table))];
}

/** Rows that point at a missing parent. Real databases often have some, so compare before with after. */
export function countOrphans(connection: Connection, tables: string[]): number {
  return tables.reduce((sum, table) => {
    const row = connection.first(`SELECT count(*) FROM pragma_foreign_key_check(${quoteText(table)}, 'main')`);
    return sum + Number(row![0]);
  }, 0);
}

/** AUTOINCREMENT counters by table, as decimal text. */
export function readSequences(connection: Connection): Map<string, string> {
  const exists = connection.records("SELECT 1 FROM main.sqlite_schema WHERE name = 'sqlite_sequence'").length > 0;
  const sql = "SELECT name, quote(seq) AS seq FROM main.sqlite_sequence";
  const counters = exists ? connection.records<{ name: string; seq: string }>(sql) : [];
  return new Map(counters.map(({ name, seq }) => [name, seq]));
}
