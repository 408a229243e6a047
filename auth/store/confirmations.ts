import type { Preview } from "../effect.ts";
import type { State } from "./state.ts";

/** Long enough to tell a late visitor what became of a link, and to outlast a decline made in its last second. */
const REMEMBERED_MS = 3600_000;

/** One destructive call that was put to the human. */
export interface Confirmation {
  id: string;
  connection: string;
  tool: string;
  digest: string;
  summary: string;
  /** Equal for two calls with the same arguments, and for two that aim at the same rows. */
  argumentsKey: string;
  aimKey: string;
  link: string;
  /** A `Preview` as JSON. */
  preview: string | null;
  /** The hosted service does not say when the human approves, so its confirmations wait until they are spent. */
  status: "waiting" | "approved" | "spent" | "declined" | "withdrawn";
  /** For a declined one, the end of its hold. */
  expiresAt: number;
  passkey: string | null;
}

export function isCurrent({ expiresAt }: Confirmation): boolean {
  return expiresAt > Date.now();
}

export function previewOf({ preview }: Confirmation): Preview | undefined {
  return preview === null ? undefined : JSON.parse(preview);
}

export class Confirmations {
  constructor(private readonly state: State) {}

  /** Leaves one that is known already as it is. */
  add(confirmation: Omit<Confirmation, "status" | "passkey">): void {
    this.state.insert("confirmations", { ...confirmation, status: "waiting" });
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

  /** Newest first. */
  waiting(): Confirmation[] {
    return this.state.all(
      `SELECT c.* FROM confirmations AS c JOIN grants AS g ON g.id = c.connection
       WHERE c.status = 'waiting' AND c.expiresAt > ? AND g.status = 'granted' ORDER BY c.rowid DESC`,
      Date.now(),
    );
  }

  /** Returns false if it is no longer waiting. */
  approve(id: string, passkey: string): boolean {
    return this.state.run(
      `UPDATE confirmations SET status = 'approved', passkey = ?, preview = NULL
       WHERE id = ? AND status = 'waiting' AND expiresAt > ?`,
      ...[passkey, id, Date.now()],
    ) === 1;
  }

  /** One conditional UPDATE, so that of any number of processes only one spends an approval. */
  spend({ id, connection, digest, summary }: Pick<Confirmation, "id" | "connection" | "digest" | "summary">): boolean {
    return this.state.run(
      `UPDATE confirmations SET status = 'spent' WHERE id = ? AND status = 'approved' AND expiresAt > ?
         AND connection = ? AND digest = ? AND summary = ?`,
      ...[id, Date.now(), connection, digest, summary],
    ) === 1;
  }

  /** Closes every open confirmation of one call. Returns false if there was none. */
  settle(
    { connection, digest }: Pick<Confirmation, "connection" | "digest">,
    status: "spent" | "declined" | "withdrawn",
    heldUntil: number | null = null,
  ): boolean {
    return this.state.run(
      `UPDATE confirmations SET status = ?, expiresAt = coalesce(?, expiresAt), preview = NULL
       WHERE connection = ? AND digest = ? AND status IN ('waiting', 'approved')`,
      ...[status, heldUntil, connection, digest],
    ) > 0;
  }

  sweep(): void {
    this.state.run("UPDATE confirmations SET preview = NULL WHERE expiresAt < ? AND preview NOTNULL", Date.now());
    this.state.run("DELETE FROM confirmations WHERE expiresAt < ?", Date.now() - 24 * REMEMBERED_MS);
  }
}
