/** What stops working when the schema changes. */
import type { SchemaChange, SchemaObject } from "../../change/manifest.ts";
import type { Connection } from "../connection.ts";
import { type Schema, storageOf } from "../schema.ts";
import { fold, namesIn, quoteName } from "../sql_text.ts";
import { inMain } from "./shape.ts";

/** Views and triggers that SQLite can compile now. A trigger is compiled with the statement that would fire it. */
export function working(connection: Connection, schema: Schema): Set<string> {
  const found = new Set<string>();
  const compile = (sql: string, object?: string): void => {
    const seen = object ? [object] : [];
    try {
      connection.judged(({ via }) => void (via !== null && !object && seen.push(via)), () => connection.prepare(sql));
      for (const name of seen) found.add(name);
    } catch { /* It does not compile, which is the answer. */ }
  };
  for (const table of schema.tables) {
    const name = inMain(table.name);
    if (table.kind === "view") compile(`SELECT * FROM ${name}`, table.name);
    if (schema.triggersOn(table.name).length === 0) continue;
    compile(`INSERT INTO ${name} DEFAULT VALUES`);
    compile(`DELETE FROM ${name}`);
    if (table.kind === "view" && !found.has(table.name)) continue;
    const columns = schema.columns(table).filter(({ hidden }) => hidden === 0);
    compile(`UPDATE ${name} SET ${columns.map((column) => `${quoteName(column.name)} = NULL`)}`);
  }
  return found;
}

/** `worked` is what `working` gave before the change. What the change itself defines should work too. */
export function brokenBy(
  connection: Connection,
  schema: Schema,
  changes: SchemaChange[],
  worked: Set<string>,
): SchemaObject[] {
  const works = working(connection, schema);
  const defined = new Set(changes.map(({ after }) => after));
  const names = new Set(changes.flatMap(({ before }) => before === undefined ? [] : fold(before)));
  const gone = new Set([...names].filter((name) => !schema.find(name)));
  const stopped = schema.definitions.filter(({ name }) => (worked.has(name) || defined.has(name)) && !works.has(name));
  const views = stopped.filter(({ type }) => type === "view");
  for (const { name } of views) names.add(fold(name));
  const mentions = (sql: string, among: Set<string>): boolean => !namesIn(sql).isDisjointFrom(among);
  const orphaned = new Set(schema.foreignKeys.filter(({ parent }) => gone.has(fold(parent))).map(({ table }) => table));
  return [
    ...views,
    // One broken trigger stops the whole statement, so only those that name what changed are to blame.
    ...stopped.filter(({ type, name, sql }) => type === "trigger" && (defined.has(name) || mentions(sql, names))),
    ...schema.tables.filter((table) => storageOf(table) === "index" && mentions(table.sql, gone))
      .map(({ name }) => ({ type: "search index", name })),
    ...[...orphaned].map((name) => ({ type: "foreign key of", name })),
  ].map(({ type, name }) => ({ type, name }));
}
