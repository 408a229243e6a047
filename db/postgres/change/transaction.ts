/** Does a change in a transaction, the same way for the rehearsal and for the commit, and leaves it open. */
import { setTimeout as sleep } from "node:timers/promises";
import { Recorder } from "../../change/recorder.ts";
import { BEYOND_REACH } from "../../change/statements.ts";
import type { Access, Changed } from "../../database.ts";
import { forbidden } from "../../rejection.ts";
import type { Table } from "../catalog.ts";
import { RESET } from "../connection.ts";
import type { Lease } from "../pool.ts";
import { checkRole } from "../role.ts";
import { quoteText } from "../sql_text.ts";
import { VisibleSchema } from "../visible_schema.ts";
import { Budget } from "./budget.ts";
import { Contention } from "./contention.ts";
import { readDefinitions } from "./definitions.ts";
import { type Purpose, record } from "./findings.ts";
import { observe, type Start, tablesToCopy } from "./observe.ts";
import { recordRows } from "./outcome.ts";
import { EVERY_ROW, readable, type Row, RowReader } from "./rows.ts";
import { Notes, type Work } from "./work.ts";

const ISOLATION = "ISOLATION LEVEL REPEATABLE READ";
/** Parts are held back up to this length, so that an attempt can still be given up. */
const HELD_LENGTH = 8_000_000;
/** Taking the id now makes every row that this transaction writes younger than any other that it can see. */
const START = `
  SELECT pg_export_snapshot(), oid, extract(epoch FROM now()) * 1000, pg_current_xact_id(), pg_backend_pid(), inet_client_port()
  FROM pg_database WHERE datname = current_database()`;

async function begin(
  lease: Lease,
  access: Access,
  work: Work,
  whole: Table[],
  locks: string[],
  budget: Budget,
): Promise<Start & { database: string }> {
  const { connection } = lease;
  // The locks come before the snapshot, or a row committed in between would be lost without being copied.
  const first = [...locks, ...whole.map(({ sql }) => `LOCK TABLE ${sql}`)];
  await connection.run([...connection.begin(ISOLATION), ...first.map((sql) => ({ sql }))]);
  const [snapshot, database, now, ...ids] = (await connection.rows(START))[0] as [string, string, ...string[]];
  await checkRole(connection, access);
  const before = await VisibleSchema.load(connection, access);
  const definitions = work.changesSchema ? await readDefinitions(connection, before.catalog) : [];
  const copies = new Map<number, Row[]>();
  for (const table of await before.catalog.tables(whole.flatMap(({ oid }) => before.catalog.get(oid) ?? []))) {
    if (table.rowSecurity || readable(table).length < table.columns.length) forbidden(BEYOND_REACH);
    copies.set(table.oid, await new RowReader(connection).rows(table, EVERY_ROW, budget));
  }
  await work.prepare?.(before);
  return {
    ...{ before, definitions, copies, budget, database },
    run: { start: Number(now), ids },
    async asItWas(read) {
      const second = await lease.second();
      const start = [...second.begin(`${ISOLATION} READ ONLY`), {
        sql: `SET TRANSACTION SNAPSHOT ${quoteText(snapshot)}`,
      }];
      await second.run([...second.isClean ? [] : [{ sql: "ROLLBACK" }], ...start]);
      const result = await read(new RowReader(second));
      // Its locks would stand in the way of trying the undo.
      await second.run(RESET);
      return result;
    },
  };
}

/** Nothing reaches `keep` from an attempt that is given up. */
export async function makeChange(
  lease: Lease,
  access: Access,
  work: Work,
  purpose: Purpose,
  keep?: (part: string) => void,
): Promise<{ changed: Changed; transaction: string }> {
  const contention = new Contention(purpose.kind === "rehearsal");
  for (let whole: Table[] = [], length = 0;; length = 0) {
    using budget = new Budget();
    const [notes, held] = [new Notes(), [] as string[]];
    const flush = (): void => held.splice(0).forEach((part) => keep?.(part));
    let start;
    try {
      start = await begin(lease, access, work, whole, contention.statements, budget);
      if (purpose.kind === "rehearsal") await lease.connection.execute("SAVEPOINT start");
      const observation = await observe(start, work, notes, purpose.seed);
      // Only running a schema change tells which tables it needs copied, so it runs again with those copied first.
      whole = work.changesSchema ? await tablesToCopy(observation) : [];
      if (whole.every(({ oid }) => observation.copies.has(oid))) {
        const recorder = new Recorder((part) => {
          held.push(part);
          if ((length += part.length) > HELD_LENGTH) flush();
        });
        let again: string[] | undefined;
        const partsOf = async (): Promise<string[]> => {
          if (length <= HELD_LENGTH || again) return again ?? held;
          const parts: string[] = again = [];
          await recordRows(observation, new Recorder((part) => budget.spend(parts[parts.push(part) - 1]!.length)));
          return parts;
        };
        const changed = await record(observation, work, purpose, start.database, recorder, partsOf);
        // The application has its rows back before the parts are stored.
        if (purpose.kind === "rehearsal") await lease.connection.run(RESET);
        flush();
        return { changed, transaction: start.run.ids![0]! };
      }
      await lease.connection.execute("ROLLBACK");
    } catch (error) {
      if (length > HELD_LENGTH) throw error;
      await sleep(await contention.giveWay(error, lease.connection, notes));
    }
  }
}
