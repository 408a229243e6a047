/** SQLite's functions that give another value each time. */
import { splitList, type Words } from "../../change/computed.ts";

const BY_NATURE = /^(random|randomblob|last_insert_rowid|changes|total_changes)$/;
const DATES = /^(date|time|datetime|julianday|unixepoch|strftime|timediff)$/;

export function readsClock(words: Words, at: number): boolean {
  const word = words[at]!;
  if (/^current_(timestamp|date|time)$/.test(word)) return true;
  if (words[at + 1] !== "(" || !DATES.test(word)) return false;
  let end = at + 2;
  for (let depth = 1; end < words.length && (depth += words[end] === "(" ? 1 : words[end] === ")" ? -1 : 0) > 0;) end++;
  const given = splitList(words.slice(at + 2, end)).slice(word === "strftime" ? 1 : 0);
  // With no time given, these functions take the present one.
  return given.length === 0 || given.flat().includes("'now'") || /^'subsec(ond)?'$/.test(given[0]![0]!);
}

export function isVolatile(words: Words, at: number): boolean {
  return (words[at + 1] === "(" && BY_NATURE.test(words[at]!)) || readsClock(words, at);
}
