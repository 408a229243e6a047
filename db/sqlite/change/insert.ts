/** Adds rows under db:write, which needs no confirmation because it removes nothing. */
import type { Recorder } from "../../change/recorder.ts";
import { BEYOND_REACH, checkRowLengths, explainRemoval } from "../../change/statements.ts";
import type { Changed, Inserted, Insertion, Limits } from "../../database.ts";
import { forbidden, Positioned, Rejection } from "../../rejection.ts";
import { startKeys } from "../../reply.ts";
import { fromJson, type Stored, toJson } from "../../values.ts";
import { storageOf, usesRule } from "../schema.ts";
import { quoteName } from "../sql_text.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { Chance } from "./chance.ts";
import { record } from "./findings.ts";
import { Execution } from "./execution.ts";
import { inMain, shapeOf } from "./shape.ts";
import { HOLDS_NO_ROWS } from "./compile.ts";
import { writeSetOf } from "./write_set.ts";

const SKIPPED =
  "A conflict rule or trigger of the table skipped this row, so nothing was added. Check for a duplicate key.";

export function insertRows(
  visible: VisibleSchema,
  insertion: Insertion,
  recorder: Recorder,
  limits: Limits,
): { inserted: Inserted; changed: Changed } {
  const { connection, schema, hidden } = visible;
  const { rows } = insertion;
  const table = visible.writableTable(insertion.table);
  if (storageOf(table) === "index") forbidden(HOLDS_NO_ROWS);
  const columns = visible.writableColumns(table, insertion.columns);
  const position = checkRowLengths(insertion);
  const { key, implicit, locator, columns: [first] } = shapeOf(connection, schema, table);
  const declared = implicit && key[0] === first ? [] : key;
  const isHidden = key.some((name) => hidden.hasColumn(table.name, name));
  // OR ABORT overrules every conflict rule, in triggers too, so use it only where there is a REPLACE to overrule.
  const sql = `INSERT ${usesRule(table.sql, "replace") ? "OR ABORT " : ""}INTO ${inMain(table.name)} ` +
    (columns.length ? `(${columns.map(quoteName)}) VALUES (${columns.map(() => "?")})` : "DEFAULT VALUES");
  const writeSet = writeSetOf(visible, sql);
  const culprits = (tables: string[]): string[] =>
    [...writeSet.written].flatMap(([{ name }, { by }]) => visible.mayRead && tables.includes(name) ? [...by] : []);
  const unseen = [...writeSet.written].filter(([other, { deletes }]) => deletes && storageOf(other) === "opaque");
  if (unseen.length > 0) forbidden(explainRemoval(culprits(unseen.map(([{ name }]) => name))));

  const run = new Execution(visible, new Chance(connection));
  const { keys, add } = startKeys(isHidden ? [] : declared, limits);
  // RETURNING is slow, and needless where the key is the row id. Text comes as JSON, or a NUL would cut it.
  const returns = locator[0] !== null || (implicit && declared.length > 0);
  const whole = declared.map(quoteName).map((name) => `iif(typeof(${name}) = 'text', json_quote(${name}), ${name})`);
  let done = 0, failed: number | undefined, wanted = true, firstRowid: Stored = null;
  const work = (): void => {
    const statement = connection.prepare(sql);
    const returning = returns && connection.prepare(`${sql} RETURNING ${whole}`);
    const insertOne = (values: Stored[]): Stored[] | undefined => {
      if (wanted && returning) {
        const stored = returning.get(...values) as unknown as Stored[] | undefined;
        return stored?.map((value) => typeof value === "string" ? JSON.parse(value) : value);
      }
      const { changes, lastInsertRowid } = statement.run(...values);
      return changes ? [lastInsertRowid] : undefined;
    };
    try {
      for (; done < rows.length; done++) {
        const stored = insertOne(rows[done]!.map((value) => fromJson(value)));
        if (!stored) throw new Rejection("sql_error", SKIPPED);
        if (done === 0) firstRowid = connection.first("SELECT last_insert_rowid()")![0]!;
        wanted &&= add(stored);
      }
    } finally {
      failed ??= done;
    }
  };
  try {
    run.execute({ sql, values: [], words: [], writeSet }, work);
  } catch (error) {
    throw new Positioned(position(failed ?? 0), error);
  }
  const { log, concealed } = run;
  const diffs = log.diffs("none");
  run.checkDeferred(diffs);
  if ([...log.uncounted.keys()].some((name) => hidden.hasTable(name))) forbidden(BEYOND_REACH);
  const changed = recorder.finish({
    ...record(run.baseline, { now: visible, diffs, concealed, uncounted: log.uncounted, definitions: [] }, recorder),
    run: run.chance.run,
  });
  const emptied = changed.effect.tables.filter(({ deleted }) => deleted > 0).map(({ table }) => table);
  if (emptied.length > 0) forbidden(explainRemoval(culprits(emptied)));
  const id = isHidden
    ? null
    : locator[0] === null
    ? toJson(firstRowid)
    : key.length === 1
    ? keys[0]![key[0]!]!
    : keys[0]!;
  return { inserted: { inserted: rows.length, keys, id }, changed };
}
