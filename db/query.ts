import type { SQLOutputValue } from "node:sqlite";
import type { Jobs, Setup, Value } from "./protocol.ts";
import { guardReads, READS_ONLY } from "./read_guard.ts";
import { Rejection } from "./rejection.ts";
import { parseStatement } from "./sql_text.ts";
import { jsonBytes, toJson, toJsonWithin } from "./values.ts";
import type { View } from "./view.ts";

export type Page = { columns: string[]; rows: Value[][]; truncated: boolean; next_offset?: number };
type Row = SQLOutputValue[];

/**
 * The driver cuts text at its first NUL, so such text crosses as a JSON string, as does text that looks like one.
 * The OFFSET also keeps SQLite from merging the queries, which would evaluate random() once for each mention.
 */
function wrap(sql: string, width: number, offset: number): string {
  const names = Array.from({ length: width }, (_, i) => `c${i}`);
  const cells = names.map((c) =>
    `iif(typeof(${c}) = 'text' AND (unicode(${c}) = 34 OR instr(${c}, char(0))), json_quote(${c} || ''), ${c})`
  );
  return `WITH [the query](${names}) AS (${sql}) SELECT ${cells} FROM (SELECT * FROM [the query] LIMIT -1 OFFSET ${offset})`;
}

function unwrap(row: Row): Row {
  return row.map((cell) => typeof cell === "string" && cell[0] === '"' ? JSON.parse(cell) : cell);
}

function rawSize(cell: SQLOutputValue): number {
  return typeof cell === "string" || cell instanceof Uint8Array ? cell.length : 0;
}

/** Shares the room between the cells of a row too big for a page. Small cells go first and pass on what they save. */
function cutToFit(row: Row, room: number): Value[] {
  const cells: Value[] = [];
  const smallestFirst = [...row.keys()].sort((a, b) => rawSize(row[a]!) - rawSize(row[b]!));
  for (const [done, i] of smallestFirst.entries()) {
    cells[i] = toJsonWithin(row[i]!, Math.floor(room / (row.length - done)) - 2);
    room -= jsonBytes(cells[i]) + 1;
  }
  if (room > 0) return cells;
  throw new Rejection("invalid_arguments", "One row of this result does not fit in a reply. Select fewer columns.");
}

function fillPage(columns: string[], source: Iterable<Row>, offset: number, limits: Setup): Page {
  const rows: Value[][] = [];
  let room = limits.maxBytes - jsonBytes({ columns, rows, truncated: true, next_offset: offset + limits.maxRows });
  if (room < 0) {
    throw new Rejection("invalid_arguments", "The column names alone do not fit in a reply. Shorten them with AS.");
  }
  for (const row of source) {
    const whole = row.reduce((sum: number, cell) => sum + rawSize(cell), 0) < room ? row.map(toJson) : undefined;
    const size = whole ? jsonBytes(whole) + 1 : Infinity;
    if (rows.length === limits.maxRows || (size > room && rows.length > 0)) {
      return { columns, rows, truncated: true, next_offset: offset + rows.length };
    }
    rows.push(whole && size <= room ? whole : cutToFit(row, room));
    room -= size;
  }
  return { columns, rows, truncated: false };
}

export function runQuery(view: View, { sql, params, offset }: Jobs["query"], limits: Setup): Page {
  const { connection } = view;
  const query = parseStatement(sql, params);
  return guardReads(view, query, undefined, () => {
    if (query.strict !== query.text) connection.prepare(query.strict);
    const columns = connection.prepare(query.text).columns().map(({ name }) => name);
    // VACUUM is the one statement that tells the authorizer nothing. Unlike every read, it has no columns.
    if (columns.length === 0) throw new Rejection("not_permitted", READS_ONLY);
    const rows = query.words[0] === "pragma" || query.words[0] === "explain"
      ? connection.rows<Row>(query.text, ...query.values).drop(offset)
      : connection.rows<Row>(wrap(query.text, columns.length, offset), ...query.values).map(unwrap);
    return fillPage(columns, rows, offset, limits);
  });
}
