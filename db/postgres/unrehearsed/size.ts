/** How big a table is, near enough to choose a path and to tell the human. */
import { BIG_ROWS } from "../../change/statements.ts";
import type { Connection } from "../connection.ts";

/** A table with few rows can be big too. */
const BIG_BYTES = 100_000_000;
/** Past this, merely reading its files takes too long, however little they hold. */
const BIG_FILES = 5 * BIG_BYTES;

/** So many rows of a big table can be read and compared while it is locked. */
export const FEW_ROWS = 10_000;

const ESTIMATE = `
  WITH parts AS (SELECT * FROM pg_class WHERE oid = $1::oid OR oid IN (SELECT relid FROM pg_partition_tree($1::oid)))
  SELECT sum(greatest(reltuples, pg_stat_get_live_tuples(oid))::int8) FILTER (WHERE relkind <> 'p'),
    sum(pg_table_size(oid)), $1::oid::regclass,
    has_any_column_privilege($1::oid, 'SELECT') AND bool_and(has_schema_privilege(relnamespace, 'USAGE') AND relispopulated)
  FROM parts`;

/** An expression for the bytes of a row with its header, and whether the role may evaluate it. It fetches no long value. */
const ROW_BYTES = `
  SELECT '28::int8' || string_agg(format(' + coalesce(pg_column_size(t.%I), 0)', attname), ''),
    bool_and(has_column_privilege(attrelid, attnum, 'SELECT'))
  FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped`;

export interface Size {
  rows: number;
  bytes: number;
  /** The statistics lag behind, and there may be many more rows. */
  isAtLeast: boolean;
}

/** It takes the lock that a read takes. */
export async function sizeOfTable(connection: Connection, oid: number): Promise<Size> {
  const [estimate, bytes, sql, mayCount] = (await connection.rows(ESTIMATE, `${oid}`))[0]!;
  const size = { rows: Number(estimate), bytes: Number(bytes), isAtLeast: false };
  if (mayCount !== "t" || size.bytes > BIG_BYTES && size.rows > BIG_ROWS) return size;
  const [counted, isFiltered] = (await connection.rows(
    `SELECT count(*), row_security_active($1::oid) FROM (SELECT FROM ${sql} LIMIT ${BIG_ROWS + 1}) AS counted`,
    `${oid}`,
  ))[0]!;
  const rows = Number(counted);
  if (rows > BIG_ROWS || isFiltered === "t") {
    return { ...size, rows: Math.max(rows, size.rows), isAtLeast: rows > size.rows };
  }
  // A rehearsal leaves dead rows in the files, which must not make the table big by the time of its commit.
  const live = size.bytes > BIG_BYTES && size.bytes <= BIG_FILES ? await liveBytes(connection, oid, sql!) : undefined;
  return { ...size, rows, bytes: live ?? size.bytes };
}

async function liveBytes(connection: Connection, oid: number, table: string): Promise<number | undefined> {
  const [ofRow, mayRead] = (await connection.rows(ROW_BYTES, `${oid}`))[0]!;
  if (mayRead === "t") return Number((await connection.rows(`SELECT sum(${ofRow}) FROM ${table} AS t`))[0]![0]);
}

export function isBig({ rows, bytes }: Size): boolean {
  return rows > BIG_ROWS || (bytes > BIG_BYTES && rows > 0);
}

/** Rounded, so that it reads the same while the application goes on writing. */
export function roughly(number: number): string {
  return number.toLocaleString("en", { maximumSignificantDigits: 2 });
}

export function describeSize({ rows, bytes, isAtLeast }: Size): string {
  const count = rows < 1000 && !isAtLeast ? "under 1,000" : `${isAtLeast ? "over" : "about"} ${roughly(rows)}`;
  return `${count} rows${bytes < 1_000_000 ? "" : `, ${roughly(bytes / 1_000_000)} MB`}`;
}
