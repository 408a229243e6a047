import type { Jobs, Setup } from "./process/protocol.ts";
import type { Table } from "./schema.ts";
import { fold, quoteName } from "./sql_text.ts";
import { jsonBytes } from "./values.ts";
import type { VisibleSchema } from "./visible_schema.ts";

const PAGE_SIZE = 100;
/** A count cannot be interrupted, so it goes in steps, and takes another only while the listing has time left. */
const COUNT_STEPS = [1000, 30_000, 300_000, 3_000_000];
const COUNT_MILLISECONDS = 150;

type Count = { rows: number | null; at_least?: true };
type Listing = { tables: ({ name: string; kind: string } & Count)[]; total: number; next_offset?: number };

function count(visible: VisibleSchema, table: Table, cap: number): Count {
  // A view can take for ever to yield even one row.
  if (table.kind === "view") return { rows: null };
  try {
    const sql = `SELECT count(*) FROM (SELECT 1 FROM ${quoteName(table.name)} LIMIT ${cap + 1})`;
    const rows = Number(visible.connection.first(sql)![0]);
    return rows > cap ? { rows: cap, at_least: true } : { rows };
  } catch (error) {
    // Its module is an extension that is not loaded here, which is no reason to fail the other tables.
    if (table.kind === "virtual") return { rows: null };
    throw error;
  }
}

export function listTables(visible: VisibleSchema, { offset }: Jobs["list"], limits: Setup): Listing {
  const all = visible.tables.sort((a, b) => fold(a.name) < fold(b.name) ? -1 : 1);
  let room = limits.maxBytes - 100;
  const page = all.slice(offset, offset + PAGE_SIZE).filter(({ name }, i) =>
    (room -= jsonBytes(name) + 60) > 0 || i === 0
  );
  const counts: Count[] = [];
  const deadline = performance.now() + COUNT_MILLISECONDS;
  for (const cap of COUNT_STEPS) {
    for (const [i, table] of page.entries()) {
      if (!counts[i] || (counts[i].at_least && performance.now() < deadline)) counts[i] = count(visible, table, cap);
    }
  }
  const next = offset + page.length;
  return {
    tables: page.map(({ name, kind }, i) => ({ name, kind, ...counts[i]! })),
    total: all.length,
    next_offset: next < all.length ? next : undefined,
  };
}
