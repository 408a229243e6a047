/**
 * Reverses one change from its kept copy. What its triggers and cascades did is in the copy already, so none of them
 * fires: foreign keys are off and are checked here, and the triggers are taken away until the rows are back.
 */
import { conflict } from "../../change/conflicts.ts";
import { nameOf } from "../../change/manifest.ts";
import type { Findings, Recorder } from "../../change/recorder.ts";
import { UndoPolicy } from "../../change/undo_policy.ts";
import type { Reversal } from "../../database.ts";
import type { Connection } from "../connection.ts";
import { type Definition, Schema, storageOf } from "../schema.ts";
import { fold, quoteName, quoteText } from "../sql_text.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { Baseline, record } from "../change/findings.ts";
import { readHeaderFields } from "../change/header.ts";
import { abandoned, countOnReusedKeys, parentless, readSequences } from "../change/integrity.ts";
import { type KeptManifest, readKept, readTuples } from "./kept_copy.ts";
import { seenAs } from "../change/execution.ts";
import { indexTriggers, isMaintained, mirrorsItsTable, rebuildIndex } from "../change/search_index.ts";
import { Stage } from "./stage.ts";
import { checkParents, checkTable } from "./facts.ts";
import { diffOf, removeRows } from "./rows.ts";

const idOf = (type: string, name: string | undefined): string => `${type} ${fold(name ?? "")}`;

function checkSchema(
  { connection, schema }: VisibleSchema,
  { tables, schema: changes, engine }: KeptManifest,
  policy: UndoPolicy,
): void {
  const now = new Map(
    [...schema.definitions, ...readHeaderFields(connection)].map((item) => [idOf(item.type, item.name), item.sql]),
  );
  const freed = new Set(changes.map(({ after }) => fold(after ?? "")));
  const taken = new Set(schema.definitions.map(({ name }) => fold(name)));
  for (const { type, before, after, afterSql } of changes) {
    if (after !== undefined && now.get(idOf(type, after)) !== afterSql) {
      conflict({ kind: "schema_changed", name: after });
    }
    if (before !== undefined && taken.has(fold(before)) && !freed.has(fold(before))) {
      conflict({ kind: "name_taken", name: before });
    }
  }
  const written = tables.filter(({ after, parentOf }) => after !== undefined && !parentOf);
  const changed = written.find(({ after, definition }) => schema.find(after!)?.sql !== definition);
  if (changed) conflict({ kind: "schema_changed", name: changed.after! });
  policy.checkTriggers(
    engine.triggers,
    written.flatMap(({ after }) => schema.triggersOn(after!)).map(({ sql }) => sql),
  );
  const doomed = changes.filter(({ before, after }) =>
    before === undefined && !changes.some((other) => other.before === after)
  );
  const later = doomed.flatMap(({ after }) => schema.attachedTo(after!)).find(({ name }) => !freed.has(fold(name)));
  if (later) conflict({ kind: "object_added", type: later.type, name: later.name });
}

/** A counter that has moved on since stays where it is, so that no id is handed out twice. */
function resetSequences(connection: Connection, found: Map<string, string>, { engine, tables }: KeptManifest): void {
  const wanted = new Map<string, string | null | undefined>();
  for (const { table, before, after } of engine.setsCounters ? engine.sequences : []) {
    if ((found.get(table) ?? null) === after) wanted.set(table, before);
  }
  for (const { before, after, parentOf } of tables) {
    if (before === undefined || parentOf) continue;
    const [then, left] = [before, after].map((name) => engine.sequences.find(({ table }) => table === name));
    const current = after === undefined ? null : found.get(after) ?? null;
    wanted.set(before, then && (after === undefined || current === left?.after) ? then.before : current);
  }
  const now = readSequences(connection);
  for (const [table, value] of wanted) {
    if ((now.get(table) ?? null) === value) continue;
    connection.exec(`DELETE FROM sqlite_sequence WHERE name = ${quoteText(table)}`);
    if (value !== null) connection.exec(`INSERT INTO sqlite_sequence VALUES (${quoteText(table)}, ${value})`);
  }
}

function define(connection: Connection, definitions: { name: string; sql: string }[]): void {
  for (const { name, sql } of definitions) {
    try {
      connection.prepare(sql).run();
    } catch (error) {
      if (!/constraint failed|no such|already exists/.test((error as Error).message)) throw error;
      conflict({
        kind: "database_refused",
        cause: `${JSON.stringify(name)} cannot be made again: ${(error as Error).message}`,
      });
    }
  }
}

function drop(connection: Connection, definitions: Pick<Definition, "type" | "name">[]): void {
  for (const { type, name } of definitions) connection.exec(`DROP ${type} IF EXISTS main.${quoteName(name)}`);
}

/** Returns the schema that it leaves. */
function write(start: VisibleSchema, copy: KeptManifest, stages: Stage[]): Schema {
  const { connection, schema } = start;
  const redefined = new Set(copy.schema.map(({ type, after }) => idOf(type, after)));
  const isWhole = ({ layout }: Stage): boolean =>
    layout.after === undefined || redefined.has(idOf("table", layout.after));
  const isOurs = ({ type, name }: Definition): boolean => redefined.has(idOf(type, name));
  const earlier = (...types: string[]): { name: string; sql: string }[] =>
    copy.schema.filter(({ type, before }) => types.includes(type) && before !== undefined)
      .map(({ before, beforeSql }) => ({ name: before!, sql: beforeSql! }));
  // Whatever hangs on a table that is dropped goes with it, and every trigger has to go for a while.
  const hosts = [
    ...stages.map((stage) => stage.layout.after),
    ...copy.schema.filter(({ type }) => type === "view").map(({ after }) => after),
  ];
  const wholes = new Set(stages.filter(isWhole).map(({ layout }) => fold(layout.after ?? "")));
  const displaced = hosts.flatMap((name) => schema.attachedTo(name ?? ""))
    .filter((item) => !isOurs(item) && (item.type === "trigger" || wholes.has(fold(item.table))));
  const tables = stages.flatMap(({ layout }) => layout.after ?? []);
  const indexes = copy.engine.indexes.flatMap((name) => schema.find(name) ?? []).filter(({ name }) =>
    !redefined.has(idOf("table", name))
  );
  const firing = copy.schema.length > 0 || indexes.some(({ name }) => !isMaintained(schema, name, tables))
    ? []
    : tables.flatMap((name) => indexTriggers(schema, name));
  const stale = firing.length > 0
    ? []
    : indexes.filter((index) => storageOf(index) === "index" && mirrorsItsTable(connection, index));

  drop(connection, [...displaced, ...schema.definitions.filter((item) => isOurs(item) && item.type !== "table")]);
  define(connection, firing);
  const putBacks = stages.map((stage) => removeRows(stage, schema, isWhole(stage)));
  drop(connection, schema.definitions.filter((item) => isOurs(item) && item.type === "table"));
  define(connection, earlier("table"));
  for (const sql of Object.values(copy.engine.settings).flat()) connection.exec(sql);
  const between = copy.schema.length > 0 ? new Schema(connection) : schema;
  for (const putBack of putBacks) putBack(between);
  drop(connection, firing);
  define(connection, [...earlier("view"), ...displaced, ...earlier("index", "trigger", "setting")]);
  const recreated = earlier("table").map(({ name }) => between.find(name)!).filter((table) =>
    storageOf(table) === "index"
  );
  for (const { name } of [...stale, ...recreated]) rebuildIndex(connection, name);
  return copy.schema.length > 0 ? new Schema(connection) : schema;
}

export function runUndo(
  start: VisibleSchema,
  { reverse, isBatch }: Reversal,
  recorder: Recorder,
): Omit<Findings, "run"> {
  const { connection, schema, hidden } = start;
  const copy = readKept(reverse.manifest);
  const policy = new UndoPolicy(copy, isBatch);
  policy.checkAccess(start.access, (name) => hidden.hasTable(name));
  checkSchema(start, copy, policy);
  const all = copy.tables.map((layout) => {
    for (const column of layout.columns) column.hidden = hidden.hasColumn(nameOf(layout), nameOf(column)) || undefined;
    return new Stage(connection, layout);
  });
  for (const part of reverse.parts()) {
    const tuples = readTuples(copy, part);
    all[tuples.table]!.load(tuples);
  }
  const stages = all.filter(({ layout }) => !layout.parentOf);
  for (const stage of stages) {
    if (copy.version === 1) stage.upgrade(schema);
    checkTable(stage, schema, policy);
  }
  for (const stage of all) {
    if (stage.layout.parentOf) checkParents(stage, schema, all[stage.layout.parentOf.layout]!, policy);
  }

  const { heirs: known } = copy.engine;
  const counts = known ? Object.entries(countOnReusedKeys(connection, schema, stages.map(diffOf), "before")) : [];
  if (counts.some(([key, count]) => count > (known![key] ?? 0))) conflict({ kind: "key_handed_over" });

  const baseline = new Baseline(start);
  baseline.setsCounters = !!copy.engine.setsCounters;
  for (const { after } of copy.schema) baseline.beforeSchemaChange(schema.find(after ?? ""));
  const now = seenAs(start.access, start, write(start, copy, stages));
  resetSequences(connection, baseline.sequences, copy);
  const diffs = stages.map(diffOf);
  for (const { layout } of diffs) layout.definition = now.schema.find(layout.after ?? "")?.sql;
  const [left] = abandoned(connection, now.schema, diffs);
  if (left) {
    conflict({
      kind: "children_added",
      name: hidden.hasTable(left.key.table) ? undefined : left.key.table,
      count: left.count,
    });
  }
  // `checkParents` knows the old values. A key of several columns can end up with an old value beside a newer one.
  const updates = diffs.map((diff) => ({ ...diff, rows: diff.rows.filter(({ kind }) => kind === "updated") }));
  const orphans = copy.version === 1
    ? parentless(connection, now.schema, diffs)
    : parentless(connection, now.schema, updates, ({ columns }) => columns.length > 1);
  if (orphans.reduce((sum, { count }) => sum + count, 0) > (copy.engine.orphans ?? 0)) {
    conflict({ kind: "orphans_left" });
  }
  const uncounted = new Map(copy.engine.indexes.flatMap((name) => {
    const table = now.schema.find(name) ?? schema.find(name);
    return table ? [[name, storageOf(table) as "index" | "opaque"]] : [];
  }));
  return {
    ...record(baseline, { now, diffs, uncounted, concealed: new Set(), definitions: [] }, recorder),
    doubts: policy.doubts,
  };
}
