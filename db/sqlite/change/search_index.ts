/** Full-text indexes over other tables, which an undo has to keep in step with the rows that it puts back. */
import type { Connection } from "../connection.ts";
import { type Definition, moduleOf, type Schema, storageOf, type Table } from "../schema.ts";
import { fold, plainWords, quoteName, quoteText } from "../sql_text.ts";
import { inMain } from "./shape.ts";

/** The tables that a trigger's body writes. */
function targetsOf({ sql }: Definition): string[] {
  const all = plainWords(sql);
  const words = all.slice(all.indexOf("begin"));
  return words.flatMap((word, i) =>
    word === "into" || (word === "from" && words[i - 1] === "delete")
      ? words[i + 1]!
      : word === "update" && words[i + 1] !== "set"
      ? words[i + (words[i + 1] === "or" ? 3 : 1)]!
      : []
  );
}

/** The table's triggers that write to search indexes and nothing else. Their work is in no copy, so they must fire. */
export function indexTriggers(schema: Schema, table: string): Definition[] {
  return schema.triggersOn(table).filter((trigger) => {
    const targets = targetsOf(trigger).map((name) => schema.find(name));
    return targets.length > 0 && targets.every((target) => target && storageOf(target) !== "rows");
  });
}

/** Whether deleting and inserting rows of these tables keeps the index right, as the owner's triggers define that. */
export function isMaintained(schema: Schema, index: string, tables: string[]): boolean {
  const feeds = (trigger: Definition): boolean => targetsOf(trigger).includes(fold(index));
  const sources = tables.filter((table) => schema.triggersOn(table).some(feeds));
  return sources.length > 0 && sources.every((table) => {
    const headers = indexTriggers(schema, table).filter(feeds).map(({ sql }) => plainWords(sql)).map((words) =>
      words.slice(0, words.indexOf("on"))
    );
    return ["insert", "delete"].every((event) => headers.some((header) => header.includes(event)));
  });
}

export function mirrorsItsTable(connection: Connection, index: Table): boolean {
  const name = quoteName(index.name);
  const command = moduleOf(index) === "fts5"
    ? `(${name}, rank) VALUES ('integrity-check', 1)`
    : `(${name}) VALUES ('integrity-check')`;
  try {
    connection.exec(`INSERT INTO ${name} ${command}`);
    return true;
  } catch {
    return false;
  }
}

export function rebuildIndex(connection: Connection, index: string): void {
  connection.exec(`INSERT INTO ${quoteName(index)} (${quoteName(index)}) VALUES ('rebuild')`);
}

/** The statements that would give an FTS5 table its settings again, such as its ranking function. */
export function settingsOf(connection: Connection, { name }: Table): string[] {
  const statements: string[] = [];
  const sql = `SELECT k, quote(v) FROM ${inMain(`${name}_config`)} WHERE k <> 'version'`;
  connection.each<[string, string]>({ sql, width: 2 }, ([key, value]) => {
    statements.push(`INSERT INTO ${quoteName(name)} (${quoteName(name)}, rank) VALUES (${quoteText(key)}, ${value})`);
  });
  return statements;
}
