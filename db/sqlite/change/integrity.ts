import type { SQLInputValue } from "node:sqlite";
import type { Connection } from "../connection.ts";
import type { Schema, Table } from "../schema.ts";
import { fold, quoteName, quoteText } from "../sql_text.ts";
import type { Sql } from "./statement.ts";

/** Tables whose foreign keys could be broken by writing to the given ones. */
export function childrenAtRisk(schema: Schema, written: string[]): string[] {
  const names = new Set(written.map(fold));
  const keys = schema.foreignKeys.filter(({ table, parent }) => names.has(fold(table)) || names.has(fold(parent)));
  return [...new Set(keys.map(({ table }) => table))];
}

/** A key whose definition is faulty cannot be checked, and so has no orphans. */
function count(connection: Connection, sql: string, values: SQLInputValue[] = []): number {
  try {
    return Number(connection.first(`SELECT count(*) FROM ${sql}`, ...values)![0]);
  } catch (error) {
    if (/^(foreign key mismatch|no such column)/.test((error as Error).message)) return 0;
    throw error;
  }
}

/** Rows that point at a missing parent. Real databases often have some, so compare before with after. */
export function countOrphans(connection: Connection, tables: string[]): number {
  const check = (table: string): string => `pragma_foreign_key_check(${quoteText(table)}, 'main')`;
  return tables.reduce((sum, table) => sum + count(connection, check(table)), 0);
}

/** The same for some rows of one table, without reading the rest of it. */
export function countOrphansAmong(connection: Connection, schema: Schema, table: Table, matching: Sql): number {
  const name = `main.${quoteName(table.name)}`;
  return schema.foreignKeys.filter((key) => key.table === table.name).reduce(
    (sum, { columns, parent, parentColumns }) => {
      const cells = columns.map((column) => `${name}.${quoteName(column)}`);
      const conditions = [matching.sql, ...cells.map((cell) => `${cell} NOTNULL`)];
      if (schema.find(parent) && parentColumns.length === cells.length) {
        const same = parentColumns.map((column, i) => `[the parent].${quoteName(column)} = +${cells[i]}`).join(" AND ");
        conditions.push(`NOT EXISTS (SELECT 1 FROM main.${quoteName(parent)} AS [the parent] WHERE ${same})`);
      }
      return sum + count(connection, `${name} WHERE ${conditions.join(" AND ")}`, matching.values);
    },
    0,
  );
}

/** AUTOINCREMENT counters by table, as decimal text. */
export function readSequences(connection: Connection): Map<string, string> {
  const exists = connection.records("SELECT 1 FROM main.sqlite_schema WHERE name = 'sqlite_sequence'").length > 0;
  const sql = "SELECT name, quote(seq) AS seq FROM main.sqlite_sequence";
  const counters = exists ? connection.records<{ name: string; seq: string }>(sql) : [];
  return new Map(counters.map(({ name, seq }) => [name, seq]));
}
