import type { Limits, Listing, TableCount } from "../database.ts";
import { COUNT_MILLISECONDS, COUNT_STEPS, pageOfTables, searchTables } from "../reply.ts";
import { isFileFault } from "./errors.ts";
import type { Table } from "./schema.ts";
import { quoteName } from "./sql_text.ts";
import type { VisibleSchema } from "./visible_schema.ts";

type Count = Pick<TableCount, "rows" | "at_least">;

function count(visible: VisibleSchema, table: Table, cap: number): Count {
  // A view can take for ever to yield even one row.
  if (table.kind === "view") return { rows: null };
  try {
    const sql = `SELECT count(*) FROM (SELECT 1 FROM ${quoteName(table.name)} LIMIT ${cap + 1})`;
    const rows = Number(visible.connection.first(sql)![0]);
    return rows > cap ? { rows: cap, at_least: true } : { rows };
  } catch (error) {
    // It needs a module or a collation of the owner's application, which is no reason to fail the other tables.
    if (isFileFault(error)) throw error;
    return { rows: null };
  }
}

function columnsOf(visible: VisibleSchema, table: Table): string[] {
  try {
    return visible.columns(table).map(({ name }) => name);
  } catch (error) {
    // A broken view, or a table whose module is not loaded, can still be found by its name.
    if (isFileFault(error)) throw error;
    return [];
  }
}

export function listTables(
  visible: VisibleSchema,
  offset: number,
  search: string | undefined,
  limits: Limits,
): Listing {
  const found = search
    ? searchTables(visible.tables, search, (table) => columnsOf(visible, table))
    : visible.tables.map((table) => ({ table }));
  const { page, ...paging } = pageOfTables(found, offset, limits);
  const counts: Count[] = [];
  const deadline = performance.now() + COUNT_MILLISECONDS;
  for (const cap of COUNT_STEPS) {
    for (const [i, { table }] of page.entries()) {
      if (!counts[i] || (counts[i].at_least && performance.now() < deadline)) counts[i] = count(visible, table, cap);
    }
  }
  return {
    tables: page.map(({ table: { name, kind }, ...more }, i) => ({ name, kind, ...counts[i]!, ...more })),
    ...paging,
  };
}
