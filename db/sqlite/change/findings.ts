/** Records what a change did, with all that its undo will need. Statements, inserts and undos all end here. */
import type { Layout, SchemaChange } from "../../change/manifest.ts";
import { nameOf } from "../../change/manifest.ts";
import type { Findings, Recorder } from "../../change/recorder.ts";
import { BEYOND_REACH } from "../../change/statements.ts";
import { forbidden } from "../../rejection.ts";
import type { Connection } from "../connection.ts";
import { type Definition, moduleOf, type Schema, type Table } from "../schema.ts";
import { fold, wordsOf } from "../sql_text.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { brokenBy, working } from "./dependents.ts";
import { recordDiff, type TableDiff } from "./diff.ts";
import { headerChanges, readHeaderFields } from "./header.ts";
import { changedValues, countOnReusedKeys, readSequences } from "./integrity.ts";
import { isMaintained, settingsOf } from "./search_index.ts";
import { cellsIn, inMain } from "./shape.ts";

/** What SQLite's undo needs beyond the rows and the schema changes. */
export interface Extras {
  /** The definitions of the triggers that the change left on its tables. */
  triggers: string[];
  /** Search indexes over the tables. */
  indexes: string[];
  /** AUTOINCREMENT counters that the change moved, as decimal text. Null where there was none. */
  sequences: { table: string; before: string | null; after: string | null }[];
  /** Set if a script wrote those counters itself. */
  setsCounters?: boolean;
  /** Statements that give a search table that was dropped its own settings again. */
  settings: Record<string, string[]>;
  /** See `countOnReusedKeys`. More of them at the undo means later rows that it would attach to another parent. */
  heirs?: Record<string, number>;
  /** Format 1 only: how many of the rows pointed at no parent already. */
  orphans?: number;
}

/** What has to be read before a change, to be compared with what is there afterwards. */
export class Baseline {
  readonly sequences: Map<string, string>;
  readonly settings: Extras["settings"] = {};
  readonly warnings: string[] = [];
  worked?: Set<string>;
  header?: Definition[];
  setsCounters = false;

  constructor(readonly visible: VisibleSchema) {
    this.sequences = readSequences(visible.connection);
  }

  /** Call this before the schema first changes, and again with each table that is about to be dropped. */
  beforeSchemaChange(dropped?: Table): void {
    const { connection, schema } = this.visible;
    // A schema reads its foreign keys when first asked, which has to be before they change.
    this.worked ??= schema.foreignKeys && working(connection, schema);
    this.header ??= readHeaderFields(connection);
    if (dropped?.kind !== "virtual" || schema.find(dropped.name)?.sql !== dropped.sql) return;
    if (moduleOf(dropped) === "fts5") this.settings[dropped.name] = settingsOf(connection, dropped);
    else if (wordsOf(dropped.sql).includes("languageid") || schema.find(`${dropped.name}_stat`)) {
      this.warnings.push(`An undo will not bring back the language ids or merge settings of ${dropped.name}.`);
    }
  }
}

function schemaChanges(before: Schema, after: Schema, layouts: Layout[]): SchemaChange[] {
  if (before === after) return [];
  const renamed = new Map(layouts.flatMap(({ before, after }) => before && after ? [[fold(before), fold(after)]] : []));
  const unpaired = new Set(
    layouts.filter(({ before, after }) => !before || !after).map((layout) => fold(nameOf(layout))),
  );
  const listed = (schema: Schema): Definition[] =>
    schema.definitions.filter(({ type, name }) => type !== "table" || schema.find(name)!.kind !== "shadow");
  const now = new Map(listed(after).map((item) => [`${item.type} ${fold(item.name)}`, item]));
  const changes: SchemaChange[] = [];
  const add = (was: Definition | undefined, is: Definition | undefined): void => {
    const { type, table } = (is ?? was)!;
    const owner = type === "index" || type === "trigger" ? table : undefined;
    changes.push({ type, table: owner, before: was?.name, after: is?.name, beforeSql: was?.sql, afterSql: is?.sql });
  };
  for (const was of listed(before)) {
    const name = fold(was.name);
    const id = was.type !== "table"
      ? `${was.type} ${name}`
      : `table ${renamed.get(name) ?? (unpaired.has(name) ? "" : name)}`;
    const is = now.get(id);
    now.delete(id);
    if (was.sql !== is?.sql) add(was, is);
  }
  for (const is of now.values()) add(undefined, is);
  return changes;
}

/** Notes the rows that the old values of foreign keys point at, so that an undo can see whether they are still the same. */
function recordParents(
  connection: Connection,
  recorder: Recorder,
  before: Schema,
  now: VisibleSchema,
  diff: TableDiff,
  at: number,
): void {
  const table = before.find(diff.layout.before ?? "");
  for (const key of table ? before.foreignKeysOf(table) : []) {
    const moved = recorder.tables.find(({ before }) => fold(before ?? "") === fold(key.parent));
    const parent = now.schema.find(moved?.after ?? key.parent);
    const targets = key.parentColumns.map((name) =>
      moved?.columns.find(({ before }) => fold(before ?? "") === fold(name))?.after ?? name
    );
    const values = changedValues(diff, "before", key.columns);
    if (!values || parent?.kind !== "table") continue;
    const names = now.schema.columns(parent).map(({ name }) => name);
    const positions = targets.map((column) => names.findIndex((name) => fold(name) === fold(column)));
    if (positions.includes(-1) || positions.length !== key.columns.length) continue;
    const from = `${inMain(parent.name)} AS p WHERE (${cellsIn("p", targets)}) IN (${values})`;
    const columns = key.columns.map((name) =>
      diff.layout.columns.findIndex((column) => fold(column.before ?? "") === fold(name))
    );
    const layout = {
      after: parent.name,
      columns: names.map((name) => ({ after: name, hidden: now.hidden.hasColumn(parent.name, name) || undefined })),
      key: positions,
      parentOf: { layout: at, columns },
    };
    const after = cellsIn("p", names);
    const order = positions.map((i) => `${after[i]} COLLATE BINARY`);
    recordDiff(connection, recorder, {
      layout,
      untyped: names.map(() => false),
      rows: [{ kind: "parent", from, after, order }],
    });
  }
}

export interface Outcome {
  now: VisibleSchema;
  diffs: TableDiff[];
  uncounted: Map<string, "index" | "opaque">;
  /** Tables in which a hidden value could have been written, by folded name. */
  concealed: Set<string>;
  definitions: Iterable<string>;
}

export function record(
  baseline: Baseline,
  outcome: Outcome,
  recorder: Recorder,
): Omit<Findings, "run"> & { warnings: string[] } {
  const { connection, schema: before, hidden } = baseline.visible;
  const { now, diffs, uncounted, concealed } = outcome;
  const schema = schemaChanges(before, now.schema, diffs.map(({ layout }) => layout));
  const redefined = new Set(schema.map(nameOf));
  if (baseline.header) schema.push(...headerChanges(connection, baseline.header));
  const changed: [TableDiff, number][] = [];
  for (const diff of diffs) {
    const { layout } = diff;
    for (const column of layout.columns) {
      column.hidden = hidden.hasColumn(layout.before ?? "", column.before ?? "") || undefined;
    }
    const at = recordDiff(connection, recorder, diff);
    const { deleted, updated, inserted } = recorder.tables[at]!;
    // A table that could have been written and was not is no part of the change, and must not stand in an undo's way.
    if (deleted + updated + inserted === 0 && !redefined.has(nameOf(layout))) recorder.tables.pop();
    else if (concealed.has(fold(layout.before ?? ""))) forbidden(BEYOND_REACH);
    if (deleted + updated > 0) changed.push([diff, at]);
  }
  const broken = schema.length > 0 ? brokenBy(connection, now.schema, schema, baseline.worked!) : [];
  const isHidden = ({ name }: { name: string }): boolean =>
    hidden.hasTable(name) ||
    hidden.appearsIn(before.definitions.find((item) => item.name === name && item.type === "trigger")?.sql ?? "");
  const showsHidden = ({ type, before = "", after = "", beforeSql = "" }: SchemaChange): boolean =>
    type !== "setting" &&
    (hidden.hasTable(before) || now.hidden.hasTable(after) || (type !== "table" && hidden.appearsIn(beforeSql)));
  if (hidden.any && (broken.some(isHidden) || schema.some(showsHidden))) forbidden(BEYOND_REACH);
  const tables = recorder.tables.flatMap(({ after }) => after ?? []);
  for (const [diff, at] of recorder.keep ? changed : []) recordParents(connection, recorder, before, now, diff, at);

  const sequences = readSequences(connection);
  const unkept = [...uncounted].filter(([name]) =>
    before.find(name) && now.schema.find(name) && !isMaintained(now.schema, name, tables)
  );
  const lost = [...uncounted].find(([name, storage]) =>
    storage === "opaque" && before.find(name) && (!now.schema.find(name) || unkept.some(([other]) => other === name))
  );
  const engine: Extras = {
    triggers: tables.flatMap((name) => now.schema.triggersOn(name)).map(({ sql }) => sql),
    indexes: [...uncounted.keys()],
    settings: baseline.settings,
    heirs: recorder.keep
      ? countOnReusedKeys(connection, now.schema, changed.map(([diff]) => diff), "after")
      : undefined,
    sequences: [...new Set([...baseline.sequences.keys(), ...sequences.keys()])]
      .map((table) => ({ table, before: baseline.sequences.get(table) ?? null, after: sequences.get(table) ?? null }))
      .filter(({ before, after }) => before !== after),
  };
  const counters = baseline.setsCounters ? engine.sequences : [];
  engine.setsCounters = counters.length > 0 || undefined;
  return {
    schema: schema.map((change) => ({ ...change, hidden: hidden.hasAnyOf(change.before ?? "") || undefined })),
    uncounted: [...uncounted.keys(), ...engine.setsCounters ? ["sqlite_sequence"] : []],
    broken,
    engine,
    basis: [...outcome.definitions, ...counters.map(({ table, after }) => `${table} ${after}`)].sort(),
    irreversible: lost && `${lost[0]} is a virtual table that cannot give its rows back.`,
    warnings: [
      ...baseline.warnings,
      ...counters.map(({ table, before, after }) =>
        `The AUTOINCREMENT counter of ${table} goes from ${before ?? 0} to ${after ?? 0}.`
      ),
      ...lost
        ? []
        : unkept.map(([name]) =>
          `No pair of triggers keeps the search index ${name} up to date. An undo rebuilds it if it mirrors its table, and otherwise leaves it as it is.`
        ),
    ],
  };
}
