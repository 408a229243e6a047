/** Rows as SQL literals: the one form that is exact to the byte, can be hashed and compared, and can be read. */
import { Buffer } from "node:buffer";
import type { SQLOutputValue } from "node:sqlite";
import { quoteText } from "../sql_text.ts";

/** The cases that `quote()` gets wrong: negative zero, and text with a NUL or with bytes that are not UTF-8. */
export function exactLiteral(bytesOrZero: SQLOutputValue, text: SQLOutputValue): string {
  if (!(bytesOrZero instanceof Uint8Array)) return Object.is(bytesOrZero, -0) ? "-0.0" : "0.0";
  // Control characters go as hex too, so that an export is safe to print.
  return /[\p{Cc}\p{Cf}\uFFFD-\uFFFF]/u.test(String(text))
    ? `CAST(X'${Buffer.from(bytesOrZero).toString("hex")}' AS TEXT)`
    : quoteText(String(text));
}

function literalOf(value: string): string {
  return `CASE
    WHEN typeof(${value}) = 'text' AND (length(${value}) <> octet_length(${value}) OR ${value} GLOB '*[^ -~]*')
      THEN exact_literal(CAST(${value} AS BLOB), ${value})
    WHEN ${value} COLLATE BINARY = 0 AND typeof(${value}) = 'real' THEN exact_literal(${value}, NULL)
    ELSE quote(${value}) END`;
}

/** SQL that yields these expressions as comma-separated literals. */
export function literalsOf(values: string[]): string {
  // In groups, because a function takes fewer arguments than a table can have columns.
  const groups: string[] = [];
  for (let i = 0; i < values.length; i += 100) {
    groups.push(`concat_ws(',', ${values.slice(i, i + 100).map(literalOf).join(", ")})`);
  }
  return groups.join(" || ',' || ");
}
