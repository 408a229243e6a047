/**
 * SQLite changes most things about a table by rebuilding it: create, copy, drop, rename. The drop must not fire the
 * old table's cascades, so such a change runs with foreign keys off and is checked at its end.
 */
import type { Statement } from "../../database.ts";
import { forbidden } from "../../rejection.ts";
import { plainWords } from "../sql_text.ts";

function headOf(statement: Statement): string[] {
  if (statement.kind !== "sql" || !/\b(pragma|table)\b/i.test(statement.sql)) return [];
  const words = plainWords(statement.sql).filter((word) => word !== ";");
  return words.filter((word, i) => !/^(if|not|exists)$/.test(word) && word !== "." && words[i + 1] !== ".")
    .map((word) => word.replace(/^'(.*)'$/s, "$1"));
}

/** A statement gives up a name that a later one takes, or is that later one. */
export type HandOver = "from" | "to";

/** By the statement's position. */
export function handOvers(statements: Statement[]): Map<number, HandOver> {
  const [freed, found] = [new Map<string, number>(), new Map<number, HandOver>()];
  for (const [at, [verb, noun, name = "", action, to, newName]] of statements.map(headOf).entries()) {
    if (noun !== "table") continue;
    const isRename = verb === "alter" && action === "rename" && to === "to";
    const taken = isRename ? newName! : verb === "create" ? name : "";
    if (freed.has(taken)) found.set(freed.get(taken)!, "from").set(at, "to");
    freed.delete(taken);
    if (isRename || verb === "drop") freed.set(name, at);
  }
  return found;
}

export function isRebuild(statements: Statement[]): boolean {
  return handOvers(statements).size > 0;
}

/** Returns nothing unless the statement is a PRAGMA. Those that migration tools write are honoured, not run. */
export function readPragma(statement: Statement, rebuilds: boolean): { defer: boolean } | undefined {
  const [verb, name, ...rest] = headOf(statement);
  if (verb !== "pragma") return undefined;
  const value = /^[=(] (\w+)( \))?$/.exec(rest.join(" "))?.[1] ?? "";
  const [on, off] = [/^(on|1|true|yes)$/.test(value), /^(off|0|false|no)$/.test(value)];
  if (name === "defer_foreign_keys" && (on || off)) return { defer: on };
  if (name === "foreign_key_check" && rest.length <= 3) return { defer: false };
  if (name === "foreign_keys" && (on || (off && rebuilds))) return { defer: false };
  forbidden(
    name === "foreign_keys"
      ? "Foreign keys can be off only while a table is rebuilt, and this change rebuilds none. Leave this PRAGMA out."
      : "A change holds no PRAGMA but foreign_keys, defer_foreign_keys and foreign_key_check. Leave this one out.",
  );
}
