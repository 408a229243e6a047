/**
 * A change is on record before it commits, and its outcome afterwards. In between it is listed here, so that after a
 * crash somebody knows to look. An agent's change, an insert and the owner's restore all go this way.
 */
import type { AuditLog } from "../audit/log.ts";
import type { Entry } from "../audit/record.ts";
import { ALIVE_MS, type Confirmations } from "./confirmations.ts";
import type { Copies } from "./copies.ts";
import type { RowHistory } from "./row_history.ts";
import type { State } from "./state.ts";

export interface OpenCommit {
  /** The `seq` of its intent. */
  intent: number;
  database: string;
  source: string;
  /** Its rows, and whether they are to be kept afterwards. */
  copy: string | null;
  keeps: number;
  undoes: string | null;
  confirmation: string | null;
  aliveUntil: number;
  /** For batches: the latest of `copy`, which alone is in doubt, and the one of `undoes` that it reverses. */
  batch: number | null;
  undoesBatch: number | null;
}

export interface Intent {
  copy?: string;
  /** How long to keep the copy, if at all. */
  days?: number;
  undoes?: string;
}

export class Commits {
  constructor(
    private readonly state: State,
    private readonly audit: AuditLog,
    private readonly copies: Copies,
    private readonly confirmations: Confirmations,
    private readonly history: RowHistory,
  ) {}

  /** Call this inside `State.transaction`. Returns the `seq` of the intent. */
  open(entry: Entry, { copy, days, undoes }: Intent): number {
    if (days) this.copies.promote(copy!, entry.summary!, days, undoes);
    const intent = this.audit.append({ ...entry, event: "intent", outcome: "unknown" });
    this.state.insert("open_commits", {
      ...{ intent, database: entry.database!, source: entry.source ?? "", copy: copy ?? null, keeps: Number(!!days) },
      ...{ undoes: undoes ?? null, confirmation: entry.confirmation ?? null, aliveUntil: Date.now() + ALIVE_MS },
    });
    return intent;
  }

  /** Returns false if another process has taken this one for dead, and has settled it. */
  keepAlive(intent: number): boolean {
    return this.state.run("UPDATE open_commits SET aliveUntil = ? WHERE intent = ?", Date.now() + ALIVE_MS, intent) ===
      1;
  }

  /** Says which batch is about to commit, or with null that none is. */
  setBatch(intent: number, batch: number | null, undoesBatch: number | null): void {
    this.state.run("UPDATE open_commits SET batch = ?, undoesBatch = ? WHERE intent = ?", batch, undoesBatch, intent);
  }

  /** The open ones of a database, whichever source they came through. */
  of(database: string): OpenCommit[] {
    return this.state.all("SELECT * FROM open_commits WHERE database = ? ORDER BY intent", database);
  }

  /** Call this inside a transaction, with the record that settles the intent. It does nothing if one has already. */
  close(entry: Entry): void {
    const commit = this.state.get<OpenCommit>("DELETE FROM open_commits WHERE intent = ? RETURNING *", entry.intent!);
    if (!commit) return;
    const { copy, keeps, undoes } = commit;
    const ran = entry.outcome === "executed";
    if (copy && !(ran && keeps)) this.copies.discard(copy);
    else if (copy) {
      this.copies.mark(copy, "kept");
      this.history.index(copy);
    }
    // An undo in batches that was stopped leaves the rest to be undone.
    if (undoes && ran && this.copies.batchesOf(undoes).length === 0) {
      this.copies.mark(undoes, "restored");
      for (let id: string | null | undefined = undoes, isUndone = false; id;) {
        const earlier = this.copies.kept(id);
        isUndone = earlier ? this.copies.isUndone(earlier) : !isUndone;
        this.confirmations.markUndone(id, isUndone);
        id = earlier?.undoes;
      }
    }
    this.audit.append(
      ran ? entry : { ...entry, effect: undefined, undo_id: entry.event === "call" ? undefined : entry.undo_id },
    );
  }
}
