/** Fits what an engine has read into a reply. */
import type { Limits, Page, Query, Value } from "./database.ts";
import { invalid } from "./rejection.ts";
import { jsonBytes, type Stored, toJson, toJsonWithin } from "./values.ts";

const MAX_COLUMNS = 1000;
const TABLES_IN_A_PAGE = 100;
const MAX_KEY_BYTES = 2000;
/** What marks a cell as cut: `{"text":"","bytes":1000000,"cut":true}`. */
const MARK_BYTES = 40;

function rawSize(cell: Stored): number {
  return typeof cell === "string" || cell instanceof Uint8Array ? cell.length : 0;
}

/** Shares the room between the cells of a row too big for a page. Small cells go first and pass on what they save. */
function cutToFit(row: Stored[], room: number, most: number): Value[] {
  const cells: Value[] = [];
  const smallestFirst = [...row.keys()].sort((a, b) => rawSize(row[a]!) - rawSize(row[b]!));
  for (const [done, i] of smallestFirst.entries()) {
    cells[i] = toJsonWithin(row[i]!, Math.min(most + MARK_BYTES, Math.floor(room / (row.length - done)) - 2));
    room -= jsonBytes(cells[i]) + 1;
  }
  if (room > 0) return cells;
  invalid("One row of this result does not fit in a reply. Select fewer columns.");
}

/** `add` returns false once the page is full. */
export function startPage(
  columns: string[],
  query: Query,
  limits: Limits,
): { page: Page; add(row: Stored[]): boolean } {
  const { offset, limit = Infinity, cell_bytes: most = Infinity } = query;
  const page: Page = { columns, rows: [], truncated: false };
  const { rows } = page;
  let room = limits.maxBytes - jsonBytes({ ...page, next_offset: offset + limits.maxRows });
  if (room < 0 || columns.length > MAX_COLUMNS) {
    invalid("The columns alone do not fit in a reply. Select fewer, or name them with AS.");
  }
  const add = (row: Stored[]): boolean => {
    const fits = row.reduce((sum: number, cell) => sum + Math.min(most, rawSize(cell)), 0) < room;
    const whole = fits ? row.map((cell) => toJson(cell, most)) : undefined;
    const size = whole ? jsonBytes(whole) + 1 : Infinity;
    if (rows.length === Math.min(limit, limits.maxRows) || (size > room && rows.length > 0)) {
      Object.assign(page, { truncated: true, next_offset: offset + rows.length });
      return false;
    }
    rows.push(whole && size <= room ? whole : cutToFit(row, room, most));
    room -= size;
    return true;
  };
  return { page, add };
}

type Listed<T> = { table: T; columns?: string[]; columns_truncated?: true };

/** The tables whose name, or the name of a column, holds the text in any letter case. */
export function searchTables<T extends { name: string }>(
  tables: T[],
  search: string,
  columnsOf: (table: T) => string[],
): Listed<T>[] {
  const fold = (text: string): string => text.normalize().toLowerCase();
  const wanted = fold(search);
  return tables.map((table) => ({ table, columns: columnsOf(table) }))
    .filter(({ table, columns }) => [table.name, ...columns].some((name) => fold(name).includes(wanted)));
}

/** The tables that one reply lists, and where the next one starts. A table too wide for a reply is cut, and marked. */
export function pageOfTables<T extends Listed<{ name: string }>>(
  all: T[],
  offset: number,
  limits: Limits,
): { page: T[]; total: number; next_offset?: number } {
  const sizeOf = (item: T): number => jsonBytes({ ...item, table: item.table.name }) + 55;
  const cut = (item: T): T => {
    let room = limits.maxBytes - 100 - sizeOf({ ...item, columns: [], columns_truncated: true });
    const columns = item.columns?.filter((name) => (room -= jsonBytes(name) + 1) > 0);
    return columns?.length === item.columns?.length ? item : { ...item, columns, columns_truncated: true };
  };
  let room = limits.maxBytes - 100;
  const page = all.toSorted((a, b) => a.table.name.toLowerCase() < b.table.name.toLowerCase() ? -1 : 1)
    .slice(offset, offset + TABLES_IN_A_PAGE).filter((item, i) => (room -= sizeOf(item)) > 0 || i === 0)
    .map((item, i) => i === 0 ? cut(item) : item);
  const next = offset + page.length;
  return { page, total: all.length, next_offset: next < all.length ? next : undefined };
}

/** Every word costs the agent tokens, so an empty list is left out. What does not fit is marked. */
export function fitDescription(
  head: object,
  lists: Record<string, unknown[]>,
  sql: string | undefined,
  limits: Limits,
): object {
  const description: Record<string, unknown> = { ...head, columns: [] };
  let room = limits.maxBytes - jsonBytes(description) - 150;
  const fits = (item: unknown): boolean => (room -= jsonBytes(item) + 1) >= 0;
  for (const [name, items] of Object.entries(lists)) {
    const shown = items.filter(fits);
    if (shown.length > 0) description[name] = shown;
  }
  if (sql !== undefined && fits(sql)) description.sql = sql;
  return room < 0 ? { ...description, truncated: true } : description;
}

/** Collects the keys of inserted rows. `add` returns false once the reply is full. */
export function startKeys(
  names: string[],
  limits: Limits,
): { keys: Record<string, Value>[]; add(key: Stored[]): boolean } {
  const keys: Record<string, Value>[] = [];
  let room = limits.maxBytes - 200;
  return {
    keys,
    add(values) {
      const key = Object.fromEntries(names.map((name, i) => [name, toJsonWithin(values[i]!, MAX_KEY_BYTES)]));
      if ((room -= jsonBytes(key) + 1) > 0 || keys.length === 0) keys.push(key);
      return room > 0;
    },
  };
}

/** Counting goes in steps, and takes another only while the listing has time left. */
export const COUNT_STEPS = [1000, 30_000, 300_000, 3_000_000];
export const COUNT_MILLISECONDS = 150;
