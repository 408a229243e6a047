/** How a change gets through beside an application that writes the same rows, at the least cost to that application. */
import { Rejection } from "../../rejection.ts";
import { Catalog, type Table } from "../catalog.ts";
import { type Connection, ServerError } from "../connection.ts";
import { causeOf, isCollision } from "../errors.ts";
import { wordsOf } from "../sql_text.ts";
import type { Notes } from "./work.ts";

const MAX_COLLISIONS = 20;
const COLLISIONS_BEFORE_LOCKING = 2;
/** Both are below the server's usual deadlock_timeout, so that in a deadlock it is this side that gives up. */
const [FIRST_WAIT_MS, LONGEST_WAIT_MS] = [50, 400];
const LOCK_NOT_AVAILABLE = "55P03";

/** The tables that a write to these seems to lead to. A miss costs only another attempt. */
async function tablesReached(catalog: Catalog, direct: Set<number>): Promise<Table[]> {
  const reached = new Set(direct);
  const tables: Table[] = [];
  // A Set visits what is added while it is walked.
  for (const oid of reached) {
    const relation = catalog.get(oid);
    if (relation?.kind !== "table") continue;
    const table = await catalog.table(relation);
    if (table.mayDelete) tables.push(table);
    const words = new Set(table.triggers.flatMap(({ body }) => wordsOf(body)));
    for (const { root, bareName } of catalog.relations) if (words.has(bareName)) reached.add(root);
  }
  return tables;
}

export class Contention {
  #wait: number;
  #waited = 0;
  #collisions = 0;
  #locked: string[] = [];

  constructor(isRehearsal: boolean) {
    this.#wait = isRehearsal ? FIRST_WAIT_MS : LONGEST_WAIT_MS;
  }

  /** To run at the start of an attempt, before its snapshot. */
  get statements(): string[] {
    return [
      `SET LOCAL lock_timeout = ${this.#wait}`,
      ...this.#locked.map((sql) => `LOCK TABLE ${sql} IN EXCLUSIVE MODE`),
    ];
  }

  /** Rolls back, and returns how long to pause before the next attempt. Throws if there is to be none. */
  async giveWay(error: unknown, connection: Connection, notes: Notes): Promise<number> {
    const cause = causeOf(error);
    if (!isCollision(error) && !(cause instanceof ServerError && cause.code === LOCK_NOT_AVAILABLE)) throw error;
    await connection.run([{ sql: "ROLLBACK" }, ...connection.begin("READ ONLY")]);
    if (!isCollision(error)) {
      const [patience] = await connection.rows("SELECT setting FROM pg_settings WHERE name = 'lock_timeout'");
      if ((this.#waited += this.#wait) >= Number(patience![0])) throw error;
      this.#wait = Math.min(2 * this.#wait, LONGEST_WAIT_MS);
    } else if (++this.#collisions === MAX_COLLISIONS) {
      throw new Rejection(
        "busy",
        "Other programs keep writing the same rows. Nothing was changed. Call again shortly.",
      );
    } else if (this.#collisions >= COLLISIONS_BEFORE_LOCKING) {
      // A row that is written all the time has always changed since the snapshot, unless writers wait for a moment.
      const catalog = await Catalog.load(connection);
      const direct = await catalog.tables([...notes.direct].flatMap((oid) => catalog.get(oid) ?? []));
      const children = this.#collisions > 2 * COLLISIONS_BEFORE_LOCKING
        ? direct.flatMap(({ foreignKeys }) => foreignKeys.map(({ table }) => table))
        : [];
      const tables = await tablesReached(catalog, notes.direct.union(new Set(children)));
      this.#locked = [...new Set([...this.#locked, ...tables.map(({ sql }) => sql)])];
    }
    await connection.execute("ROLLBACK");
    return Math.random() * (this.#collisions * 10 + this.#waited / 10);
  }
}
