/** Foreign keys where SQLite does not check them in time: deferred ones, and all of them while they are off. */
import type { Connection } from "../connection.ts";
import { type ForeignKey, type Schema } from "../schema.ts";
import { fold, quoteName, quoteText } from "../sql_text.ts";
import { identical } from "./cells.ts";
import type { RowSet, TableDiff } from "./diff.ts";
import { cellsIn, inMain } from "./shape.ts";

export interface Dangling {
  key: ForeignKey;
  count: number;
}

/** A key whose definition is faulty cannot be checked, and so has no orphans. */
function count(connection: Connection, sql: string): number {
  try {
    return Number(connection.first(`SELECT count(*) FROM ${sql}`)![0]);
  } catch (error) {
    if (/^(foreign key mismatch|no such column)/.test((error as Error).message)) return 0;
    throw error;
  }
}

/** A SELECT of the values that these columns had or have, in the changed rows where those values came or went. */
export function changedValues(
  { layout, rows }: TableDiff,
  side: "before" | "after",
  names: string[],
): string | undefined {
  const positions = names.map((name) => layout.columns.findIndex((column) => fold(column[side] ?? "") === fold(name)));
  if (positions.length === 0 || positions.includes(-1)) return undefined;
  const pick = (cells: string[]): string[] => positions.map((i) => cells[i]!);
  const select = (set: RowSet): string =>
    `SELECT ${pick(set[side]!).map((cell, i) => `+${cell} AS v${i}`)} FROM ${set.from}` +
    (set.kind === "updated" ? ` AND NOT ${identical(pick(set.before!), pick(set.after!))}` : "");
  return rows.filter((set) => set[side]).map(select).join(" UNION ALL ") || undefined;
}

function lacksParent(schema: Schema, key: ForeignKey, cells: string[]): string {
  const same = key.parentColumns.map((column, i) => `[the parent].${quoteName(column)} = +${cells[i]}`);
  const found = schema.find(key.parent) && same.length === cells.length
    ? `EXISTS (SELECT 1 FROM ${inMain(key.parent)} AS [the parent] WHERE ${same.join(" AND ")})`
    : "0";
  return `${cells.map((cell) => `${cell} NOTNULL`).join(" AND ")} AND NOT ${found}`;
}

function tally(connection: Connection, checks: [ForeignKey, string | undefined][]): Dangling[] {
  return checks.flatMap(([key, sql]) => sql ? { key, count: count(connection, sql) } : []).filter(({ count }) =>
    count > 0
  );
}

/** Written rows that point at no parent. */
export function parentless(
  connection: Connection,
  schema: Schema,
  diffs: TableDiff[],
  among: (key: ForeignKey) => boolean = () => true,
): Dangling[] {
  return tally(
    connection,
    diffs.flatMap((diff) => {
      const table = schema.find(diff.layout.after ?? "");
      return (table ? schema.foreignKeysOf(table) : []).filter(among).map((key): [ForeignKey, string | undefined] => {
        const values = changedValues(diff, "after", key.columns);
        return [
          key,
          values && `(${values}) AS w WHERE ${lacksParent(schema, key, key.columns.map((_, i) => `w.v${i}`))}`,
        ];
      });
    }),
  );
}

/** Rows that point at a parent which the change took away. */
export function abandoned(connection: Connection, schema: Schema, diffs: TableDiff[]): Dangling[] {
  const byName = Map.groupBy(diffs, ({ layout }) => fold(layout.after ?? layout.before!));
  return tally(
    connection,
    schema.foreignKeys.flatMap((key) =>
      (byName.get(fold(key.parent)) ?? []).map((diff): [ForeignKey, string | undefined] => {
        const { columns, key: declared } = diff.layout;
        const names = key.parentColumns.length === 0
          ? declared.map((i) => columns[i]!.before ?? "")
          : key.parentColumns.map((name) =>
            columns.find(({ after }) => fold(after ?? "") === fold(name))?.before ?? name
          );
        const [values, cells] = [changedValues(diff, "before", names), cellsIn("c", key.columns)];
        if (!values || names.length !== cells.length || !connection.first(values)) return [key, undefined];
        // A child's column may hold as a number what its parent's holds as text, or the other way round.
        const as = (type: string): string => `SELECT ${cells.map((_, i) => `+CAST(v${i} AS ${type})`)} FROM gone`;
        const spellings = `WITH gone AS (${values}) SELECT * FROM gone UNION ALL ${as("TEXT")} UNION ALL ${
          as("NUMERIC")
        }`;
        const folds = /nocase/i.test(schema.find(key.parent)?.sql ?? "");
        const compared = cells.map((cell) => folds ? `${cell} COLLATE NOCASE` : cell);
        return [
          key,
          `${inMain(key.table)} AS c WHERE (${compared}) IN (${spellings}) AND ${lacksParent(schema, key, cells)}`,
        ];
      })
    ),
  );
}

/**
 * How many rows point at a key that the change took from one row and gave to another, by foreign key. `schema` is the
 * one on that `side` of the diffs.
 */
export function countOnReusedKeys(
  connection: Connection,
  schema: Schema,
  diffs: TableDiff[],
  side: "before" | "after",
): Record<string, number> {
  const byName = new Map(diffs.map((diff) => [fold(diff.layout[side] ?? ""), diff]));
  const found = tally(
    connection,
    schema.foreignKeys.map((key) => {
      const diff = byName.get(fold(key.parent));
      const columns = key.parentColumns.map((name) =>
        diff?.layout.columns.find((column) => fold(column[side] ?? "") === fold(name))
      );
      if (!diff || columns.length !== key.columns.length) return [key, undefined];
      const [lost, given] = (["before", "after"] as const).map((which) =>
        changedValues(diff, which, columns.map((column) => column?.[which] ?? ""))
      );
      const reused = `SELECT * FROM (${lost}) INTERSECT SELECT * FROM (${given})`;
      if (!lost || !given || !connection.first(given) || !connection.first(reused)) return [key, undefined];
      return [key, `${inMain(key.table)} AS c WHERE (${cellsIn("c", key.columns)}) IN (${reused})`];
    }),
  );
  return Object.fromEntries(found.map(({ key, count }) => [JSON.stringify([key.table, ...key.columns]), count]));
}

/** Throws SQLite's own error if a foreign key names columns that are no longer a key of its parent. */
export function checkKeyDefinitions(
  connection: Connection,
  before: Schema,
  schema: Schema,
  working: Set<string>,
): void {
  for (const name of new Set(schema.foreignKeys.map(({ table }) => table))) {
    if (working.has(name) || !before.find(name)) {
      connection.prepare(`PRAGMA main.foreign_key_check(${quoteText(name)})`);
    }
  }
}

/** Tables whose foreign keys are well defined. */
export function withSoundKeys(connection: Connection, schema: Schema): Set<string> {
  return new Set(
    schema.foreignKeys.map(({ table }) => table).filter((name) => {
      try {
        return connection.prepare(`PRAGMA main.foreign_key_check(${quoteText(name)})`);
      } catch {
        return false;
      }
    }),
  );
}

/** Rows of a rebuilt table that break a foreign key which it did not have before. */
export function newlyBound(connection: Connection, before: Schema, schema: Schema, diffs: TableDiff[]): Dangling[] {
  const signature = ({ columns, parent }: ForeignKey): string => fold(`${columns} ${parent}`);
  return tally(
    connection,
    diffs.flatMap(({ layout }) => {
      const [was, is] = [before.find(layout.before ?? ""), schema.find(layout.after ?? "")];
      if (!was || !is || was.sql === is.sql) return [];
      const known = new Set(before.foreignKeysOf(was).map(signature));
      return schema.foreignKeysOf(is).filter((key) => !known.has(signature(key)))
        .map((
          key,
        ): [ForeignKey, string] => [
          key,
          `${inMain(is.name)} AS c WHERE ${lacksParent(schema, key, cellsIn("c", key.columns))}`,
        ]);
    }),
  );
}

/** AUTOINCREMENT counters by table, as decimal text. */
export function readSequences(connection: Connection): Map<string, string> {
  const exists = connection.records("SELECT 1 FROM main.sqlite_schema WHERE name = 'sqlite_sequence'").length > 0;
  const sql = "SELECT name, quote(seq) AS seq FROM main.sqlite_sequence";
  const counters = exists ? connection.records<{ name: string; seq: string }>(sql) : [];
  return new Map(counters.map(({ name, seq }) => [name, seq]));
}
