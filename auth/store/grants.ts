import type { AuditLog } from "../audit/log.ts";
import type { Entry } from "../audit/record.ts";
import { sha256 } from "../digest.ts";
import type { State } from "./state.ts";

/** One agent's connection to one database. For a hosted grant this is only a note: the service decides. */
export interface Grant {
  id: string;
  authority: "hosted" | "local";
  database: string;
  user: string;
  agent: string;
  /** Separated by spaces. */
  scopes: string;
  status: "pending" | "granted" | "declined" | "revoked";
  expiresAt: number | null;
  ceiling: number | null;
  calls: number;
  passkey: string | null;
}

export type Terms = Pick<Grant, "agent" | "scopes" | "expiresAt" | "ceiling" | "passkey">;

export function standingOf({ status, expiresAt }: Grant): Grant["status"] | "expired" {
  const open = status === "pending" || status === "granted";
  return open && (expiresAt ?? Infinity) <= Date.now() ? "expired" : status;
}

/** The fields that attribute a record to a grant. */
export function attribution({ authority, user, id, agent, database }: Grant): Omit<Entry, "event"> {
  return { authority, user, connection: id, agent, database };
}

export class Grants {
  constructor(private readonly state: State, private readonly audit: AuditLog) {}

  /** Returns false if the grant is known already. */
  add(token: string, grant: Omit<Grant, "calls" | "ceiling" | "passkey">): boolean {
    return this.state.insert("grants", { ...grant, tokenHash: sha256(token) });
  }

  byToken(token: string): Grant | undefined {
    return this.state.get("SELECT * FROM grants WHERE tokenHash = ?", sha256(token));
  }

  byId(id: string): Grant | undefined {
    return this.state.get("SELECT * FROM grants WHERE id = ?", id);
  }

  /** Every grant that a human has approved, newest first. */
  approved(): Grant[] {
    return this.state.all("SELECT * FROM grants WHERE status IN ('granted', 'revoked') ORDER BY rowid DESC");
  }

  /** Requests for access that the human has yet to answer, newest first. */
  requested(): Grant[] {
    return this.state.all(
      "SELECT * FROM grants WHERE status = 'pending' AND expiresAt > ? ORDER BY rowid DESC",
      Date.now(),
    );
  }

  live(): Grant[] {
    return this.approved().filter((grant) => standingOf(grant) === "granted");
  }

  /** Returns false if the request is no longer pending. */
  approve(id: string, { agent, scopes, expiresAt, ceiling, passkey }: Terms): boolean {
    return this.state.run(
      `UPDATE grants SET status = 'granted', agent = ?, scopes = ?, expiresAt = ?, ceiling = ?, passkey = ?
       WHERE id = ? AND status = 'pending' AND expiresAt > ?`,
      ...[agent, scopes, expiresAt, ceiling, passkey, id, Date.now()],
    ) === 1;
  }

  decline(grant: Grant): void {
    this.state.transaction(() => {
      if (!this.state.run("UPDATE grants SET status = 'declined' WHERE id = ? AND status = 'pending'", grant.id)) {
        return;
      }
      this.audit.appendForStranger({ event: "decline", ...attribution(grant), summary: "Declined to grant access" });
    });
  }

  /** Counts one call against the ceiling. Returns false if that is spent. */
  charge(id: string): boolean {
    const sql = "UPDATE grants SET calls = calls + 1 WHERE id = ? AND calls < ceiling";
    return this.state.quickTransaction(() => this.state.run(sql, id) === 1);
  }

  revoke(grant: Grant, summary: string): void {
    this.state.transaction(() => {
      if (!this.state.run("UPDATE grants SET status = 'revoked' WHERE id = ? AND status = 'granted'", grant.id)) return;
      this.audit.append({ event: "revocation", ...attribution(grant), scope: grant.scopes, summary });
    });
  }

  /** Anyone can cause a request, so only the latest of those that were never approved are remembered. */
  forgetOldRequests(): void {
    this.state.run(`DELETE FROM grants WHERE rowid IN (
      SELECT rowid FROM grants WHERE status IN ('pending', 'declined') ORDER BY rowid DESC LIMIT -1 OFFSET 200)`);
  }
}
