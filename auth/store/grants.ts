import type { AuditLog } from "../audit/log.ts";
import type { Entry } from "../audit/record.ts";
import { sha256 } from "../digest.ts";
import type { State } from "./state.ts";

/** One agent's connection to one database. For a hosted grant this is only a note: the service decides. */
export interface Grant {
  id: string;
  authority: "hosted" | "local";
  database: string;
  /** Empty where the config has no `sources`. */
  source: string;
  user: string;
  agent: string;
  /** Separated by spaces. */
  scopes: string;
  status: "pending" | "granted" | "declined" | "revoked";
  expiresAt: number | null;
  ceiling: number | null;
  calls: number;
  passkey: string | null;
  /** Who granted it, under the local authority. */
  person: string | null;
  /** An `Offer` as JSON, for a request. */
  offer: string | null;
}

/** What the grant page may offer, and to whom. */
export interface Offer {
  scopes: string[];
  approvers?: string[];
  /** Where an OAuth client gets its token. */
  redirect?: string;
}

export type Terms = Pick<Grant, "agent" | "scopes" | "expiresAt" | "ceiling" | "passkey" | "person">;

export function standingOf({ status, expiresAt }: Grant): Grant["status"] | "expired" {
  const open = status === "pending" || status === "granted";
  return open && (expiresAt ?? Infinity) <= Date.now() ? "expired" : status;
}

/** The fields that attribute a record to a grant. */
export function attribution({ authority, user, id, agent, database, source, person }: Grant): Omit<Entry, "event"> {
  return {
    authority,
    user,
    connection: id,
    agent,
    database,
    source: source || undefined,
    granted_by: person ?? undefined,
  };
}

export class Grants {
  constructor(private readonly state: State, private readonly audit: AuditLog) {}

  /** Returns false if the grant is known already. */
  add(token: string, grant: Omit<Grant, "calls" | "ceiling" | "passkey" | "person">): boolean {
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

  /** Newest first. */
  live(offset: number = 0, limit: number = -1): Grant[] {
    return this.state.all(
      "SELECT * FROM grants WHERE status = 'granted' AND coalesce(expiresAt > ?, 1) ORDER BY rowid DESC LIMIT ? OFFSET ?",
      ...[Date.now(), BigInt(limit), BigInt(offset)],
    );
  }

  isRevoked(id: string): boolean {
    return this.state.get("SELECT 1 FROM grants WHERE id = ? AND status = 'revoked'", id) !== undefined;
  }

  /** Returns false if the request is no longer pending. */
  approve(id: string, { agent, scopes, expiresAt, ceiling, passkey, person }: Terms): boolean {
    return this.state.run(
      `UPDATE grants SET status = 'granted', agent = ?, scopes = ?, expiresAt = ?, ceiling = ?, passkey = ?, person = ?
       WHERE id = ? AND status = 'pending' AND expiresAt > ?`,
      ...[agent, scopes, expiresAt, ceiling, passkey, person, id, Date.now()],
    ) === 1;
  }

  decline(grant: Grant, by?: string): void {
    this.state.transaction(() => {
      if (!this.state.run("UPDATE grants SET status = 'declined' WHERE id = ? AND status = 'pending'", grant.id)) {
        return;
      }
      const entry: Entry = { event: "decline", ...attribution(grant), summary: "Declined to grant access", by };
      if (by) this.audit.append(entry);
      else this.audit.appendAnonymous(entry);
    });
  }

  /** Counts one call against the ceiling. Returns false if that is spent. */
  charge(id: string): boolean {
    const sql = "UPDATE grants SET calls = calls + 1 WHERE id = ? AND calls < ceiling";
    return this.state.quickTransaction(() => this.state.run(sql, id) === 1);
  }

  revoke(grant: Grant, summary: string, by?: string): void {
    this.state.transaction(() => {
      if (!this.state.run("UPDATE grants SET status = 'revoked' WHERE id = ? AND status = 'granted'", grant.id)) return;
      this.audit.append({ event: "revocation", ...attribution(grant), scope: grant.scopes, summary, by });
    });
  }

  /** Anyone can cause a request, so only the latest that came to nothing are remembered. An open one always is. */
  forgetOldRequests(): void {
    this.state.run(
      `DELETE FROM grants WHERE rowid IN (
         SELECT rowid FROM grants WHERE status = 'declined' OR (status = 'pending' AND expiresAt <= ?)
         ORDER BY rowid DESC LIMIT -1 OFFSET 200)`,
      Date.now(),
    );
  }
}
