/** Undoes one change from its kept copy. This runs in the owner's commands only; the engine never loads it. */
import { Connection } from "../connection.ts";
import { childrenAtRisk, countOrphans, readSequences } from "./integrity.ts";
import { KEPT_VERSION, type Manifest, type Part } from "./kept_format.ts";
import { literalsOf } from "./literals.ts";
import { moduleOf, Schema, type Table } from "../schema.ts";
import { sameKey, type Shape } from "./shape.ts";
import { quoteName, quoteText } from "../sql_text.ts";

/** A copy as the state file holds it. The parts are read more than once, one at a time. */
export interface Copy {
  manifest: string;
  parts(): Iterable<string>;
}

function readManifest(copy: Copy): Manifest {
  const manifest: Manifest = JSON.parse(copy.manifest);
  if (manifest.version > KEPT_VERSION) throw new Error("the copy was made by a newer release; upgrade to use it");
  return manifest;
}

function* partsOf(copy: Copy, manifest: Manifest, ...kinds: Part["kind"][]): Generator<Part & { shape: Shape }> {
  for (const text of copy.parts()) {
    const part: Part = JSON.parse(text);
    if (kinds.includes(part.kind)) yield { ...part, shape: manifest.tables.find(({ table }) => table === part.table)! };
  }
}

const inTable = ({ columns }: Shape): string[] => columns.map((column) => `t.${quoteName(column)}`);
const inValues = ({ columns }: Shape): string[] => columns.map((_, i) => `v.column${i + 1}`);

function insertion(shape: Shape, rows: string): string {
  return `INSERT OR ABORT INTO ${quoteName(shape.table)} (${shape.columns.map(quoteName)}) VALUES ${rows}`;
}

function checkSchema(schema: Schema, { tables, dropped, triggers }: Manifest): void {
  if (dropped && schema.find(dropped.table)) {
    throw new Error(`a table named ${JSON.stringify(dropped.table)} exists again`);
  }
  const changed = tables.find(({ table, sql }) => table !== dropped?.table && schema.find(table)?.sql !== sql);
  if (changed) throw new Error(`the schema of ${JSON.stringify(changed.table)} has changed since`);
  // They will not fire, so a new one, such as for a search index, would never hear of these rows.
  const now = new Set(schema.triggersOn(tables.map(({ table }) => table)).map(({ sql }) => sql));
  if (now.symmetricDifference(new Set(triggers)).size > 0) throw new Error("the schema's triggers have changed since");
}

/** An index is rebuilt from its table, which is right only if it mirrors all of that table. */
function checkMirrors(connection: Connection, index: Table): void {
  const name = quoteName(index.name);
  const command = moduleOf(index) === "fts5"
    ? `(${name}, rank) VALUES ('integrity-check', 1)`
    : `(${name}) VALUES ('integrity-check')`;
  try {
    connection.exec(`INSERT INTO ${name} ${command}`);
  } catch {
    throw new Error(
      `the search index ${JSON.stringify(index.name)} does not mirror its table, so it cannot be rebuilt`,
    );
  }
}

/** Takes out the rows that the change wrote, provided that they are still exactly as it left them. */
function removeWritten(connection: Connection, shape: Shape, rows: string): void {
  const [table, kept] = [inTable(shape), inValues(shape)];
  const altered = connection.first(`
    SELECT 1 FROM (VALUES ${rows}) AS v LEFT JOIN ${quoteName(shape.table)} AS t ON ${sameKey(shape, table, kept)}
    WHERE ${literalsOf(table)} <> ${literalsOf(kept)}`);
  if (altered) throw new Error(`rows of ${JSON.stringify(shape.table)} were changed or removed since`);
  const key = (cells: string[]): string[] => cells.slice(0, shape.key.length);
  const collated = key(table).map((cell, i) => shape.key[i] ? `${cell} COLLATE "${shape.key[i]}"` : cell);
  connection.exec(`
    DELETE FROM ${quoteName(shape.table)} AS t
    WHERE (${collated}) IN (SELECT ${key(kept)} FROM (VALUES ${rows}) AS v)`);
}

function sequenceReset({ table, before }: Manifest["sequences"][number]): string {
  const name = quoteText(table);
  return `DELETE FROM sqlite_sequence WHERE name = ${name};` +
    (before === null ? "" : ` INSERT INTO sqlite_sequence VALUES (${name}, ${before});`);
}

function putBack(connection: Connection, copy: Copy, manifest: Manifest): void {
  let schema = new Schema(connection);
  checkSchema(schema, manifest);
  for (const index of manifest.rebuild.flatMap((name) => schema.find(name) ?? [])) checkMirrors(connection, index);
  const sequences = readSequences(connection);
  const [table, ...attached] = manifest.dropped?.definitions ?? [];
  if (table) {
    connection.exec(table);
    schema = new Schema(connection);
  }
  const children = childrenAtRisk(schema, manifest.tables.map(({ table }) => table));
  const orphans = countOrphans(connection, children);
  // What triggers did is in the copy already, so they must not fire again. SQLite has no switch for that here.
  const triggers = schema.triggersOn(manifest.tables.map(({ table }) => table));
  for (const { name } of triggers) connection.exec(`DROP TRIGGER ${quoteName(name)}`);

  for (const { shape, rows } of partsOf(copy, manifest, "written")) removeWritten(connection, shape, rows);
  for (const { shape, rows } of partsOf(copy, manifest, "removed", "overwritten")) {
    try {
      connection.prepare(insertion(shape, rows)).run();
    } catch (error) {
      throw new Error(
        `a kept row conflicts with what ${JSON.stringify(shape.table)} holds now (${(error as Error).message})`,
      );
    }
  }

  for (const sql of [...attached, ...triggers.map(({ sql }) => sql)]) connection.exec(sql);
  for (const index of manifest.rebuild.map(quoteName)) {
    connection.exec(`INSERT INTO ${index} (${index}) VALUES ('rebuild')`);
  }
  // A counter that has moved on since stays where it is, so that no id is handed out twice.
  for (const sequence of manifest.sequences) {
    if ((sequences.get(sequence.table) ?? null) === sequence.after) connection.exec(sequenceReset(sequence));
  }
  if (countOrphans(connection, children) > orphans + manifest.orphans) {
    throw new Error("it would leave rows whose foreign key points at nothing; restore any later change first");
  }
}

/** All or nothing; throws with the reason. `beforeCommit` can still call it off by throwing. */
export function restore(path: string, copy: Copy, beforeCommit: () => void): void {
  const manifest = readManifest(copy);
  // Opening a missing database would create it.
  Deno.statSync(path);
  const connection = new Connection(path, 5000);
  try {
    connection.exec("PRAGMA foreign_keys = OFF");
    connection.transaction("write", () => {
      putBack(connection, copy, manifest);
      beforeCommit();
    });
  } finally {
    connection.close();
  }
}

/** The kept rows as a script for the owner to edit and run. It checks nothing, so it works whatever has changed. */
export function* exportSql(copy: Copy): Generator<string> {
  const manifest = readManifest(copy);
  const [table, ...attached] = manifest.dropped?.definitions ?? [];
  yield "-- Rows as they were before the change. Running this fires triggers, and leaves rows that the change added.";
  yield "PRAGMA foreign_keys = OFF;\nBEGIN;";
  if (table) yield `${table};`;
  for (const { kind, shape, rows } of partsOf(copy, manifest, "removed", "overwritten")) {
    yield kind === "removed"
      ? `${insertion(shape, rows)};`
      : `UPDATE ${quoteName(shape.table)} AS t SET (${shape.columns.map(quoteName)}) = (${inValues(shape)}) ` +
        `FROM (VALUES ${rows}) AS v WHERE ${sameKey(shape, inTable(shape), inValues(shape))};`;
  }
  for (const sql of attached) yield `${sql};`;
  yield "COMMIT;";
}
