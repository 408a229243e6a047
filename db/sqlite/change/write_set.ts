import { constants } from "node:sqlite";
import { Rejection } from "../../rejection.ts";
import { type Table, usesReplace } from "../schema.ts";
import { fold } from "../sql_text.ts";
import type { VisibleSchema } from "../visible_schema.ts";

/** What a statement could do through triggers and foreign keys, as SQLite reports it while compiling. */
interface WriteSet {
  /** Tables that could be written, each with the authorizer's action codes. */
  written: Map<Table, Set<number>>;
  /** Tables in which a hidden value could be written. */
  concealed: Set<Table>;
  /** The definitions of the tables and triggers involved. */
  definitions: string[];
  /** Whether one of them resolves conflicts with REPLACE. */
  replaces: boolean;
}

export const BEYOND_REACH = "This change would reach data that the owner keeps from agents. Ask the owner to make it.";
const WRITES: number[] = [constants.SQLITE_INSERT, constants.SQLITE_UPDATE, constants.SQLITE_DELETE];

export function writeSetOf(view: VisibleSchema, sql: string): WriteSet {
  const { connection, schema, hidden } = view;
  const written = new Map<Table, Set<number>>();
  const concealed = new Set<Table>();
  const triggers = new Set<string>();
  connection.judged(({ action, subject, detail, via }) => {
    if (via !== null) triggers.add(fold(via));
    const table = schema.find(subject);
    if (WRITES.includes(action) && table && table.kind !== "view") {
      written.set(table, (written.get(table) ?? new Set<number>()).add(action));
      if (hidden.hasColumn(subject, detail ?? "")) concealed.add(table);
    }
    // A trigger could copy a hidden value into view. A foreign key check, which has no `via`, cannot.
    const readsHidden = action === constants.SQLITE_READ && via !== null && hidden.forbidsReading(subject, detail);
    return readsHidden ? BEYOND_REACH : undefined;
  }, () => connection.prepare(sql));

  const fired = schema.definitions.filter(({ type, name }) => type === "trigger" && triggers.has(fold(name)))
    .map(({ sql }) => sql);
  if (fired.some((sql) => hidden.appearsIn(sql))) throw new Rejection("not_permitted", BEYOND_REACH);
  const definitions = [...[...written.keys()].map(({ sql }) => sql), ...fired];
  return { written, concealed, definitions, replaces: definitions.some(usesReplace) };
}
