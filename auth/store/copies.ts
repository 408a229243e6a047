import {
  type KeptCopy,
  type PartKind,
  readManifest,
  readRows,
  type Recorded,
  type RowChange,
} from "../../db/database.ts";
import type { AuditLog } from "../audit/log.ts";
import type { State } from "./state.ts";

const DAY_MS = 86_400_000;
/** Erasing overwrites, so a large copy goes a few parts at a time, with calls in between. */
const PARTS_ERASED_AT_ONCE = 20;
export const KEPT = "status IN ('unknown', 'kept', 'restored') AND expiresAt > ?";

/** The rows of one change, before and after. */
export interface Copy {
  id: string;
  database: string;
  source: string;
  agent: string;
  connection: string | null;
  tool: string | null;
  summary: string;
  /**
   * "proposed" while it is a rehearsal under review. "unknown" from the intent until the commit is seen, or until
   * a look at the database has settled it after a crash.
   */
  status: "writing" | "proposed" | "unknown" | "kept" | "restored";
  /** The copy of the change that this one reverses. */
  undoes: string | null;
  manifest: string;
  createdAt: number;
  expiresAt: number;
}

/** One transaction of a change in batches. */
export interface Batch extends KeptCopy {
  number: number;
}

/** Some rows of one table and kind. `start` is the number of the first. */
export interface StoredPart {
  start: number;
  count: number;
  read(): string;
}

export class Copies {
  constructor(private readonly state: State, private readonly audit: AuditLog) {}

  /** Call this with the intent of the change. */
  promote(id: string, summary: string, days: number, undoes: string | undefined): void {
    const sql = `UPDATE copies SET status = 'unknown', summary = ?, createdAt = ?, expiresAt = ?, undoes = ?
      WHERE id = ? AND status = 'proposed'`;
    if (this.state.run(sql, summary, Date.now(), Math.round(Date.now() + days * DAY_MS), undoes ?? null, id) === 1) {
      return;
    }
    throw new Error("the copy was purged while it was being written");
  }

  /** Keeps a rehearsal's rows for as long as its link is open. */
  holdUntil(id: string, time: number): void {
    this.state.run("UPDATE copies SET expiresAt = max(expiresAt, ?) WHERE id = ? AND status = 'proposed'", time, id);
  }

  mark(id: string, status: "kept" | "restored"): void {
    this.state.run("UPDATE copies SET status = ? WHERE id = ?", status, id);
  }

  /** It is gone for every reader at once. If this process ends before all of it is erased, a sweep does the rest. */
  discard(id: string): void {
    if (this.eraseSome(id)) return;
    Deno.unrefTimer(setTimeout(() => Promise.try(() => this.discard(id)).catch(() => {}), 5));
  }

  /** One step of `discard`. Returns whether all of it is gone. */
  eraseSome(id: string): boolean {
    const { state } = this;
    const some = `SELECT rowid FROM copy_parts WHERE copy = ? LIMIT ${PARTS_ERASED_AT_ONCE}`;
    return state.quickTransaction(() => {
      state.run("UPDATE copies SET expiresAt = 0 WHERE id = ?", id);
      return state.run(`DELETE FROM copy_parts WHERE rowid IN (${some})`, id) < PARTS_ERASED_AT_ONCE &&
        state.run("DELETE FROM copies WHERE id = ?", id) >= 0;
    });
  }

  /** The copies of the changes that undid this one, newest first. An undo in batches may have taken several. */
  undosOf(id: string): Copy[] {
    const sql = `SELECT * FROM copies WHERE ${KEPT} AND undoes = ? ORDER BY createdAt DESC, rowid DESC`;
    return this.state.all(sql, Date.now(), id);
  }

  /** A restored change is in effect again once its undo is undone, and so on down the chain. */
  isUndone({ id, status }: Pick<Copy, "id" | "status">): boolean {
    return status === "restored" && !this.undosOf(id).some((undo) => this.isUndone(undo));
  }

  /** The latest step in the chain of undos that starts at this change. */
  lastUndoOf(id: string): Copy | undefined {
    const undos = this.undosOf(id);
    const undo = undos.find((undo) => this.isUndone(undo)) ?? undos[0];
    return (undo?.status === "restored" && this.lastUndoOf(undo.id)) || undo;
  }

  /** How many undos lead from the first change to this one. Returns nothing if a copy on the way is gone. */
  depthOf({ undoes }: Pick<Copy, "undoes">): number | undefined {
    if (!undoes) return 0;
    const earlier = this.kept(undoes);
    const depth = earlier && this.depthOf(earlier);
    return depth === undefined ? undefined : depth + 1;
  }

  /** The copies of changes that ran, newest first, of one source or of all. */
  list(of?: Pick<Copy, "database" | "source">, offset: number = 0, limit: number = -1): Omit<Copy, "manifest">[] {
    return this.state.all(
      `SELECT id, database, source, agent, connection, tool, summary, status, undoes, createdAt, expiresAt FROM copies
       WHERE ${KEPT} AND database = coalesce(?, database) AND source = coalesce(?, source)
       ORDER BY createdAt DESC, rowid DESC LIMIT ? OFFSET ?`,
      ...[Date.now(), of?.database ?? null, of?.source ?? null, BigInt(limit), BigInt(offset)],
    );
  }

  /** The copy of a change that ran. */
  kept(id: string): Copy | undefined {
    return this.state.get(`SELECT * FROM copies WHERE ${KEPT} AND id = ?`, Date.now(), id);
  }

  /** That, or the rows of a rehearsal. */
  byId(id: string | null): Copy | undefined {
    return this.state.get(
      "SELECT * FROM copies WHERE id = ? AND status <> 'writing' AND expiresAt > ?",
      id,
      Date.now(),
    );
  }

  contentOf({ id, manifest }: Copy): KeptCopy {
    return { manifest, parts: () => this.#parts(id, "SELECT rowid FROM copy_parts WHERE copy = ? ORDER BY rowid") };
  }

  /** In the order in which they ran, without those that have been undone. A change in one transaction has none. */
  batchesOf(id: string): Batch[] {
    const parts = "SELECT rowid FROM copy_parts WHERE copy = ? AND batch = ? AND kind <> 'skipped' ORDER BY rowid";
    return this.state.all<{ number: number; manifest: string }>(
      "SELECT batch AS number, manifest FROM copy_batches WHERE copy = ? AND NOT undone ORDER BY batch",
      id,
    ).map((batch) => ({ ...batch, parts: () => this.#parts(id, parts, batch.number) }));
  }

  markBatchUndone(id: string, batch: number): void {
    this.state.run("UPDATE copy_batches SET undone = 1 WHERE copy = ? AND batch = ?", id, batch);
  }

  /** Returns nothing if the rows have been erased. */
  recorded(id: string | null): Recorded | undefined {
    const copy = this.byId(id);
    return copy && { manifest: readManifest(copy.manifest), rows: (...where) => this.rows(copy.id, ...where) };
  }

  /** Some of one table's rows of one kind, reading only the parts that hold them. */
  *rows(
    id: string,
    layout: number,
    kind: PartKind,
    offset: number = 0,
    limit: number = Infinity,
  ): Generator<RowChange> {
    for (const { start, count, read } of this.partsOf(id, layout, kind)) {
      if (start + count > offset && start < offset + limit) {
        yield* readRows(read()).slice(Math.max(0, offset - start), offset + limit - start);
      }
    }
  }

  partsOf(id: string, layout: number, kind: PartKind): StoredPart[] {
    const sql = "SELECT rowid, count FROM copy_parts WHERE copy = ? AND layout = ? AND kind = ? ORDER BY rowid";
    let end = 0;
    return this.state.all<{ rowid: number; count: number }>(sql, id, layout, kind)
      .map(({ rowid, count }) => ({ start: (end += count) - count, count, read: () => this.#part(id, rowid) }));
  }

  /** With no id, erases every copy, whatever state a crash left it in, and the rows of requests that are waiting. */
  purge(id?: string): number {
    const count = this.state.transaction(() => {
      const doomed = this.list().filter((copy) => id === undefined || copy.id === id);
      for (const { id, database, source, summary } of doomed) {
        this.audit.append({
          event: "purge",
          database,
          source: source || undefined,
          undo_id: id,
          summary: `Purge the copy of: ${summary}`,
        });
      }
      if (id === undefined) {
        this.state.run(
          `UPDATE confirmations SET status = 'withdrawn', preview = NULL, outcome = 'The owner purged its rows.'
          WHERE status IN ('waiting', 'approved')`,
        );
      }
      this.state.run("UPDATE confirmations SET preview = NULL WHERE copy IS coalesce(?, copy)", id ?? null);
      return this.state.run("DELETE FROM copies WHERE id = coalesce(?, id)", id ?? null);
    });
    this.state.scrub();
    return count;
  }

  /** Erases what has expired, and what a crash left half written. */
  sweep(): void {
    const sql = "SELECT id FROM copies WHERE expiresAt <= ?1 OR (status = 'writing' AND createdAt < ?1 - 7200000)";
    const doomed = this.state.all<{ id: string }>(sql, Date.now());
    if (doomed.length === 0) return;
    this.state.quickTransaction(() => doomed.forEach(({ id }) => this.discard(id)));
    this.state.scrub();
  }

  *#parts(id: string, sql: string, ...more: number[]): Generator<string> {
    const all = this.state.all<{ rowid: number }>(sql, id, ...more);
    if (!this.byId(id)) throw new Error("the copy was purged before it could be read");
    for (const { rowid } of all) yield this.#part(id, rowid);
  }

  /** Throws if the copy has been purged, so that nothing goes ahead with only some of its rows. */
  #part(id: string, rowid: number): string {
    const found = this.state.get<{ part: string }>(
      "SELECT part FROM copy_parts WHERE rowid = ? AND copy = ?",
      rowid,
      id,
    );
    if (found) return found.part;
    throw new Error("the copy was purged while it was being read");
  }
}
