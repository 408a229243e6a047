/** Moves the oldest records of the audit trail to a file, while the state file is being served. */
import { setTimeout as sleep } from "node:timers/promises";
import { annotate, type IsOver } from "../audit/checkpoint.ts";
import { type Head, MAX_HEAD_DISTANCE } from "../audit/record.ts";
import { Verifier } from "../audit/verify.ts";
import { canonical, digestOf } from "../digest.ts";
import { utc } from "../text.ts";
import { writeNewFile } from "./new_file.ts";
import type { State } from "./state.ts";
import type { Store } from "./store.ts";

/** Few enough that a call which waits for the lock hardly notices. */
const ROWS_AT_ONCE = 500;
const PAUSE_MS = 5;
/** A call that began in its grant's last moment is recorded after that. */
const LATE_CALL_MS = 86_400_000;

/** Deletes the records that are in an archive. It also finishes the work of a run that was cut short. */
export async function dropArchived({ state, audit }: Store): Promise<void> {
  const sql =
    `DELETE FROM audit WHERE seq IN (SELECT seq FROM audit WHERE seq <= ? ORDER BY seq LIMIT ${ROWS_AT_ONCE})`;
  const { seq } = audit.archived();
  while (state.quickTransaction(() => state.run(sql, seq)) > 0) await sleep(PAUSE_MS);
}

/** Writes the records up to the first that is not before `time`, and hands them on. */
function* copyOlder(pages: Iterable<string[]>, time: string, path: string): Generator<string[]> {
  // A damaged record counts as old, so that the verifier meets it.
  const isNewer = (line: string): boolean => (/"time":"([^"]+)"/.exec(line)?.[1] ?? "") >= time;
  // The last line gets a mark, so each is held back until the next has come.
  let held: string[] = [];
  for (const page of pages) {
    const end = page.findIndex(isNewer);
    const lines = [...held, ...end < 0 ? page : page.slice(0, end)];
    held = lines.splice(-1);
    yield written(lines, path);
    if (end >= 0) break;
  }
  yield written(held.map((line) => annotate(line, "continued", "true")), path);
}

function written(lines: string[], path: string): string[] {
  // Deno's `appendFileSync` would open the file to everyone.
  Deno.writeTextFileSync(path, lines.map((line) => `${line}\n`).join(""), { append: true });
  return lines;
}

/** The heads before `last` over which the records after `after` were signed. */
function signedHeads(state: State, last: number, after: number): Head[] {
  return state.all(
    `SELECT record ->> '$.proof.head.seq' AS seq, record ->> '$.proof.head.hash' AS hash FROM audit AS a
     WHERE a.seq > ?1 AND a.seq <= ?2 + ${MAX_HEAD_DISTANCE}
     AND iif(instr(record, '"proof":') AND json_valid(record), record ->> '$.proof.head.seq' < ?2)`,
    after,
    last,
  );
}

/** The oldest intent that a look at the database may yet settle, for which its record is needed. */
function oldestOpenIntent(state: State): { seq: number; time: string } | undefined {
  return state.get(
    `SELECT seq, record ->> 'time' AS time FROM open_commits JOIN audit ON seq = intent
     WHERE copy IN (SELECT id FROM copies) ORDER BY seq`,
  );
}

/**
 * `pages` are the audit log's own. Returns the first and last record that were moved, and the open intent at which it
 * stopped early, if it did. Throws why none was moved.
 */
export async function archive(
  store: Store,
  pages: Iterable<string[]>,
  before: Date,
  path: string,
): Promise<{ first: number; last: Head; stoppedAt?: number }> {
  const { state, audit, grants } = store;
  const [start, earlier] = [audit.head().seq, audit.archived().seq];
  const verifier = new Verifier({ mayContinue: true });
  const wanted = new Date(Math.min(+before, Date.now())).toISOString();
  const intent = oldestOpenIntent(state);
  const open = intent && intent.time < wanted ? intent : undefined;
  await dropArchived(store);
  const last = await writeNewFile(path, async (draft) => {
    const finding = await verifier.read(copyOlder(pages, open?.time ?? wanted, draft));
    if (!finding.ok) throw new Error(`${finding.problem} Nothing was moved. Keep the state file as evidence.`);
    if (finding.head.seq > earlier) return finding.head;
    if (open) throw new Error(`Record ${open.seq} begins a change that is running or in doubt. Nothing was moved.`);
    throw new Error(`No record here is from before ${utc(+before)}, so there is nothing to move.`);
  });
  try {
    const { time } = state.get<{ time: string }>(
      "SELECT record ->> 'time' AS time FROM audit WHERE seq = ?",
      last.seq,
    )!;
    const over = new Set(grants.endedBefore(Date.parse(time) - LATE_CALL_MS));
    // Without its grant a later call is just as bad, and the checkpoint names nobody who has left.
    const isOver: IsOver = ({ connection, revoked, authority }) =>
      over.has(connection) || (revoked === true && authority === "local");
    const seen = audit.head().seq;
    const heads = signedHeads(state, last.seq, last.seq);
    state.transaction(() => {
      const forgot = state.get(`SELECT 1 FROM audit WHERE seq > ? AND instr(record, '"event":"forget"')`, start);
      if (forgot || audit.archived().seq !== earlier) {
        throw new Error("another `forget` or `audit archive` ran meanwhile");
      }
      const checkpoint = verifier.checkpoint([...heads, ...signedHeads(state, last.seq, seen)], isOver);
      state.setNote("archived", canonical(last));
      state.setNote("checkpoint", canonical(checkpoint));
      const summary = `Move the records ${earlier + 1} to ${last.seq} to ${path}`;
      audit.append({ event: "archive", archived: last, digest: digestOf(checkpoint), summary });
    });
  } catch (error) {
    Deno.removeSync(path);
    throw new Error(`Nothing was moved: ${(error as Error).message}. Try again.`);
  }
  await dropArchived(store);
  return { first: earlier + 1, last, stoppedAt: open?.seq };
}
