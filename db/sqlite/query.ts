import type { SQLOutputValue } from "node:sqlite";
import type { Row } from "./connection.ts";
import type { Jobs, Setup, Value } from "./process/protocol.ts";
import { guardReads, READS_ONLY } from "./read_guard.ts";
import { invalid, Rejection } from "../rejection.ts";
import { parseStatement } from "./sql_text.ts";
import { jsonBytes, toJson, toJsonWithin } from "./values.ts";
import type { VisibleSchema } from "./visible_schema.ts";

type Page = { columns: string[]; rows: Value[][]; truncated: boolean; next_offset?: number };

/** The most that SQLite passes to a function, which is how rows are read. */
const MAX_COLUMNS = 1000;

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
  invalid("One row of this result does not fit in a reply. Select fewer columns.");
}

/** `add` returns false once the page is full. */
function startPage(columns: string[], offset: number, limits: Setup): { page: Page; add(row: Row): boolean } {
  const page: Page = { columns, rows: [], truncated: false };
  const { rows } = page;
  let room = limits.maxBytes - jsonBytes({ ...page, next_offset: offset + limits.maxRows });
  if (room < 0 || columns.length > MAX_COLUMNS) {
    invalid("The columns alone do not fit in a reply. Select fewer, or name them with AS.");
  }
  const add = (row: Row): boolean => {
    const whole = row.reduce((sum: number, cell) => sum + rawSize(cell), 0) < room ? row.map(toJson) : undefined;
    const size = whole ? jsonBytes(whole) + 1 : Infinity;
    if (rows.length === limits.maxRows || (size > room && rows.length > 0)) {
      Object.assign(page, { truncated: true, next_offset: offset + rows.length });
      return false;
    }
    rows.push(whole && size <= room ? whole : cutToFit(row, room));
    room -= size;
    return true;
  };
  return { page, add };
}

export function runQuery(visible: VisibleSchema, { sql, params, offset }: Jobs["query"], limits: Setup): Page {
  const { connection } = visible;
  const query = parseStatement(sql, params);
  const { text, strict, words: [verb], values } = query;
  return guardReads(visible, query, undefined, () => {
    if (strict !== text) connection.prepare(strict);
    const columns = connection.prepare(text).columns().map(({ name }) => name);
    // VACUUM is the one statement that tells the authorizer nothing. Unlike every read, it has no columns.
    if (columns.length === 0) throw new Rejection("not_permitted", READS_ONLY);
    const { page, add } = startPage(columns, offset, limits);
    try {
      if (verb === "pragma" || verb === "explain") connection.eachDirectly(text, values, offset, add);
      else connection.each({ sql: text, width: columns.length, values, offset }, add);
    } catch (error) {
      // Only nesting needs the collation of every column, which may be one that the owner's application supplies.
      if (!(error as Error).message.startsWith("no such collation")) throw error;
      connection.eachDirectly(text, values, offset, add);
    }
    return page;
  });
}
