import type { Effect, SchemaObject } from "../process/protocol.ts";
import { BEYOND_REACH } from "./write_set.ts";
import { Rejection } from "../../rejection.ts";
import { storageOf, type Table } from "../schema.ts";
import { fold, namesIn, quoteName } from "../sql_text.ts";
import type { VisibleSchema } from "../visible_schema.ts";

/** Views and triggers that SQLite can compile now. A trigger is compiled with the statement that would fire it. */
function working(view: VisibleSchema, suspects: Table[]): Set<string> {
  const { connection, schema } = view;
  const found = new Set<string>();
  const compile = (sql: string, object?: string): void => {
    const seen = object ? [object] : [];
    try {
      connection.judged(({ via }) => void (via !== null && !object && seen.push(via)), () => connection.prepare(sql));
      for (const name of seen) found.add(name);
    } catch { /* It does not compile, which is the answer. */ }
  };
  for (const table of suspects) {
    const name = `main.${quoteName(table.name)}`;
    if (table.kind === "view") compile(`SELECT * FROM ${name}`, table.name);
    if (!schema.attachedTo(table).some(({ type }) => type === "trigger")) continue;
    compile(`INSERT INTO ${name} DEFAULT VALUES`);
    compile(`DELETE FROM ${name}`);
    if (table.kind === "view" && !found.has(table.name)) continue;
    const columns = schema.columns(table).filter(({ hidden }) => hidden === 0);
    compile(`UPDATE ${name} SET ${columns.map((column) => `${quoteName(column.name)} = NULL`)}`);
  }
  return found;
}

/** Call this before dropping `table`, and what it returns afterwards, to learn what went with it and what broke. */
export function watchDependents(view: VisibleSchema, table: Table): () => Pick<Effect, "dropped" | "broken"> {
  const { schema, hidden } = view;
  const others = schema.tables.filter((other) => other !== table);
  const before = working(view, others);
  return () => {
    const after = working(view, others);
    const dropped = schema.attachedTo(table);
    const names = new Set([fold(table.name)]);
    const mentions = (sql: string): boolean => !namesIn(sql).isDisjointFrom(names);
    const stopped = schema.definitions.filter((item) =>
      before.has(item.name) && !after.has(item.name) && !dropped.includes(item)
    );
    const views = stopped.filter(({ type }) => type === "view");
    for (const { name } of views) names.add(fold(name));
    const broken: SchemaObject[] = [
      ...views,
      // One broken trigger stops the whole statement, so only those that name what is gone are to blame.
      ...stopped.filter(({ type, sql }) => type === "trigger" && mentions(sql)),
      ...others.filter((other) => storageOf(other) === "index" && mentions(other.sql)).map(({ name }) => ({
        type: "search index",
        name,
      })),
      ...others.filter(({ name }) => schema.foreignKeys.some((key) => key.table === name && key.parent === table.name))
        .map(({ name }) => ({ type: "foreign key of", name })),
    ];
    if (
      hidden.hasAnyOf(table.name) || [...dropped, ...stopped].some(({ sql }) => hidden.appearsIn(sql)) ||
      broken.some(({ name }) => hidden.hasTable(name))
    ) {
      throw new Rejection("not_permitted", BEYOND_REACH);
    }
    const brief = (items: SchemaObject[]): SchemaObject[] | undefined =>
      items.length ? items.map(({ type, name }) => ({ type, name })) : undefined;
    return { dropped: brief(dropped), broken: brief(broken) };
  };
}
