import { type KeptCopy, type Manifest, readHeader, readRows, type RowChange } from "../../db/database.ts";
import type { AuditLog } from "../audit/log.ts";
import { randomId } from "../digest.ts";
import type { State } from "./state.ts";

/** Parts wait in memory up to this length, so that a small change and its record are one write to disk. */
const BUFFER_LENGTH = 2_000_000;
const DAY_MS = 86_400_000;
const KEPT = "status IN ('unknown', 'kept', 'restored') AND expiresAt > ?";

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
   * "proposed" while it is a rehearsal under review. "unknown" from the intent until the commit is seen, and so for
   * good after a crash between the two.
   */
  status: "writing" | "proposed" | "unknown" | "kept" | "restored";
  manifest: string;
  createdAt: number;
  expiresAt: number;
}

export type Origin = Pick<Copy, "database" | "source" | "agent" | "connection" | "tool">;

/** Takes the parts of a change as they come. */
export class CopyWriter {
  readonly id = randomId("undo_", 6);
  #parts: string[] = [];
  #buffered = 0;
  #length = 0;

  /** Parts past `maxLength` are dropped, and the copy is then not `whole`. */
  constructor(private readonly state: State, private readonly origin: Origin, private readonly maxLength: number) {}

  get whole(): boolean {
    return this.#length <= this.maxLength;
  }

  readonly keep = (part: string): void => {
    this.#length += part.length;
    if (!this.whole) return;
    this.#parts.push(part);
    if ((this.#buffered += part.length) > BUFFER_LENGTH) this.#flush();
  };

  /** Makes it a proposed copy, which `Copies.promote` turns into a kept one. */
  finish(manifest: Manifest, expiresAt: number): void {
    this.state.quickTransaction(() => {
      this.#flush();
      const sql = "UPDATE copies SET status = 'proposed', manifest = ?, expiresAt = ? WHERE id = ?";
      this.state.run(sql, JSON.stringify(manifest), expiresAt, this.id);
    });
  }

  discard(): void {
    if (this.#started) this.state.run("DELETE FROM copies WHERE id = ? AND status IN ('writing', 'proposed')", this.id);
  }

  #started = false;

  /** After a purge in the meantime the foreign key fails, so a copy is never kept with parts missing. */
  #flush(): void {
    const { id, origin, state } = this;
    state.quickTransaction(() => {
      const [createdAt, expiresAt] = [Date.now(), Date.now() + DAY_MS];
      if (!this.#started) {
        state.insert("copies", { id, ...origin, summary: "", status: "writing", createdAt, expiresAt });
      }
      for (const part of this.#parts) {
        const { table: layout, kind, count } = readHeader(part);
        state.insert("copy_parts", { copy: id, part, layout, kind, count });
      }
    });
    [this.#parts, this.#buffered, this.#started] = [[], 0, true];
  }
}

export class Copies {
  constructor(private readonly state: State, private readonly audit: AuditLog) {}

  write(origin: Origin, maxLength: number = Infinity): CopyWriter {
    return new CopyWriter(this.state, origin, maxLength);
  }

  /** Call this with the intent of the change. */
  promote(id: string, summary: string, days: number): void {
    const sql =
      "UPDATE copies SET status = 'unknown', summary = ?, createdAt = ?, expiresAt = ? WHERE id = ? AND status = 'proposed'";
    if (this.state.run(sql, summary, Date.now(), Math.round(Date.now() + days * DAY_MS), id) === 1) return;
    throw new Error("the copy was purged while it was being written");
  }

  /** Keeps a rehearsal's rows for as long as its link is open. */
  holdUntil(id: string, time: number): void {
    this.state.run("UPDATE copies SET expiresAt = max(expiresAt, ?) WHERE id = ? AND status = 'proposed'", time, id);
  }

  mark(id: string, status: "kept" | "restored"): void {
    this.state.run("UPDATE copies SET status = ? WHERE id = ?", status, id);
  }

  discard(id: string): void {
    this.state.run("DELETE FROM copies WHERE id = ?", id);
  }

  /** The copies of changes that ran, newest first, of one source or of all. */
  list(of?: Pick<Copy, "database" | "source">, offset: number = 0, limit: number = -1): Omit<Copy, "manifest">[] {
    return this.state.all(
      `SELECT id, database, source, agent, connection, tool, summary, status, createdAt, expiresAt FROM copies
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

  /** Reading a part throws if the copy has been purged, so an undo never goes ahead with some of its rows. */
  contentOf({ id, manifest }: Copy): KeptCopy {
    const { state } = this;
    return {
      manifest,
      *parts(): Generator<string> {
        for (
          const { rowid } of state.all<{ rowid: number }>(
            "SELECT rowid FROM copy_parts WHERE copy = ? ORDER BY rowid",
            id,
          )
        ) {
          const found = state.get<{ part: string }>(
            "SELECT part FROM copy_parts WHERE rowid = ? AND copy = ?",
            rowid,
            id,
          );
          if (!found) throw new Error("the copy was purged while it was being read");
          yield found.part;
        }
      },
    };
  }

  /** Some of one table's rows of one kind, reading only the parts that hold them. */
  *rows(id: string, layout: number, kind: string, offset: number = 0, limit: number = Infinity): Generator<RowChange> {
    const sql = "SELECT rowid, count FROM copy_parts WHERE copy = ? AND layout = ? AND kind = ? ORDER BY rowid";
    let start = 0;
    for (const { rowid, count } of this.state.all<{ rowid: number; count: number }>(sql, id, layout, kind)) {
      if (start + count > offset && start < offset + limit) {
        const { part } = this.state.get<{ part: string }>("SELECT part FROM copy_parts WHERE rowid = ?", rowid)!;
        yield* readRows(part).slice(Math.max(0, offset - start), offset + limit - start);
      }
      start += count;
    }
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
      return this.state.run("DELETE FROM copies WHERE id = coalesce(?, id)", id ?? null);
    });
    this.state.scrub();
    return count;
  }

  /** Erases what has expired, and what a crash left half written. */
  sweep(): void {
    const sql = "DELETE FROM copies WHERE expiresAt <= ?1 OR (status = 'writing' AND createdAt < ?1 - 7200000)";
    if (this.state.run(sql, Date.now()) > 0) this.state.scrub();
  }
}
