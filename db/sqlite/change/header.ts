/** The numbers in a file's header in which an application keeps its schema's version. They are shown like definitions. */
import type { SchemaChange } from "../../change/manifest.ts";
import type { Connection } from "../connection.ts";
import type { Definition } from "../schema.ts";

export const HEADER_FIELDS = ["user_version", "application_id"];

export function readHeaderFields(connection: Connection): Definition[] {
  return HEADER_FIELDS.map((name) => {
    const sql = `PRAGMA ${name} = ${connection.first(`PRAGMA main.${name}`)![0]}`;
    return { type: "setting", name, table: name, sql };
  });
}

export function headerChanges(connection: Connection, before: Definition[]): SchemaChange[] {
  return readHeaderFields(connection)
    .map(({ type, name, sql }, i) => ({ type, before: name, after: name, beforeSql: before[i]!.sql, afterSql: sql }))
    .filter(({ beforeSql, afterSql }) => beforeSql !== afterSql);
}
