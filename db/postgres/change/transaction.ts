/** Does a change in a transaction, the same way for the rehearsal and for the commit, and leaves it open. */
import { setTimeout as sleep } from "node:timers/promises";
import { BEYOND_REACH } from "../../change/statements.ts";
import type { Access, Changed } from "../../database.ts";
import { forbidden, Rejection } from "../../rejection.ts";
import type { Table } from "../catalog.ts";
import { RESET } from "../connection.ts";
import { isCollision } from "../errors.ts";
import type { Lease } from "../pool.ts";
import { checkRole } from "../role.ts";
import { quoteText } from "../sql_text.ts";
import { VisibleSchema } from "../visible_schema.ts";
import { readCounters, readLocks, writesBetween } from "./counters.ts";
import { readDefinitions, redefinitions } from "./definitions.ts";
import { record } from "./findings.ts";
import { findOutcome, type Observation, wasRewritten } from "./outcome.ts";
import { Budget, readable, type Row, RowReader } from "./rows.ts";
import { Notes, type Work } from "./work.ts";

const MAX_ATTEMPTS = 20;
const BACKOFF_MILLISECONDS = 10;
const ISOLATION = "ISOLATION LEVEL REPEATABLE READ";
/** Taking the id now makes every row that this transaction writes younger than any other that it can see. */
const START =
  "SELECT pg_export_snapshot(), pg_current_xact_id(), oid FROM pg_database WHERE datname = current_database()";

/** The tables whose old rows the work has destroyed, or has locked against the connection that would read them. */
async function tablesToCopy(observation: Observation, locked: Set<number>): Promise<Table[]> {
  const { before: { catalog: before }, after: { catalog: after }, writes, redefinitions } = observation;
  const redefined = new Set(redefinitions.map(({ before }) => before?.host));
  const suspects = before.relations.filter(({ oid, root, kind }) =>
    kind === "table" && oid === root && (locked.has(oid) || redefined.has(oid) || !after.get(oid))
  );
  const tables: Table[] = [];
  for (const was of await before.tables(suspects)) {
    const is = after.get(was.oid) && await after.table(after.get(was.oid)!);
    const keeps = was.columns.every(({ number, type }) =>
      is?.columns.some((now) => now.number === number && now.type === type)
    );
    if (!is || !keeps || wasRewritten(was.oid, before, after) || (writes.has(was.oid) && locked.has(was.oid))) {
      tables.push(was);
    }
  }
  return tables;
}

async function reload({ connection, access }: VisibleSchema): Promise<VisibleSchema> {
  try {
    return await VisibleSchema.load(connection, access);
  } catch (error) {
    // Something that `hide` or `only` names is no longer there, or there is something new that they keep out.
    throw error instanceof Rejection && error.code === "database_unavailable" ? forbidden(BEYOND_REACH) : error;
  }
}

async function observe(lease: Lease, access: Access, work: Work, whole: Table[]) {
  const { connection } = lease;
  const { changesSchema } = work;
  // The lock comes before the snapshot, or a row committed in between would be lost without being copied.
  await connection.run([...connection.begin(ISOLATION), ...whole.map(({ sql }) => ({ sql: `LOCK TABLE ${sql}` }))]);
  const [snapshot, transaction, database] = (await connection.rows(START))[0] as [string, string, string];
  await checkRole(connection, access);
  const before = await VisibleSchema.load(connection, access);
  const definitions = changesSchema ? await readDefinitions(connection, before.catalog) : [];
  const budget = new Budget();
  const reader = new RowReader(connection, budget);
  const copies = new Map<number, Row[]>();
  for (const table of await before.catalog.tables(whole.flatMap(({ oid }) => before.catalog.get(oid) ?? []))) {
    if (table.rowSecurity || readable(table).length < table.columns.length) forbidden(BEYOND_REACH);
    copies.set(table.oid, await reader.rows(table));
  }

  const notes = new Notes();
  const counters = await readCounters(connection);
  await work.perform(before, notes);
  // Deferred checks and triggers would otherwise wait for a COMMIT, which a rehearsal never reaches.
  await connection.execute("SET CONSTRAINTS ALL IMMEDIATE");
  const after = changesSchema ? await reload(before) : before;
  const observation: Observation = {
    before,
    after,
    notes,
    copies,
    reader,
    writes: writesBetween(counters, await readCounters(connection), after.catalog, changesSchema),
    redefinitions: changesSchema ? redefinitions(definitions, await readDefinitions(connection, after.catalog)) : [],
    async asItWas(read) {
      const second = await lease.second();
      const start = [...second.begin(`${ISOLATION} READ ONLY`), {
        sql: `SET TRANSACTION SNAPSHOT ${quoteText(snapshot)}`,
      }];
      await second.run([...second.isClean ? [] : [{ sql: "ROLLBACK" }], ...start]);
      await read(new RowReader(second, budget));
      // Its locks would stand in the way of trying the undo.
      await second.run(RESET);
    },
  };
  const locked = await readLocks(connection, after.catalog, changesSchema);
  return { observation, transaction, database, toCopy: changesSchema ? await tablesToCopy(observation, locked) : [] };
}

/** Nothing reaches `keep` from an attempt that is given up. */
export async function makeChange(
  lease: Lease,
  access: Access,
  work: Work,
  keep: ((part: string) => void) | undefined,
): Promise<{ changed: Changed; transaction: string }> {
  let whole: Table[] = [];
  for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
    try {
      const { observation, transaction, database, toCopy } = await observe(lease, access, work, whole);
      if (toCopy.every(({ oid }) => observation.copies.has(oid))) {
        const outcome = await findOutcome(observation);
        work.check(outcome);
        return { changed: await record(outcome, work, database, keep), transaction };
      }
      // Only running a schema change tells which tables it needs copied, so it runs again with those copied first.
      whole = toCopy;
    } catch (error) {
      if (!isCollision(error)) throw error;
    }
    await lease.connection.execute("ROLLBACK");
    await sleep(Math.random() * attempt * BACKOFF_MILLISECONDS);
  }
  throw new Rejection("busy", "Other programs keep writing the same rows. Nothing was changed. Call again shortly.");
}
