/** Does the work once, and notes what the server says about it. */
import { hash } from "node:crypto";
import type { Run } from "../../change/manifest.ts";
import { BEYOND_REACH } from "../../change/statements.ts";
import { mentionsClock } from "../../change/times.ts";
import { forbidden, Rejection } from "../../rejection.ts";
import { VisibleSchema } from "../visible_schema.ts";
import type { Budget } from "./budget.ts";
import type { Copying } from "./copying.ts";
import { type Counts, readCounters, readFinalCounters, readLocks, writesBetween } from "./counters.ts";
import { type Definition, readDefinitions, type Redefinition, redefinitions } from "./definitions.ts";
import { type Row, RowReader } from "./rows.ts";
import { checkHidden } from "./triggers.ts";
import { checkRemainder, readRemainder } from "./unexplained.ts";
import type { Notes, Work } from "./work.ts";

/** The open transaction, and the database as it was when that began. */
export interface Start {
  /** Its oid, which tells it from a later one of the same name. */
  database: string;
  before: VisibleSchema;
  definitions: Definition[];
  copying: Copying;
  /** The rows that were read before the work, by table, because no other connection can read them afterwards. */
  copies: Map<number, Row[]>;
  budget: Budget;
  run: Pick<Run, "start" | "ids">;
  /** Lends a reader of the database as it was. */
  asItWas<T>(read: (reader: RowReader) => Promise<T>): Promise<T>;
}

/** All that is known once the work is done, before its rows are looked for. */
export interface Observation extends Start {
  after: VisibleSchema;
  reader: RowReader;
  notes: Notes;
  writes: Map<number, Counts>;
  redefinitions: Redefinition[];
  locked: Set<number>;
  blocked: Set<number>;
  run: Run;
}

/** `setseed` takes a number from -1 to 1. */
const seedOf = (text: string): string => `${hash("sha256", text, "buffer").readUIntBE(0, 6) / 2 ** 48}`;

async function reload({ connection, access }: VisibleSchema): Promise<VisibleSchema> {
  try {
    return await VisibleSchema.load(connection, access);
  } catch (error) {
    // Something that `hide` or `only` names is no longer there, or there is something new that they keep out.
    throw error instanceof Rejection && error.code === "database_unavailable" ? forbidden(BEYOND_REACH) : error;
  }
}

export async function observe(start: Start, work: Work, notes: Notes, seed: string): Promise<Observation> {
  const { before, definitions } = start;
  const { connection } = before;
  const { changesSchema } = work;
  const remainder = changesSchema && await readRemainder(connection);
  const counters = await readCounters(connection);
  const [first] = await connection.rows("SELECT setseed($1), random(), setseed($1)", seedOf(seed));
  await work.perform(before, notes);
  const final = await readFinalCounters(connection);
  // Behind a pooler the session's next user would otherwise go on with these numbers.
  const [last] = await connection.rows(
    "SELECT extract(epoch FROM clock_timestamp()) * 1000, random(), setseed($1)",
    seedOf(crypto.randomUUID()),
  );
  const after = changesSchema ? await reload(before) : before;
  const writes = writesBetween(counters, final, after.catalog, changesSchema);
  if (remainder) await checkRemainder(before, remainder);
  const { exclusive: locked, blocked, sequences } = await readLocks(connection, after.catalog);
  const reached = await after.catalog.tables(
    [...new Set([...writes.keys(), ...notes.direct])].flatMap((oid) => after.catalog.get(oid) ?? []),
  );
  await checkHidden(after, reached, writes);
  const sources = reached.flatMap((
    { columns, triggers },
  ) => [...columns.map(({ expression }) => expression ?? ""), ...triggers.map(({ body }) => body)]);
  const readsClock = mentionsClock([...notes.texts, ...sources]);
  return {
    ...{ ...start, after, notes, writes, locked, blocked },
    reader: new RowReader(connection),
    redefinitions: changesSchema ? redefinitions(definitions, await readDefinitions(connection, after.catalog)) : [],
    run: { ...start.run, end: Number(last![0]), readsClock, usesSeed: last![1] !== first![1], sequences },
  };
}
