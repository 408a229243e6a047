import type { AuditLog } from "../audit/log.ts";
import type { Entry } from "../audit/record.ts";
import { sha256 } from "../digest.ts";
import { DEFAULT_SCOPES } from "../scopes.ts";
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
  /** Whom it is for, which is `person` unless they approved it for a colleague. It ends when either is removed. */
  holder: string | null;
  /** An `Offer` as JSON, for a request. */
  offer: string | null;
}

/** What the grant page may offer, and to whom. */
export interface Offer {
  scopes: string[];
  approvers?: string[];
  /** Where an OAuth client gets its token. */
  redirect?: string;
  /** The scopes that the client says it wants. */
  wanted?: string[];
  /** Who asks, if they are signed in or `token` has named them. */
  for?: string;
  /** It comes from `token`, for a client that cannot ask again by itself. */
  bearer?: true;
}

export type Terms = Pick<Grant, "agent" | "scopes" | "expiresAt" | "ceiling" | "passkey" | "person" | "holder">;

/** A request from before there were offers could hold any scope. */
export function offerOf({ offer }: Grant): Offer {
  return offer === null ? { scopes: DEFAULT_SCOPES } : JSON.parse(offer);
}

/** A name is typed by an approver, who may not write it as its owner does. */
export function isSamePerson(one: string | null | undefined, other: string): boolean {
  return one?.normalize().toLowerCase() === other.normalize().toLowerCase();
}

export function standingOf({ status, expiresAt }: Grant): Grant["status"] | "expired" {
  const open = status === "pending" || status === "granted";
  return open && (expiresAt ?? Infinity) <= Date.now() ? "expired" : status;
}

/** The fields that attribute a record to a grant. */
export function attribution(grant: Grant): Omit<Entry, "event"> {
  const { authority, user, id, agent, database, source, person, holder } = grant;
  return {
    authority,
    user,
    connection: id,
    agent,
    database,
    source: source || undefined,
    granted_by: person ?? undefined,
    for: holder && holder !== person ? holder : undefined,
  };
}

export class Grants {
  constructor(private readonly state: State, private readonly audit: AuditLog) {}

  /** Returns false if the grant is known already. */
  add(token: string, grant: Omit<Grant, "calls" | "ceiling" | "passkey" | "person" | "holder">): boolean {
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

  /** The latest that were revoked or have run out. */
  ended(limit: number): Grant[] {
    return this.state.all(
      "SELECT * FROM grants WHERE status = 'revoked' OR (status = 'granted' AND expiresAt <= ?) ORDER BY rowid DESC LIMIT ?",
      ...[Date.now(), BigInt(limit)],
    );
  }

  /** The ids of local grants whose time had run out by then. */
  endedBefore(time: number): string[] {
    const sql = "SELECT id FROM grants WHERE authority = 'local' AND expiresAt < ?";
    return this.state.all<{ id: string }>(sql, time).map(({ id }) => id);
  }

  /** Adds to a request that is still pending. */
  amendOffer(id: string, more: Partial<Offer>): void {
    const sql = "UPDATE grants SET offer = json_patch(offer, ?) WHERE id = ? AND status = 'pending'";
    this.state.run(sql, JSON.stringify(more), id);
  }

  isRevoked(id: string): boolean {
    return this.state.get("SELECT 1 FROM grants WHERE id = ? AND status = 'revoked'", id) !== undefined;
  }

  /** Returns false if the request is no longer pending. */
  approve(id: string, { agent, scopes, expiresAt, ceiling, passkey, person, holder }: Terms): boolean {
    return this.state.run(
      `UPDATE grants SET status = 'granted', agent = ?, scopes = ?, expiresAt = ?, ceiling = ?, passkey = ?, person = ?,
       holder = ? WHERE id = ? AND status = 'pending' AND expiresAt > ?`,
      ...[agent, scopes, expiresAt, ceiling, passkey, person, holder, id, Date.now()],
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

  /** Today's config decides, so a grant ends when its signer is no longer among `approvers`. Returns whether it did. */
  revokeUnlessApprovedBy(grant: Grant, approvers: string[] | undefined): boolean {
    if (!approvers || !grant.person || approvers.includes(grant.person)) return false;
    this.revoke(grant, `${grant.person}, who granted it, is no longer an approver`);
    return true;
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
