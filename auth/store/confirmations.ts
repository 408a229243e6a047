import {
  type Confirmation,
  type Draft,
  isHeld,
  isOpen,
  type Progress,
  type RequestState,
  type Result,
} from "./request.ts";
import type { State } from "./state.ts";

const DAY_MS = 86_400_000;
/** How long the page of a request lasts: one that changed something, and any other. */
const [RAN_DAYS, OTHER_DAYS] = [400, 30];
/** A process that works on a request says so more often than this. */
export const ALIVE_MS = 3000;
export const HEARTBEAT_MS = 500;

type OneCall = Pick<Confirmation, "connection" | "digest">;
type Ending = Partial<Pick<Confirmation, "outcome" | "note" | "endedBy" | "expiresAt">>;

const OPEN = "status IN ('waiting', 'approved')";

/**
 * One that was stopped with no result may have written, unless its outcome says that it did not. That of a script run
 * as written can end in the script's own words, and so is not believed.
 */
export const MAY_HAVE_WRITTEN = `(c.status IN ('done', 'undone') OR c.result NOTNULL
  OR (c.status = 'stopped' AND (coalesce(c.outcome, '') NOT GLOB '*Nothing was changed.'
    OR c.plan ->> '$.effect.unrehearsed' IS 'as_written')))`;

/** Time and the end of a grant close a request with nobody there to write that down. */
const SELECT = `
  SELECT c.*, CASE WHEN c.${OPEN} THEN CASE WHEN g.status <> 'granted' THEN 'withdrawn'
      WHEN min(c.expiresAt, coalesce(g.expiresAt, c.expiresAt)) <= ?1 THEN 'expired' END END AS lapsed,
    coalesce(g.expiresAt <= min(?1, c.expiresAt), 0) AS withGrant
  FROM confirmations AS c JOIN grants AS g ON g.id = c.connection`;

type Stored =
  & Omit<Confirmation, "plan" | "preview" | "result" | "progress">
  & Record<"plan" | "preview" | "result" | "progress", string | null>
  & {
    status: RequestState;
    lapsed: RequestState | null;
    withGrant: number;
  };

function read({ status, lapsed, withGrant, ...row }: Stored): Confirmation {
  const parse = <T>(text: string | null): T | undefined => text === null ? undefined : JSON.parse(text);
  const why = lapsed === "withdrawn"
    ? "The agent's access was revoked."
    : lapsed && withGrant
    ? "The agent's access ended."
    : null;
  return {
    ...row,
    ...{ plan: parse(row.plan), preview: parse(row.preview), result: parse(row.result), progress: parse(row.progress) },
    ...{
      unattended: !!row.unattended,
      delivered: !!row.delivered,
      state: lapsed ?? status,
      outcome: why ?? row.outcome,
    },
  };
}

export class Confirmations {
  constructor(private readonly state: State) {}

  /** Returns false, and leaves it as it is, if it is known already. */
  add(
    draft: Draft,
    id: string,
    link: string,
    expiresAt: number,
    status: "waiting" | "rehearsing" = "waiting",
  ): boolean {
    const { connection, tool, digest, summary, argumentsKey, copy } = draft;
    const [plan, preview] = [draft.plan, draft.preview].map((value) => value ? JSON.stringify(value) : null);
    this.forgetRehearsal(id);
    return this.state.insert("confirmations", {
      ...{ id, connection, tool, digest, summary, argumentsKey, copy, link, expiresAt, status },
      ...{ plan: plan!, preview: preview!, aimKey: "", createdAt: Date.now(), aliveUntil: Date.now() + ALIVE_MS },
    });
  }

  /** Also one that was taken for dead, and whose process was only slow. */
  forgetRehearsal(id: string): void {
    const sql =
      "DELETE FROM confirmations WHERE id = ? AND status IN ('rehearsing', 'failed') AND link = '' AND plan ISNULL";
    this.state.run(sql, id);
  }

  failRehearsal(id: string, outcome: string): void {
    const sql =
      "UPDATE confirmations SET status = 'failed', outcome = ?, endedAt = ? WHERE id = ? AND status = 'rehearsing'";
    this.state.run(sql, outcome, Date.now(), id);
  }

  byId(id: string | undefined): Confirmation | undefined {
    return this.#select("c.id = ?2", id ?? "")[0];
  }

  /** The request whose change has this copy. */
  byCopy(copy: string): Confirmation | undefined {
    return this.#select("c.copy = ?2 ORDER BY c.rowid DESC", copy)[0];
  }

  /** The latest that one call had opened by then. */
  byCall({ connection, digest }: OneCall, time: number): Confirmation | undefined {
    const condition = "c.digest = ?2 AND +c.connection = ?3 AND c.createdAt <= ?4 ORDER BY c.createdAt DESC LIMIT 1";
    return this.#select(condition, digest, connection, BigInt(time))[0];
  }

  /** The latest of those that ended with nothing changed. */
  dropped(limit: number): Confirmation[] {
    return this.#select(
      `c.status IN ('waiting', 'approved', 'declined', 'withdrawn', 'failed', 'stopped') AND NOT ${MAY_HAVE_WRITTEN}
        AND (lapsed NOTNULL OR NOT c.${OPEN}) ORDER BY coalesce(c.endedAt, min(c.expiresAt, ?1)) DESC LIMIT ?2`,
      BigInt(limit),
    );
  }

  /** Newest first. */
  ofGrant(connection: string, offset: number, limit: number): Confirmation[] {
    return this.#select(
      "c.connection = ?2 ORDER BY c.rowid DESC LIMIT ?3 OFFSET ?4",
      connection,
      BigInt(limit),
      BigInt(offset),
    );
  }

  /** Those of one grant that are open, or declined and still held, newest first. */
  unsettled(connection: string): Confirmation[] {
    return this.#select(
      `c.connection = ?2 AND c.expiresAt > ?1 AND (c.${OPEN} OR c.status = 'declined') ORDER BY c.rowid DESC`,
      connection,
    )
      .filter((request) => isOpen(request) || isHeld(request));
  }

  /** The latest of one grant's with these arguments that is under way, or whose end the agent has yet to hear of. */
  unanswered(connection: string, argumentsKey: string): Confirmation | undefined {
    return this.#select(
      `c.connection = ?2 AND c.argumentsKey = ?3 AND (c.status = 'running' OR (c.unattended AND NOT c.delivered
        AND c.status IN ('approved', 'done', 'undone', 'stopped', 'failed'))) ORDER BY c.rowid DESC LIMIT 1`,
      connection,
      argumentsKey,
    )[0];
  }

  /** Those that wait for the human or for the agent, newest first, of one grant or of all. */
  open(connection?: string): Confirmation[] {
    return this.#select(
      `c.${OPEN} AND c.expiresAt > ?1 AND c.connection = coalesce(?2, c.connection) ORDER BY c.rowid DESC`,
      connection ?? null,
    ).filter(isOpen);
  }

  /** Those that a process is working on, was working on when it died, or should start on, oldest first. */
  active(of?: { database: string; source: string }): Confirmation[] {
    return this.#select(
      `c.status IN ('rehearsing', 'running', 'approved') AND (c.status <> 'approved' OR (c.unattended AND lapsed ISNULL))
        AND g.database = coalesce(?2, g.database) AND g.source = coalesce(?3, g.source) ORDER BY c.rowid`,
      of?.database ?? null,
      of?.source ?? null,
    );
  }

  approvalsOf(id: string): { person: string; passkey: string }[] {
    return this.state.all("SELECT person, passkey FROM approvals WHERE confirmation = ? ORDER BY rowid", id);
  }

  /**
   * Call this in a transaction. With `run`, the server commits it by itself once it has all its approvals. Returns
   * false if it is no longer waiting, or if this person has approved already.
   */
  approve(id: string, person: string, passkey: string, run: boolean): boolean {
    const known = this.byId(id);
    if (known?.state !== "waiting" || !this.state.insert("approvals", { confirmation: id, person, passkey })) {
      return false;
    }
    const status = this.approvalsOf(id).length >= known.plan!.approvals ? "approved" : "waiting";
    this.state.run(
      "UPDATE confirmations SET status = ?, unattended = max(unattended, ?), aliveUntil = 0 WHERE id = ?",
      status,
      Number(run),
      id,
    );
    return true;
  }

  /** Keeps other processes from starting on an approved one for a moment. Only `spend` decides who runs it. */
  claim(id: string): boolean {
    const sql =
      "UPDATE confirmations SET aliveUntil = ?1 + ?2 WHERE id = ?3 AND status = 'approved' AND aliveUntil < ?1";
    return this.state.quickTransaction(() => this.state.run(sql, Date.now(), ALIVE_MS, id) === 1);
  }

  /** One conditional UPDATE, so that of any number of processes only one uses an approval. */
  spend({ id, connection, digest, summary }: OneCall & Pick<Confirmation, "id" | "summary">): boolean {
    return this.state.run(
      `UPDATE confirmations SET status = 'running', aliveUntil = ?1 + ${ALIVE_MS}
       WHERE id = ?2 AND status = 'approved' AND expiresAt > ?1 AND connection = ?3 AND digest = ?4 AND summary = ?5`,
      ...[Date.now(), id, connection, digest, summary],
    ) === 1;
  }

  /** For one that the authority has spent. The hosted service may have made several links for one call. */
  start(id: string, { connection, digest }: OneCall): void {
    this.state.run(
      `UPDATE confirmations SET status = iif(id = ?1, 'running', 'withdrawn'), aliveUntil = ?2,
         outcome = iif(id = ?1, NULL, 'The same change was confirmed on another link.'), copy = iif(id = ?1, copy, NULL)
       WHERE connection = ?3 AND digest = ?4 AND ${OPEN}`,
      ...[id, Date.now() + ALIVE_MS, connection, digest],
    );
  }

  /** Says that this process is still at it. Returns who has asked it to stop, if anyone has. */
  keepAlive(id: string, progress: Progress | undefined, unattended: boolean): string | undefined {
    return this.state.quickTransaction(() =>
      this.state.get<{ endedBy: string | null }>(
        `UPDATE confirmations SET aliveUntil = ?, progress = ?, unattended = max(unattended, ?)
         WHERE id = ? AND status IN ('rehearsing', 'running') RETURNING endedBy`,
        ...[Date.now() + ALIVE_MS, progress ? JSON.stringify(progress) : null, Number(unattended), id],
      )?.endedBy ?? undefined
    );
  }

  /** Returns false if it is not running. */
  askToStop(id: string, by: string): boolean {
    return this.state.run(
      "UPDATE confirmations SET endedBy = ? WHERE id = ? AND status = 'running' AND endedBy ISNULL",
      by,
      id,
    ) === 1;
  }

  /** Closes every open request of one call. Returns false if there was none. */
  settle({ connection, digest }: OneCall, status: "declined" | "withdrawn", ending: Ending = {}): boolean {
    const { outcome = null, note = null, endedBy = null, expiresAt = null } = ending;
    const open = `connection = ? AND digest = ? AND ${OPEN}`;
    return this.state.quickTransaction(() => {
      // The rows of a declined one are needed until their marks have been taken.
      const copies =
        `UPDATE copies SET expiresAt = ? WHERE status = 'proposed' AND id IN (SELECT copy FROM confirmations WHERE ${open})`;
      this.state.run(copies, expiresAt ?? 0, connection, digest);
      return this.state.run(
        `UPDATE confirmations SET status = ?, expiresAt = coalesce(?, expiresAt), outcome = ?, note = ?, endedBy = ?,
           endedAt = ?, preview = NULL WHERE ${open}`,
        ...[status, expiresAt, outcome, note, endedBy, Date.now(), connection, digest],
      ) > 0;
    });
  }

  /** Says what became of one that was started. */
  conclude(id: string, status: "done" | "stopped" | "failed", outcome: string | null, result?: Result): void {
    this.state.run(
      `UPDATE confirmations SET status = ?1, outcome = ?2, result = ?3, copy = ?4, endedAt = ?5, progress = NULL,
         endedBy = iif(?1 = 'stopped', endedBy, NULL), preview = CASE WHEN ?4 NOTNULL THEN json_remove(preview, '$.seed')
           WHEN ?1 <> 'failed' AND preview ->> 'keptDays' > 0 THEN json_set(json_remove(preview, '$.seed'), '$.doubts', json('[]'))
         END WHERE id = ?6`,
      ...[status, outcome, result ? JSON.stringify(result) : null, result?.undo_id ?? null, Date.now(), id],
    );
  }

  relink(id: string, link: string): void {
    this.state.run("UPDATE confirmations SET link = ? WHERE id = ?", link, id);
  }

  markDelivered(id: string): void {
    this.state.run("UPDATE confirmations SET delivered = 1 WHERE id = ?", id);
  }

  markUndone(copy: string, isUndone: boolean): void {
    this.state.run(
      `UPDATE confirmations SET status = iif(?, 'undone', iif(result ->> 'stopped' ISNULL, 'done', 'stopped'))
       WHERE copy = ? AND status IN ('done', 'stopped', 'undone')`,
      ...[Number(isUndone), copy],
    );
  }

  /** The hashes by which a declined request's rows are known once the rows themselves are erased. */
  marksOf(id: string): Uint8Array | undefined {
    return this.state.get<{ marks: Uint8Array }>("SELECT marks FROM declined_rows WHERE confirmation = ?", id)?.marks;
  }

  keepMarks(id: string, marks: Uint8Array): void {
    this.state.insert("declined_rows", { confirmation: id, marks });
  }

  /** Call this after the copies have been swept. */
  sweep(): void {
    const now = Date.now();
    this.state.run(
      `UPDATE confirmations SET preview = NULL WHERE preview NOTNULL AND status <> 'running'
         AND NOT EXISTS (SELECT 1 FROM copies WHERE id = confirmations.copy)
         AND coalesce(endedAt + (preview ->> 'keptDays') * ${DAY_MS}, 0) <= ?`,
      now,
    );
    this.state.run(
      "DELETE FROM declined_rows WHERE (SELECT expiresAt FROM confirmations WHERE id = confirmation) < ?",
      now,
    );
    this.state.run(
      `DELETE FROM confirmations WHERE expiresAt < ? - iif(status IN ('done', 'undone', 'stopped'), ${RAN_DAYS}, ${OTHER_DAYS}) * ${DAY_MS}
         AND preview ISNULL`,
      now,
    );
  }

  #select(condition: string, ...params: (string | bigint | null)[]): Confirmation[] {
    return this.state.all<Stored>(`${SELECT} WHERE ${condition}`, Date.now(), ...params).map(read);
  }
}
