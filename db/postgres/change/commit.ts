/** A COMMIT that gets no clear answer may or may not have happened. The server knows which. */
import { setTimeout as sleep } from "node:timers/promises";
import { type Answer, failure } from "../../database.ts";
import { type Connection, DISCARD } from "../connection.ts";
import type { Pool } from "../pool.ts";

const SETTLE_MILLISECONDS = 10_000;
/** If the old session lives on, a COMMIT could still reach it. Ending it makes the answer final. */
const STATUS = `SELECT pg_xact_status($1::xid8),
  (SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE backend_xid = xid($1::xid8) AND usename = user)`;

export class LostCommit {
  constructor(readonly transaction: string) {}
}

export async function commit(connection: Connection, transaction: string): Promise<LostCommit | null> {
  const isSent = connection.isOpen;
  try {
    await connection.run([{ sql: "COMMIT" }, DISCARD]);
    return null;
  } catch (error) {
    if (!isSent) throw error;
    return new LostCommit(transaction);
  }
}

export async function settle(pool: Pool, { transaction }: LostCommit): Promise<Answer<null>> {
  for (const deadline = performance.now() + SETTLE_MILLISECONDS; performance.now() < deadline; await sleep(100)) {
    const rows = await pool.lend(undefined, ({ connection }) => connection.rows(STATUS, transaction)).catch(() => []);
    const status = rows[0]?.[0];
    if (status === "committed") return { ok: true, value: null };
    if (status === "aborted") {
      return failure(
        "database_unavailable",
        "The commit did not go through. Nothing was changed. Call again.",
      );
    }
  }
  return failure(
    "outcome_unknown",
    "The connection ended during the commit, and the server cannot be asked what became of it. " +
      `Read the table to see. The owner can run SELECT pg_xact_status('${transaction}').`,
  );
}
