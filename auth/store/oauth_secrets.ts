/**
 * The secrets that the authorization server hands out. A row is found by its secret's hash, and what it holds is
 * encrypted under a key that only the secret gives. So a copy of the state file contains no usable token.
 */
import { Buffer } from "node:buffer";
import { createCipheriv, createDecipheriv, createHmac, randomBytes } from "node:crypto";
import { randomId, sha256 } from "../digest.ts";
import type { State } from "./state.ts";

const IV_BYTES = 12;
const TAG_BYTES = 16;
const REMEMBERED = 1000;

/** What a client sent to the authorization endpoint. */
export interface AuthorizationRequest {
  redirectUri: string;
  challenge: string;
  state?: string;
}

/** `token` is the authority's own, which the gate is shown and the client never is. */
interface Contents {
  /** Held by the browser tab that made the request. The hosted authority has no token to give yet. */
  ticket: AuthorizationRequest & { token?: string };
  code: AuthorizationRequest & { token: string };
  /** With `scopes`, the client asked for no more than those. */
  access: { token: string; scopes?: string[] };
  refresh: { token: string };
}

export type SecretKind = keyof Contents;

export interface Binding {
  client: string;
  source: string;
  grantId: string | null;
}

export interface Secret<Kind extends SecretKind> extends Binding {
  hash: string;
  usedAt: number | null;
  /** Absent once it has been erased. */
  content?: Contents[Kind];
}

function keyOf(secret: string): Buffer {
  return createHmac("sha256", secret).update("oauth_secrets.sealed").digest();
}

function seal(secret: string, text: string): string {
  const iv = randomBytes(IV_BYTES);
  const cipher = createCipheriv("aes-256-gcm", keyOf(secret), iv);
  return Buffer.concat([iv, cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString("base64");
}

function unseal(secret: string, sealed: string): string {
  const bytes = Buffer.from(sealed, "base64");
  const cipher = createDecipheriv("aes-256-gcm", keyOf(secret), bytes.subarray(0, IV_BYTES));
  cipher.setAuthTag(bytes.subarray(-TAG_BYTES));
  return Buffer.concat([cipher.update(bytes.subarray(IV_BYTES, -TAG_BYTES)), cipher.final()]).toString();
}

export class OAuthSecrets {
  /** By hash. It saves decrypting on every request, and decides nothing: the row is still read each time. */
  readonly #unsealed = new Map<string, string>();

  constructor(private readonly state: State) {}

  /** Returns the secret. Its prefix is one that `redact` keeps out of records. */
  issue<Kind extends SecretKind>(kind: Kind, binding: Binding, content: Contents[Kind], expiresAt: number): string {
    const secret = randomId(`ddm_${kind}_`, 32);
    const { client, source, grantId } = binding;
    const sealed = seal(secret, JSON.stringify(content));
    this.state.insert("oauth_secrets", { hash: sha256(secret), kind, client, source, grantId, sealed, expiresAt });
    return secret;
  }

  /** One that has expired is as good as unknown. */
  find<Kind extends SecretKind>(kind: Kind, secret: string): Secret<Kind> | undefined {
    const row = this.state.get<Secret<Kind> & { sealed: string | null }>(
      "SELECT hash, client, source, grantId, usedAt, sealed FROM oauth_secrets WHERE hash = ? AND kind = ? AND expiresAt > ?",
      ...[sha256(secret), kind, Date.now()],
    );
    if (!row) return undefined;
    const { sealed, ...known } = row;
    if (sealed === null) return known;
    const text = this.#unsealed.get(row.hash) ?? unseal(secret, sealed);
    if (this.#unsealed.size === REMEMBERED) this.#unsealed.clear();
    if (kind === "access") this.#unsealed.set(row.hash, text);
    return { ...known, content: JSON.parse(text) };
  }

  markUsed({ hash }: Secret<SecretKind>): void {
    this.state.run("UPDATE oauth_secrets SET usedAt = ? WHERE hash = ? AND usedAt ISNULL", Date.now(), hash);
  }

  /** Returns false if it was gone already. */
  remove({ hash }: Secret<SecretKind>): boolean {
    return this.state.run("DELETE FROM oauth_secrets WHERE hash = ?", hash) === 1;
  }

  /** The rows stay, so that a replay is still recognised. */
  eraseRotated(grantId: string, usedBefore: number): void {
    const sql = "UPDATE oauth_secrets SET sealed = NULL WHERE grantId = ? AND kind = 'refresh' AND usedAt < ?";
    this.state.run(`${sql} AND sealed NOTNULL`, grantId, usedBefore);
  }

  existFor(grantId: string): boolean {
    return this.state.get("SELECT 1 FROM oauth_secrets WHERE grantId = ?", grantId) !== undefined;
  }

  removeAllFor(grantId: string): void {
    this.state.run("DELETE FROM oauth_secrets WHERE grantId = ?", grantId);
  }

  sweep(): void {
    this.state.run("DELETE FROM oauth_secrets WHERE expiresAt <= ?", Date.now());
  }

  /** How many requests are waiting for a human: in all, and from this client. */
  waiting(client: string): { all: number; own: number } {
    return this.state.get(
      "SELECT count(*) AS 'all', total(client = ?) AS own FROM oauth_secrets WHERE kind = 'ticket' AND expiresAt > ?",
      client,
      Date.now(),
    )!;
  }
}
