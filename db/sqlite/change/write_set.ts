import { constants } from "node:sqlite";
import { BEYOND_REACH } from "../../change/statements.ts";
import { forbidden } from "../../rejection.ts";
import { isScratch, type Judge } from "../connection.ts";
import { type Definition, type Table, usesRule } from "../schema.ts";
import { fold, namesIn } from "../sql_text.ts";
import type { VisibleSchema } from "../visible_schema.ts";

export interface Rules {
  replaces: boolean;
  ignores: boolean;
  /** Whether one run of the statement will be compared with another. */
  isCompared?: boolean;
}

export interface Writes {
  inserts: boolean;
  deletes: boolean;
  /** Columns, folded. */
  updates: Set<string>;
  /** Those of them that the statement or a cascade writes, as opposed to a trigger. */
  assigned: Set<string>;
  /** The statement names this table. */
  direct: boolean;
  /** The triggers that write it. */
  by: Set<string>;
}

/** What a statement could do through triggers and foreign keys, as SQLite reports it while compiling. */
export interface WriteSet extends Rules {
  written: Map<Table, Writes>;
  /** Tables in which a hidden value could be written, by folded name. */
  concealed: Set<string>;
  triggers: Definition[];
  views: Table[];
}

export const WRITES: number[] = [constants.SQLITE_INSERT, constants.SQLITE_UPDATE, constants.SQLITE_DELETE];

/** `guard` has a say in all that the statement does itself, as opposed to its triggers. */
export function writeSetOf(visible: VisibleSchema, sql: string, guard?: Judge): WriteSet {
  const { connection, schema, hidden } = visible;
  const written = new Map<Table, Writes>();
  const concealed = new Set<string>();
  const vias = new Set<string>();
  const triggerNames = new Set(schema.definitions.filter(({ type }) => type === "trigger").map(({ name }) => name));
  // A WITH clause reports its name as a trigger does, so one that the statement says itself is no trigger.
  const spoken = guard ? namesIn(sql) : new Set();
  let first: Table | undefined;
  const judge: Judge = (operation) => {
    const { action, subject, detail, via } = operation;
    if (isScratch(via)) return undefined;
    if (via !== null) vias.add(via);
    const table = WRITES.includes(action) ? schema.find(subject) : undefined;
    first ??= table;
    if (table && table.kind !== "view") {
      const writes = written.get(table) ??
        {
          inserts: false,
          deletes: false,
          updates: new Set<string>(),
          assigned: new Set<string>(),
          direct: table === first,
          by: new Set<string>(),
        };
      written.set(table, writes);
      writes.inserts ||= action === constants.SQLITE_INSERT;
      writes.deletes ||= action === constants.SQLITE_DELETE;
      if (action === constants.SQLITE_UPDATE) writes.updates.add(fold(detail ?? ""));
      if (action === constants.SQLITE_UPDATE && via === null) writes.assigned.add(fold(detail ?? ""));
      if (via !== null) writes.by.add(via);
      if (hidden.hasColumn(subject, detail ?? "")) concealed.add(fold(subject));
    }
    if (via === null || !triggerNames.has(via) || spoken.has(fold(via))) return guard?.(operation);
    // A trigger could copy a hidden value into view.
    return action === constants.SQLITE_READ && hidden.forbidsReading(subject, detail) ? BEYOND_REACH : undefined;
  };
  // SQLite reports no reads for an INSERT that copies a table whole. It takes no such short cut while it counts changes.
  const mustSeeReads = hidden.any || !visible.mayRead;
  if (mustSeeReads) connection.exec("PRAGMA count_changes = ON");
  try {
    connection.judged(judge, () => connection.prepare(sql));
  } finally {
    if (mustSeeReads) connection.exec("PRAGMA count_changes = OFF");
  }

  const triggers = schema.definitions.filter(({ type, name }) => type === "trigger" && vias.has(name));
  if (triggers.some(({ sql }) => hidden.appearsIn(sql))) forbidden(BEYOND_REACH);
  const texts = [sql, ...[...written.keys(), ...triggers].map(({ sql }) => sql)];
  return {
    written,
    concealed,
    triggers,
    views: [...vias].flatMap((name) => schema.find(name) ?? []).filter(({ kind }) => kind === "view"),
    replaces: texts.some((text) => usesRule(text, "replace")),
    ignores: texts.some((text) => usesRule(text, "ignore")),
  };
}
