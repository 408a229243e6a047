/** Does a change in a transaction, the same way for the rehearsal and for the commit, and leaves it open. */
import { setTimeout as sleep } from "node:timers/promises";
import { Recorder } from "../../change/recorder.ts";
import type { Access, Changed } from "../../database.ts";
import { RESET } from "../connection.ts";
import type { Lease } from "../pool.ts";
import { checkRole } from "../role.ts";
import { quoteText } from "../sql_text.ts";
import { describe, isDescribed } from "../unrehearsed/described.ts";
import { LONG_SECONDS } from "../unrehearsed/description.ts";
import { reportLocks } from "../unrehearsed/lock_report.ts";
import { VisibleSchema } from "../visible_schema.ts";
import { Budget } from "./budget.ts";
import { Contention } from "./contention.ts";
import { Copying } from "./copying.ts";
import { readDefinitions } from "./definitions.ts";
import { type Purpose, record } from "./findings.ts";
import { observe, type Start } from "./observe.ts";
import { recordRows } from "./outcome.ts";
import { RowReader } from "./rows.ts";
import { tablesToCopy } from "./unreadable.ts";
import { Notes, type Work } from "./work.ts";

const ISOLATION = "ISOLATION LEVEL REPEATABLE READ";
const PATIENT = [`SET LOCAL statement_timeout = '${LONG_SECONDS}s'`];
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
  copying: Copying,
  locks: string[],
  budget: Budget,
): Promise<Start & { database: string }> {
  const { connection } = lease;
  await connection.run([...connection.begin(ISOLATION), ...locks.map((sql) => ({ sql }))]);
  const [snapshot, database, now, ...ids] = (await connection.rows(START))[0] as [string, string, ...string[]];
  await checkRole(connection, access);
  const before = await VisibleSchema.load(connection, access);
  const definitions = work.changesSchema ? await readDefinitions(connection, before.catalog) : [];
  const copies = await copying.read(new RowReader(connection), before.catalog, budget);
  await work.prepare?.(before, budget);
  return {
    ...{ before, definitions, copying, copies, budget, database },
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
  const isRehearsal = purpose.kind === "rehearsal";
  const [contention, copying] = [new Contention(isRehearsal), new Copying()];
  const patience = purpose.rehearsed ? PATIENT : [];
  // What takes long must run only once, so the work as it was rehearsed finds out what to copy.
  for (let current = purpose.rehearsed ?? work, length = 0;; length = 0) {
    using budget = new Budget();
    const [notes, held] = [new Notes(), [] as string[]];
    const flush = (): void => held.splice(0).forEach((part) => keep?.(part));
    try {
      const locks = [...patience, ...contention.statements, ...copying.locks(isRehearsal)];
      const start = await begin(lease, access, current, copying, locks, budget);
      if (isRehearsal) await lease.connection.execute("SAVEPOINT start");
      const observation = await observe(start, current, notes, purpose.seed);
      const needs = work.changesSchema ? await tablesToCopy(observation) : [];
      const isFinal = current === work;
      current = work;
      if (await copying.extend(lease.connection, needs, start.run.ids![0]!)) continue;
      if (isFinal) {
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
        let changed = await record(observation, work, purpose, start.database, recorder, partsOf);
        if (purpose.rehearsed || isDescribed(observation)) {
          changed = describe(changed, observation, start.database);
        }
        // The application has its rows back before the parts are stored.
        if (isRehearsal) await lease.connection.run(RESET);
        if (isRehearsal && work.changesSchema) changed.warnings.push(...await reportLocks(observation));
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
