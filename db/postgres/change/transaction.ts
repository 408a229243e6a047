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
import { HeldParts } from "./held_parts.ts";
import { type Observation, observe, type Start } from "./observe.ts";
import { RowReader } from "./rows.ts";
import { tablesToCopy } from "./unreadable.ts";
import { Notes, type Work } from "./work.ts";

const ISOLATION = "ISOLATION LEVEL REPEATABLE READ";
const PATIENT = `SET LOCAL statement_timeout = '${LONG_SECONDS}s'`;
/** Taking the id now makes every row that this transaction writes younger than any other that it can see. */
const START = `
  SELECT pg_export_snapshot(), oid, extract(epoch FROM now()) * 1000, pg_current_xact_id(), pg_backend_pid(), inet_client_port()
  FROM pg_database WHERE datname = current_database()`;

async function begin(
  lease: Lease,
  access: Access,
  work: Work,
  copying: Copying,
  first: string[],
  budget: Budget,
): Promise<Start> {
  const { connection } = lease;
  await connection.run([...connection.begin(ISOLATION), ...first.map((sql) => ({ sql }))]);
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

async function conclude(observation: Observation, work: Work, purpose: Purpose, parts: HeldParts): Promise<Changed> {
  const recorder = new Recorder((part) => parts.add(part));
  const found = await record(observation, work, purpose, recorder, () => parts.all(observation));
  const changed = purpose.rehearsed || isDescribed(observation) ? describe(found, observation) : found;
  if (purpose.kind === "rehearsal") {
    // The application has its rows back before the parts are stored.
    await observation.before.connection.run(RESET);
    if (work.changesSchema) changed.warnings.push(...await reportLocks(observation));
  }
  parts.flush();
  return changed;
}

/** Nothing reaches `keep` from an attempt that is given up. */
export async function makeChange(
  lease: Lease,
  access: Access,
  work: Work,
  purpose: Purpose,
  keep?: (part: string) => void,
): Promise<{ changed: Changed; transaction: string }> {
  const { connection } = lease;
  const isRehearsal = purpose.kind === "rehearsal";
  const [contention, copying] = [new Contention(isRehearsal), new Copying()];
  // What takes long must run only once, so the work as it was rehearsed finds out what to copy.
  for (let current = purpose.rehearsed ?? work;;) {
    using budget = new Budget();
    const [notes, parts] = [new Notes(), new HeldParts(keep)];
    try {
      const first = [...purpose.rehearsed ? [PATIENT] : [], ...contention.statements, ...copying.locks(isRehearsal)];
      const start = await begin(lease, access, current, copying, first, budget);
      const transaction = start.run.ids![0]!;
      if (isRehearsal) await connection.execute("SAVEPOINT start");
      const observation = await observe(start, current, notes, purpose.seed);
      const needs = work.changesSchema ? await tablesToCopy(observation) : [];
      if (!await copying.extend(connection, needs, transaction)) {
        if (current === work) return { changed: await conclude(observation, work, purpose, parts), transaction };
        await connection.execute("ROLLBACK");
      }
      current = work;
    } catch (error) {
      if (parts.hasLetGo) throw error;
      await sleep(await contention.giveWay(error, connection, notes));
    }
  }
}
