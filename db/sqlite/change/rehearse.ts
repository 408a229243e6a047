/** A destructive change runs the same way twice: once to be shown and rolled back, once to be compared and kept. */
import { createHash } from "node:crypto";
import { watchDependents } from "./dependents.ts";
import { childrenAtRisk, countOrphans, countOrphansAmong, readSequences } from "./integrity.ts";
import { ChangeLog, type Method } from "./change_log.ts";
import { KEPT_VERSION, type Manifest, type Part } from "./kept_format.ts";
import { measure } from "./measure.ts";
import type { Effect, Jobs, Prepared, Rehearsal } from "../process/protocol.ts";
import { BEYOND_REACH, writeSetOf } from "./write_set.ts";
import { Rejection } from "../../rejection.ts";
import { storageOf, type Table } from "../schema.ts";
import { shapeOf } from "./shape.ts";
import { wordsOf } from "../sql_text.ts";
import { statementFor } from "./statement.ts";
import type { VisibleSchema } from "../visible_schema.ts";

const SAMPLED_TABLES = 8;

/** SQLite checks a deferred foreign key only at COMMIT, which a rehearsal never reaches. */
function watchDeferredKeys(view: VisibleSchema, written: Table[], dropped: Table | undefined): () => void {
  const tables = childrenAtRisk(view.schema, written.map(({ name }) => name))
    .filter((name) => name !== dropped?.name && wordsOf(view.schema.find(name)!.sql).includes("deferred"));
  const before = countOrphans(view.connection, tables);
  return () => {
    if (countOrphans(view.connection, tables) > before) throw new Error("FOREIGN KEY constraint failed");
  };
}

function execute(
  view: VisibleSchema,
  { change, mayRead }: Jobs["rehearse"],
  keep?: (part: Part) => void,
): Rehearsal & { manifest: Manifest } {
  const { connection, schema, hidden } = view;
  const target = view.writableTable(change.table, mayRead);
  const dropped = change.kind === "drop" ? target : undefined;
  const { sql, values, matching } = statementFor(view, target, change, mayRead);
  const reach = writeSetOf(view, sql);
  const written = [...new Set([target, ...reach.written.keys()])];
  const uncounted = written.filter((table) => storageOf(table) !== "rows");

  const checkDeferredKeys = watchDeferredKeys(view, written, dropped);
  const dependents = dropped && watchDependents(view, dropped);
  const sequences = readSequences(connection);
  const orphans = keep ? countOrphansAmong(connection, schema, target, matching) : 0;
  const methodFor = (table: Table): Method =>
    table === dropped
      ? "dropped"
      : table.kind === "virtual"
      ? "virtual"
      : reach.replaces
      ? "triggers and copy"
      : "triggers";
  const journals = written.filter((table) => !uncounted.includes(table))
    .map((table) => ({
      table,
      journal: new ChangeLog(connection, shapeOf(connection, schema, table), methodFor(table)),
    }));

  connection.prepare(sql).run(...values);
  checkDeferredKeys();

  const rows = createHash("sha256").update(change.kind);
  const aim = createHash("sha256").update(JSON.stringify([change.kind, target.name]));
  const measured = journals.map(({ table, journal }) => {
    const keys = table === target && !dropped ? aim : undefined;
    const measurement = measure(journal, change.kind === "update" && table === target, { rows, keys }, keep);
    const { deleted, updated, inserted } = measurement.effect;
    return { table, shape: journal.shape, touched: deleted + updated + inserted > 0, ...measurement };
  });
  if (measured.some(({ table, touched }) => touched && reach.concealed.has(table))) {
    throw new Rejection("not_permitted", BEYOND_REACH);
  }
  if (!dropped && !measured.some(({ touched }) => touched)) {
    throw new Rejection(
      "nothing_matched",
      "No row matches, so nothing was changed and nobody was asked. Check the predicate.",
    );
  }
  const affected = measured.filter(({ table, touched }) => touched || table === target);
  const samples = (mayRead ? affected.slice(0, SAMPLED_TABLES) : [])
    .map(({ table, sample }) => sample((column) => !hidden.hasColumn(table.name, column)))
    .filter(({ rows }) => rows.length > 0);
  for (const { journal } of journals) journal.discard();

  const effect: Effect = {
    tables: [
      ...uncounted.includes(target) ? [{ table: target.name, deleted: 0, updated: 0, inserted: 0 }] : [],
      ...affected.map(({ effect }) => effect),
    ],
    uncounted: uncounted.length ? uncounted.map(({ name }) => name) : undefined,
    ...dependents?.(),
  };
  const definitions = dropped ? [dropped, ...schema.attachedTo(dropped)].map(({ sql }) => sql) : [];
  const now = readSequences(connection);
  return {
    effect,
    rows: rows.update(JSON.stringify(effect.tables)).digest("hex"),
    aim: aim.digest("hex"),
    schema: createHash("sha256").update(JSON.stringify([reach.definitions, definitions, effect])).digest("hex"),
    copyBytes: uncounted.some((table) => storageOf(table) === "opaque")
      ? null
      : affected.reduce((sum, { copyBytes }) => sum + copyBytes, 0),
    samples,
    manifest: {
      version: KEPT_VERSION,
      tables: affected.map(({ shape }) => shape),
      dropped: dropped && { table: dropped.name, definitions },
      triggers: schema.triggersOn(affected.filter(({ table }) => table !== dropped).map(({ table }) => table.name))
        .map(({ sql }) => sql),
      orphans,
      rebuild: effect.uncounted ?? [],
      sequences: written.map(({ name }) => ({
        table: name,
        before: sequences.get(name) ?? null,
        after: now.get(name) ?? null,
      }))
        .filter(({ before, after }) => before !== after),
    },
  };
}

export function rehearseChange(view: VisibleSchema, job: Jobs["rehearse"]): Rehearsal {
  const { manifest: _, ...rehearsal } = execute(view, job);
  return rehearsal;
}

export function applyChange(view: VisibleSchema, job: Jobs["apply"], keep: (part: Part) => void): Prepared {
  const { effect, rows, schema, manifest } = execute(view, job, job.keep ? keep : undefined);
  if (rows !== job.rows || schema !== job.schema) {
    throw new Rejection(
      "rows_changed",
      "The rows changed after the human confirmed, so nothing was done. Call again to ask anew.",
    );
  }
  return { effect, manifest: job.keep ? JSON.stringify(manifest) : undefined };
}
