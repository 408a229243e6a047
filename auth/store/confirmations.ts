import type { Effect, Statement } from "../../db/database.ts";
import type { Footprint } from "../changes/overlap.ts";
import type { State } from "./state.ts";

/** Long enough to tell a late visitor what became of a link, and to outlast a decline made in its last second. */
const REMEMBERED_MS = 3600_000;

/** What a rehearsal found. It holds no stored values, so it can outlast the decision. */
export interface Plan {
  effect: Effect;
  fingerprint: string;
  /** The rehearsal's rows are the very ones that the commit will change, so they can be the copy. */
  exact: boolean;
  /** How long a copy will be kept, or null if there will be none. */
  copyDays: number | null;
  footprint: Footprint;
  readsClock: boolean;
  /** Whether the agent, which holds the link, may see the rows anyway. */
  mayRead: boolean;
  approvers?: string[];
  approvals: number;
}

/** What the human is shown beside the rows. It can hold values, so it is erased when the request ends. */
export interface Preview {
  statements: Statement[];
  reason?: string;
  /** The summary of the change that this one reverses. */
  undoes?: string;
  /** Why no copy will be kept. */
  irreversible?: string;
  warnings: string[];
  doubts: string[];
}

/** One destructive call that was put to the human. */
export interface Confirmation {
  id: string;
  connection: string;
  tool: string;
  digest: string;
  summary: string;
  /** Equal for two calls with the same arguments. */
  argumentsKey: string;
  link: string;
  /** A `Plan` and a `Preview` as JSON. */
  plan: string | null;
  preview: string | null;
  /** The rehearsed rows while it is open, and the kept copy once it has run. */
  copy: string | null;
  /** The hosted service does not say when the human approves, so its confirmations wait until they are spent. */
  status: "waiting" | "approved" | "spent" | "declined" | "withdrawn";
  /** "executed" if it ran. Otherwise a sentence on why it did not, once that is known. */
  outcome: string | null;
  /** For a declined one, the end of its hold. */
  expiresAt: number;
}

type OneCall = Pick<Confirmation, "connection" | "digest">;

export function isCurrent({ expiresAt }: Confirmation): boolean {
  return expiresAt > Date.now();
}

export function isOpen(confirmation: Confirmation): boolean {
  return (confirmation.status === "waiting" || confirmation.status === "approved") && isCurrent(confirmation);
}

export function planOf({ plan }: Confirmation): Plan | undefined {
  return plan === null ? undefined : JSON.parse(plan);
}

export class Confirmations {
  constructor(private readonly state: State) {}

  /** Returns false, and leaves it as it is, if it is known already. */
  add(confirmation: Omit<Confirmation, "status" | "outcome">): boolean {
    return this.state.insert("confirmations", { ...confirmation, aimKey: "", status: "waiting" });
  }

  byId(id: string): Confirmation | undefined {
    return this.state.get("SELECT * FROM confirmations WHERE id = ?", id);
  }

  /** Those of one connection that are still open or declined, newest first. Some may have expired. */
  unsettled(connection: string): Confirmation[] {
    return this.state.all(
      `SELECT * FROM confirmations WHERE connection = ? AND expiresAt > ? AND status NOT IN ('spent', 'withdrawn')
       ORDER BY rowid DESC`,
      connection,
      Date.now() - REMEMBERED_MS,
    );
  }

  /** Those of live grants that wait for the human or for the agent, newest first. */
  open(): Confirmation[] {
    return this.state.all(
      `SELECT c.* FROM confirmations AS c JOIN grants AS g ON g.id = c.connection
       WHERE c.status IN ('waiting', 'approved') AND c.expiresAt > ? AND g.status = 'granted' ORDER BY c.rowid DESC`,
      Date.now(),
    );
  }

  approvalsOf(id: string): { person: string; passkey: string }[] {
    return this.state.all("SELECT person, passkey FROM approvals WHERE confirmation = ? ORDER BY rowid", id);
  }

  /** Call this in a transaction. Returns false if it is no longer waiting, or if this person has approved already. */
  approve(id: string, person: string, passkey: string): boolean {
    const known = this.byId(id);
    if (known?.status !== "waiting" || !isCurrent(known)) return false;
    if (!this.state.insert("approvals", { confirmation: id, person, passkey })) return false;
    if (this.approvalsOf(id).length >= planOf(known)!.approvals) {
      this.state.run("UPDATE confirmations SET status = 'approved' WHERE id = ?", id);
    }
    return true;
  }

  /** One conditional UPDATE, so that of any number of processes only one spends an approval. */
  spend({ id, connection, digest, summary }: OneCall & Pick<Confirmation, "id" | "summary">): boolean {
    return this.state.run(
      `UPDATE confirmations SET status = 'spent', preview = NULL WHERE id = ? AND status = 'approved' AND expiresAt > ?
       AND connection = ? AND digest = ? AND summary = ?`,
      ...[id, Date.now(), connection, digest, summary],
    ) === 1;
  }

  /** Closes every open confirmation of one call. Returns false if there was none. */
  settle(
    { connection, digest }: OneCall,
    status: "spent" | "declined" | "withdrawn",
    { heldUntil = null, outcome = null }: { heldUntil?: number | null; outcome?: string | null } = {},
  ): boolean {
    const open = "connection = ? AND digest = ? AND status IN ('waiting', 'approved')";
    return this.state.quickTransaction(() => {
      // A call that is about to run still needs its rehearsed rows.
      const rows =
        `DELETE FROM copies WHERE status = 'proposed' AND id IN (SELECT copy FROM confirmations WHERE ${open})`;
      if (status !== "spent") this.state.run(rows, connection, digest);
      return this.state.run(
        `UPDATE confirmations SET status = ?, expiresAt = coalesce(?, expiresAt), outcome = ?, preview = NULL WHERE ${open}`,
        ...[status, heldUntil, outcome, connection, digest],
      ) > 0;
    });
  }

  /** Says what became of one that was spent. */
  conclude(id: string, outcome: string, copy: string | null): void {
    this.state.run("UPDATE confirmations SET outcome = ?, copy = ? WHERE id = ?", outcome, copy, id);
  }

  sweep(): void {
    this.state.run("UPDATE confirmations SET preview = NULL WHERE expiresAt < ? AND preview NOTNULL", Date.now());
    this.state.run("DELETE FROM confirmations WHERE expiresAt < ?", Date.now() - 24 * REMEMBERED_MS);
  }
}
