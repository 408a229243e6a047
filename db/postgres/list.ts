import type { Limits, Listing, TableCount } from "../database.ts";
import { COUNT_MILLISECONDS, COUNT_STEPS, pageOfTables, searchTables } from "../reply.ts";
import type { Relation } from "./catalog.ts";
import { type Connection, ServerError } from "./connection.ts";
import { currentRole, MAY_HIDE_ROWS, policiesOf } from "./row_security.ts";
import type { VisibleSchema } from "./visible_schema.ts";

const COLUMNS = `
  SELECT attrelid::int8 AS oid, array_agg(attname ORDER BY attnum) AS names FROM pg_attribute
  WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped
    AND has_column_privilege(attrelid, attnum, 'SELECT') GROUP BY attrelid`;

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

async function columnsOf({ connection, hidden, relations }: VisibleSchema): Promise<(table: Relation) => string[]> {
  const oids = `{${relations.map(({ oid }) => oid)}}`;
  const found = await connection.records<{ oid: number; names: string[] }>(COLUMNS, oids);
  const byOid = new Map(found.map(({ oid, names }) => [oid, names]));
  return (table) => byOid.get(table.oid)?.filter((name) => !hidden.hasColumn(table, name)) ?? [];
}

export async function listTables(
  visible: VisibleSchema,
  offset: number,
  search: string | undefined,
  limits: Limits,
): Promise<Listing> {
  const { connection, relations } = visible;
  const policies = await policiesOf(connection, await currentRole(connection));
  const mayHideRows = ({ oid }: Relation): true | undefined => policies.get(oid)?.showsAll === false || undefined;
  const found = search
    ? searchTables(relations, search, await columnsOf(visible))
    : relations.map((table) => ({ table }));
  const { page, ...paging } = pageOfTables(
    found.map((item) => ({ ...item, row_security: mayHideRows(item.table) })),
    offset,
    { ...limits, maxBytes: limits.maxBytes - (relations.some(mayHideRows) ? MAY_HIDE_ROWS.length + 10 : 0) },
  );
  await connection.execute("SET LOCAL lock_timeout = 20", "SET LOCAL statement_timeout = 500", "SAVEPOINT counting");
  const counts: Count[] = [];
  const deadline = performance.now() + COUNT_MILLISECONDS;
  for (const cap of COUNT_STEPS) {
    for (const [i, { table }] of page.entries()) {
      if (counts[i] && !(counts[i].at_least && performance.now() < deadline)) continue;
      // A view or a foreign table can take for ever to yield even one row.
      const isStored = table.kind === "table" || table.kind === "materialized view";
      counts[i] = (isStored ? await count(connection, table, cap) : undefined) ?? counts[i] ?? { rows: null };
    }
  }
  return {
    tables: page.map(({ table: { name, kind }, ...more }, i) => ({ name, kind, ...counts[i]!, ...more })),
    ...paging,
    ...page.some(({ row_security }) => row_security) && { note: MAY_HIDE_ROWS },
  };
}
