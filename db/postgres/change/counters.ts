/** The server counts every row that a transaction writes, through whatever trigger, rule, cascade or function. */
import type { RowKind } from "../../change/manifest.ts";
import { unrehearsable } from "../../rejection.ts";
import type { Catalog } from "../catalog.ts";
import type { Connection } from "../connection.ts";

/** Upper bounds: a row that is written twice counts twice, and so does what a subtransaction took back. */
export type Counts = Record<RowKind, number>;
export type Counters = Map<number, Counts & { catalog: string | null }>;

const COUNTERS = `
  SELECT * FROM (SELECT oid::int8, CASE WHEN relnamespace = 'pg_catalog'::regnamespace THEN relname END AS catalog,
      pg_stat_get_xact_tuples_inserted(oid) AS inserted, pg_stat_get_xact_tuples_updated(oid) AS updated,
      pg_stat_get_xact_tuples_deleted(oid) AS deleted
    FROM pg_class WHERE relkind = 'r') AS c WHERE inserted + updated + deleted > 0`;

/** What these hold is either shown as definitions or checked to be unchanged. `owner_role` writes the last. */
const SCHEMA_CATALOGS =
  `pg_class pg_attribute pg_attrdef pg_constraint pg_depend pg_shdepend pg_index pg_type pg_trigger
  pg_rewrite pg_sequence pg_statistic pg_statistic_ext pg_statistic_ext_data pg_description pg_inherits
  pg_partitioned_table pg_policy pg_enum pg_namespace pg_auth_members`.split(/\s+/);

export const FOREIGN_WRITE = "It would write to a foreign table, whose rows cannot be counted, copied or rolled back.";
const MAX_DEFERRALS = 10;

export async function readCounters(connection: Connection): Promise<Counters> {
  const rows = await connection.records<Counts & { oid: number; catalog: string | null }>(COUNTERS);
  return new Map(rows.map((row) => [row.oid, row]));
}

/**
 * Runs the checks and triggers that would wait for a COMMIT, which a rehearsal never reaches, and then reads the
 * counters. Such a trigger can defer others again, so this goes on until a round writes nothing.
 */
export async function readFinalCounters(connection: Connection): Promise<Counters> {
  let counters = await readCounters(connection);
  for (let round = 0; round < MAX_DEFERRALS; round++) {
    await connection.execute("SET CONSTRAINTS ALL IMMEDIATE");
    const next = await readCounters(connection);
    if (JSON.stringify([...next]) === JSON.stringify([...counters])) return next;
    counters = next;
  }
  unrehearsable(
    "Its triggers keep deferring one another, so what it does cannot be shown.",
  );
}

/** By table, with its partitions added in. The counters carry over from earlier transactions, so this subtracts. */
export function writesBetween(
  start: Counters,
  end: Counters,
  catalog: Catalog,
  changesSchema: boolean,
): Map<number, Counts> {
  const writes = new Map<number, Counts>();
  for (const [oid, now] of end) {
    const grown = (kind: RowKind): number => now[kind] - (start.get(oid)?.[kind] ?? 0);
    if (!grown("inserted") && !grown("updated") && !grown("deleted")) continue;
    if (changesSchema && SCHEMA_CATALOGS.includes(now.catalog ?? "")) continue;
    // TRUNCATE counts no rows, but it too writes to pg_class.
    const root = catalog.get(oid)?.root ?? unrehearsable(
      "It would truncate a table, or make or drop something whose effect cannot be shown, such as a function, a " +
        "temporary table or a large object. A trigger may be the cause.",
    );
    const sum = writes.get(root) ?? { inserted: 0, updated: 0, deleted: 0 };
    for (const kind of ["inserted", "updated", "deleted"] as const) sum[kind] += grown(kind);
    writes.set(root, sum);
  }
  return writes;
}

export interface Locks {
  /** The tables that no other connection can read until this transaction ends. */
  exclusive: Set<number>;
  /** Those, and the tables that no other can write. */
  blocked: Set<number>;
  /** The last value of each sequence that it drew from, or null where the role may not ask. */
  sequences: Record<string, string | null>;
}

const LOCKS = `
  SELECT c.oid, c.relkind, l.mode, c.oid::regclass, CASE WHEN c.relkind = 'S' THEN
    CASE WHEN has_sequence_privilege(c.oid, 'SELECT, USAGE') THEN pg_sequence_last_value(c.oid) END END
  FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
  WHERE l.pid = pg_backend_pid() AND l.mode NOT IN ('AccessShareLock', 'RowShareLock', 'ShareUpdateExclusiveLock')`;

/** Refuses if a trigger wrote to another server. */
export async function readLocks(connection: Connection, catalog: Catalog): Promise<Locks> {
  const locks = await connection.rows(LOCKS);
  if (locks.some(([, kind]) => kind === "f")) unrehearsable(FOREIGN_WRITE);
  const tablesIn = (modes: RegExp): Set<number> =>
    new Set(locks.flatMap(([oid, , mode]) => modes.test(mode!) ? catalog.get(Number(oid))?.root ?? [] : []));
  return {
    exclusive: tablesIn(/^AccessExclusive/),
    blocked: tablesIn(/^(?!RowExclusive)/),
    sequences: Object.fromEntries(locks.filter(([, kind]) => kind === "S").map((row) => row.slice(3))),
  };
}
