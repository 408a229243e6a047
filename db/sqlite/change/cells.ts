/** SQL that reads rows as exact cells, compares them, and writes them back. */
import type { Cell } from "../../change/parts.ts";
import { showCell } from "../../change/parts.ts";
import { quoteText } from "../sql_text.ts";

/** A function takes fewer arguments than a table can have columns. */
const MAX_ARGUMENTS = 500;

/** With `careful`, text is checked for bytes that are not Unicode, which is slow. */
export function cellOf(value: string, careful: boolean, untyped: boolean): string {
  const special = [
    // Only a blob sorts this high.
    `WHEN ${value} COLLATE BINARY >= x'' THEN json_object('blob', hex(${value}))`,
    careful && `WHEN typeof(${value}) = 'text' AND NOT is_unicode(${value}) THEN json_object('text', hex(${value}))`,
    // Only a column with no type keeps the sign of a zero.
    untyped && `WHEN typeof(${value}) = 'real' AND is_negative_zero(${value}) THEN json_object('real', '-0.0')`,
  ];
  return `CASE ${special.filter(Boolean).join(" ")} ELSE ${value} END`;
}

export function rowOf(cells: string[]): string {
  const groups = [];
  for (let i = 0; i < cells.length; i += MAX_ARGUMENTS) groups.push(`json_array(${cells.slice(i, i + MAX_ARGUMENTS)})`);
  return groups.join(" || ',' || ");
}

/** True where two rows have the same types and bytes. */
export function identical(left: string[], right: string[]): string {
  if (left.length === 0) return "1";
  const typeOf = (value: string): string => `typeof(${value})`;
  return `((${left.map((value) => `${value} COLLATE BINARY`)}) IS (${right}) AND (${left.map(typeOf)}) = (${
    right.map(typeOf)
  }))`;
}

/** The cell as an SQL expression that is safe to print. Control characters, NUL among them, go as JSON escapes. */
export function literalOf(cell: Cell): string {
  if (!cell.startsWith('"') || !/\\[^"\\]|[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/u.test(cell)) return showCell(cell);
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const json = cell.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => character.split("").map(escape).join(""));
  return `(${quoteText(json)} ->> '$')`;
}
