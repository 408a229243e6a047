import type { AuditLog } from "../audit/log.ts";
import { randomId } from "../digest.ts";
import type { State } from "./state.ts";

/** What one destructive call removed or overwrote. The manifest and the parts are opaque here. */
export interface Copy {
  id: string;
  database: string;
  agent: string;
  summary: string;
  /** "unknown" from the intent until the commit is seen, and so for good after a crash between the two. */
  status: "writing" | "unknown" | "kept" | "restored";
  manifest: string;
  createdAt: number;
  expiresAt: number;
}

/** Puts a copy back into its database, or throws the reason. `beforeCommit` can call it off by throwing. */
export type Restorer = (
  database: string,
  copy: { manifest: string; parts(): Iterable<string> },
  beforeCommit: () => void,
) => void;

export class UndoStore {
  constructor(private readonly state: State, private readonly audit: AuditLog) {}

  /** Returns the new copy's id. */
  start(about: Pick<Copy, "database" | "agent" | "summary">, days: number): string {
    const [id, now] = [randomId("undo_", 6), Date.now()];
    const expiresAt = Math.round(now + days * 86_400_000);
    this.state.insert("copies", { id, ...about, status: "writing", createdAt: now, expiresAt });
    return id;
  }

  addPart(copy: string, part: string): void {
    this.state.insert("copy_parts", { copy, part });
  }

  complete(id: string, manifest: string): void {
    if (this.state.run("UPDATE copies SET status = 'unknown', manifest = ? WHERE id = ?", manifest, id) === 0) {
      throw new Error("the copy was purged while it was being written");
    }
  }

  mark(id: string, status: "kept" | "restored"): void {
    this.state.run("UPDATE copies SET status = ? WHERE id = ?", status, id);
  }

  discard(id: string): void {
    this.state.run("DELETE FROM copies WHERE id = ?", id);
  }

  /** Newest first. */
  list(): Copy[] {
    return this.state.all(
      "SELECT * FROM copies WHERE status <> 'writing' AND expiresAt > ? ORDER BY rowid DESC",
      Date.now(),
    );
  }

  /** Throws if there is none. */
  byId(id: string): Copy {
    const copy = this.list().find((copy) => copy.id === id);
    if (copy) return copy;
    throw new Error(
      `There is no copy ${id}: it may have expired or been purged. \`restore\` lists those that are kept.`,
    );
  }

  *parts(id: string): Generator<string> {
    const next = "SELECT rowid, part FROM copy_parts WHERE copy = ? AND rowid > ? ORDER BY rowid LIMIT 1";
    for (let row, after = 0; (row = this.state.get<{ rowid: number; part: string }>(next, id, after));) {
      yield row.part;
      after = row.rowid;
    }
  }

  /** Like a call that writes, a restore is on record before it commits. Throws the reason if it refuses. */
  restore(id: string, restorer: Restorer): Copy {
    const copy = this.byId(id);
    if (copy.status === "restored") {
      throw new Error(`${id} was restored already. \`restore ${id} --sql\` prints its rows.`);
    }
    const entry = { database: copy.database, undo_id: id, summary: `Restore: ${copy.summary}` };
    let intent: number | undefined;
    try {
      restorer(copy.database, { manifest: copy.manifest, parts: () => this.parts(id) }, () => {
        intent = this.state.transaction(() => {
          // A purge or another restore in the meantime could have left this one with only some of the rows.
          if (this.byId(id).status === "restored") throw new Error("it was restored in the meantime");
          return this.audit.append({ event: "intent", ...entry, outcome: "unknown" });
        });
      });
    } catch (error) {
      this.audit.append({ event: "restore", ...entry, outcome: "refused", intent });
      const next = `Nothing was changed. \`restore ${id} --sql\` prints the kept rows as SQL.`;
      throw new Error(`Cannot restore ${id}: ${(error as Error).message}. ${next}`);
    }
    this.state.transaction(() => {
      this.mark(id, "restored");
      this.audit.append({ event: "restore", ...entry, outcome: "executed", intent });
    });
    return copy;
  }

  purge(copies: Copy[]): void {
    this.state.transaction(() => {
      for (const { id, database, summary } of copies) {
        this.discard(id);
        this.audit.append({ event: "purge", database, undo_id: id, summary: `Purge the copy of: ${summary}` });
      }
    });
    this.state.scrub();
  }

  /** Erases what has expired, and what a crash left half written. */
  sweep(): void {
    const sql = "DELETE FROM copies WHERE expiresAt <= ?1 OR (status = 'writing' AND createdAt < ?1 - 86400000)";
    if (this.state.run(sql, Date.now()) > 0) this.state.scrub();
  }
}
