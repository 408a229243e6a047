/**
 * SQLite changes most things about a table by rebuilding it: create, copy, drop, rename. The drop must not fire the
 * old table's cascades, so such a change runs with foreign keys off and is checked at its end.
 */
import type { Statement } from "../../database.ts";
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
