/** A COMMIT that gets no clear answer may or may not have happened. The server knows which. */
import { setTimeout as sleep } from "node:timers/promises";
import { type Answer, failure } from "../../database.ts";
import { type Connection, DISCARD, ServerError, type Text } from "../connection.ts";
import type { Pool } from "../pool.ts";

const SETTLE_MILLISECONDS = 10_000;
const NOT_YET_ISSUED = "22023";
/**
 * Changes whenever the server restarts. When one backend crashes the postmaster lives on, but the recovery that follows
 * resets the statistics.
 */
export const UPTIME = `concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()),
  extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()))`;
/** If the old session lives on, a COMMIT could still reach it. Ending it makes the answer final. A standby may lag. */
const STATUS = `
  SELECT pg_xact_status($1::xid8), ${UPTIME} = $2, (SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
    WHERE backend_xid = xid($1::xid8) AND usename = session_user AND ${UPTIME} = $2)
  WHERE NOT pg_is_in_recovery()`;

export class LostCommit {
  constructor(readonly transaction: string, readonly uptime: string) {}
}

export async function commit(connection: Connection, transaction: string): Promise<LostCommit | null> {
  // If the COMMIT fails, the reset after it is skipped, and a pooler would keep the session with its advisory locks.
  const [uptime] = (await connection.rows(`SELECT ${UPTIME}, pg_advisory_unlock_all()`))[0]!;
  const isSent = connection.isOpen;
  try {
    await connection.run([{ sql: "COMMIT" }, DISCARD]);
    return null;
  } catch (error) {
    if (!isSent) throw error;
    return new LostCommit(transaction, uptime!);
  }
}

/**
 * After a crash the server hands out again the ids that had not reached the disk. So "aborted" is true of this
 * transaction whichever one it speaks of, but "committed" is true only if the server has not restarted.
 */
async function askStatus(connection: Connection, { transaction, uptime }: LostCommit): Promise<Text> {
  let status: Text = null;
  const onRow = ([said, isSameRun]: Text[]): void => {
    status = said === "committed" && isSameRun !== "t" ? "unknown" : said!;
  };
  try {
    await connection.run([...connection.begin("READ ONLY"), { sql: STATUS, values: [transaction, uptime], onRow }]);
  } catch (error) {
    if (error instanceof ServerError && error.code === NOT_YET_ISSUED) return "aborted";
    throw error;
  }
  return status;
}

export async function settle(pool: Pool, lost: LostCommit): Promise<Answer<null>> {
  for (const deadline = performance.now() + SETTLE_MILLISECONDS; performance.now() < deadline; await sleep(100)) {
    const status = await pool.lend(undefined, ({ connection }) => askStatus(connection, lost)).catch(() => null);
    if (status === "committed") return { ok: true, value: null };
    if (status === "aborted") {
      return failure("database_unavailable", "The commit did not go through. Nothing was changed. Call again.");
    }
    if (status === "unknown") break;
  }
  return failure(
    "outcome_unknown",
    "The connection ended during the commit, and the server cannot say what became of it. Read the table to see.",
  );
}
