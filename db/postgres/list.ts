import type { Limits, Listing, TableCount } from "../database.ts";
import { COUNT_MILLISECONDS, COUNT_STEPS, pageOfTables } from "../reply.ts";
import type { Relation } from "./catalog.ts";
import { type Connection, ServerError } from "./connection.ts";
import type { VisibleSchema } from "./visible_schema.ts";

type Count = Pick<TableCount, "rows" | "at_least">;

/** A table that is locked, slow or closed to the role is no reason to fail the others. */
async function count(connection: Connection, table: Relation, cap: number): Promise<Count | undefined> {
  try {
    const [row] = await connection.rows(`SELECT count(*) FROM (SELECT FROM ${table.sql} LIMIT ${cap + 1}) AS t`);
    return Number(row![0]) > cap ? { rows: cap, at_least: true } : { rows: Number(row![0]) };
  } catch (error) {
    if (!(error instanceof ServerError)) throw error;
    await connection.execute("ROLLBACK TO counting");
  }
}

export async function listTables(visible: VisibleSchema, offset: number, limits: Limits): Promise<Listing> {
  const { connection } = visible;
  const { page, ...paging } = pageOfTables(visible.relations, offset, limits);
  await connection.execute("SET LOCAL lock_timeout = 20", "SET LOCAL statement_timeout = 500", "SAVEPOINT counting");
  const counts: Count[] = [];
  const deadline = performance.now() + COUNT_MILLISECONDS;
  for (const cap of COUNT_STEPS) {
    for (const [i, table] of page.entries()) {
      if (counts[i] && !(counts[i].at_least && performance.now() < deadline)) continue;
      // A view or a foreign table can take for ever to yield even one row.
      const isStored = table.kind === "table" || table.kind === "materialized view";
      counts[i] = (isStored ? await count(connection, table, cap) : undefined) ?? counts[i] ?? { rows: null };
    }
  }
  return { tables: page.map(({ name, kind }, i) => ({ name, kind, ...counts[i]! })), ...paging };
}
