/** Access and refresh tokens. Each stands for the authority's token of one grant, and ends with that grant. */
import { hash } from "node:crypto";
import type { Context } from "hono";
import { attribution, type Grant, standingOf } from "../store/grants.ts";
import type { Secret } from "../store/oauth_secrets.ts";
import type { Store } from "../store/store.ts";
import type { Clients } from "./clients.ts";
import { OAuthError, tooMany } from "./error.ts";
import { type Parameters, required, scopesIn } from "./parameters.ts";
import { RateLimit } from "./rate_limit.ts";
import type { Resource, Resources } from "./resources.ts";

const ACCESS_MS = 15 * 60_000;
/** For a hosted grant that names no end. */
const REFRESH_MS = 30 * 86_400_000;
/** A client may refresh from several processes at once. */
const REUSE_MS = 30_000;
/** Counted for each grant, so that nobody else's requests can keep a client from refreshing. */
const REFRESHES_A_MINUTE = 60;

const INVALID_GRANT = new OAuthError("invalid_grant", "That is unknown, used, expired or revoked. Authorize again.");

export interface TokenResponse {
  access_token: string;
  token_type: "Bearer";
  expires_in: number;
  refresh_token: string;
  scope: string;
}

/** Whose an access token is. */
export interface Holder {
  /** The authority's own token. */
  token: string;
  grant: Grant;
  client: string;
  /** The most that this access token is good for. */
  scopes: string[];
}

export function bearerOf(c: Context): string | undefined {
  return /^Bearer +(\S+)$/i.exec(c.req.header("authorization") ?? "")?.[1];
}

export class Tokens {
  readonly #refreshes = new RateLimit(REFRESHES_A_MINUTE);

  /** `revoked` tells an authority that keeps its grants elsewhere. It never rejects. */
  constructor(
    private readonly store: Store,
    private readonly resources: Resources,
    private readonly clients: Clients,
    private readonly revoked: (grant: Grant) => Promise<void>,
  ) {}

  /** Only says whose token this is. Whether a call may run is still put to the authority, by the gate. */
  authenticate(accessToken: string, resource: Resource): Holder | undefined {
    const secret = this.store.oauthSecrets.find("access", accessToken);
    const grant = secret && this.#liveGrant(secret, resource);
    if (!grant) return undefined;
    const { token, scopes = grant.scopes.split(" ") } = secret.content!;
    return { token, grant, client: secret.client, scopes };
  }

  async redeem(parameters: Parameters): Promise<TokenResponse> {
    const verifier = required(parameters, "code_verifier");
    const { secret, grant } = this.#presented("code", required(parameters, "code"), parameters);
    const { challenge, redirectUri, token } = secret.content!;
    const isProven = /^[\w.~-]{43,128}$/.test(verifier) && hash("sha256", verifier, "base64url") === challenge;
    if (!isProven || (parameters.redirect_uri ?? redirectUri) !== redirectUri) throw INVALID_GRANT;
    if (secret.usedAt === null) return this.#issue(secret, grant, token);
    await this.#end(grant, "Revoked because its authorization code was used twice");
    throw INVALID_GRANT;
  }

  refresh(parameters: Parameters): TokenResponse {
    const { secret, grant } = this.#presented("refresh", required(parameters, "refresh_token"), parameters);
    if (!secret.content || Date.now() - (secret.usedAt ?? Infinity) > REUSE_MS) {
      this.#recordStale(secret, grant);
      throw INVALID_GRANT;
    }
    if (!this.#refreshes.admits(grant.id)) throw tooMany("refreshes of this grant");
    // Clients repeat all that they first asked for, of which the human may have granted less.
    const scopes = scopesIn(parameters)?.filter((scope) => grant.scopes.split(" ").includes(scope));
    if (scopes?.length === 0) throw new OAuthError("invalid_scope", "The grant holds none of those scopes.");
    return this.#issue(secret, grant, secret.content.token, scopes);
  }

  /** RFC 7009. Either token ends the whole grant, and one that is unknown is no error. */
  async revoke(parameters: Parameters): Promise<void> {
    const { oauthSecrets, grants } = this.store;
    const token = required(parameters, "token");
    const secret = oauthSecrets.find("refresh", token) ?? oauthSecrets.find("access", token);
    if (!secret) return;
    if ((parameters.client_id ?? secret.client) !== secret.client) throw INVALID_GRANT;
    await this.#end(grants.byId(secret.grantId!)!, "Revoked by its own client");
  }

  #presented<Kind extends "code" | "refresh">(
    kind: Kind,
    text: string,
    parameters: Parameters,
  ): { secret: Secret<Kind>; grant: Grant } {
    const client = this.clients.known(required(parameters, "client_id"));
    if (!client) throw new OAuthError("invalid_client", "This client is not known here. Register again.", 401);
    const secret = this.store.oauthSecrets.find(kind, text);
    const resource = secret?.client === client.id ? this.resources.named(secret.source) : undefined;
    const grant = resource && this.#liveGrant(secret!, resource);
    if (!grant) throw INVALID_GRANT;
    if (this.resources.meantBy(parameters.resource).includes(resource)) return { secret: secret!, grant };
    throw new OAuthError("invalid_target", "The grant is for another resource.");
  }

  /** The config may have changed since, so the names are compared with what is served now. */
  #liveGrant({ grantId }: Pick<Secret<"access">, "grantId">, { subject, authority }: Resource): Grant | undefined {
    const grant = this.store.grants.byId(grantId!);
    const isOwn = grant?.source === subject.source && grant.database === subject.database &&
      grant.authority === authority.name;
    return isOwn && standingOf(grant) === "granted" ? grant : undefined;
  }

  /**
   * An idle session of the same client sends its old token minutes late. That cannot be told from a stolen one, and must
   * not end the live session. It is recorded once, and is unknown from then on.
   */
  #recordStale(secret: Secret<"refresh">, grant: Grant): void {
    const { state, audit, oauthSecrets } = this.store;
    const summary = "Refused a refresh token that had been replaced. The grant goes on";
    state.quickTransaction(() =>
      oauthSecrets.remove(secret) &&
      audit.append({ event: "refresh", ...attribution(grant), summary, outcome: "refused" })
    );
  }

  #issue(spent: Secret<"code" | "refresh">, grant: Grant, token: string, scopes?: string[]): TokenResponse {
    const { state, oauthSecrets, oauthClients } = this.store;
    const now = Date.now();
    const end = grant.expiresAt ?? now + REFRESH_MS;
    const accessEnd = Math.min(end, now + ACCESS_MS);
    return state.transaction(() => {
      oauthSecrets.markUsed(spent);
      oauthSecrets.eraseRotated(grant.id, now - REUSE_MS);
      oauthClients.noteUse(spent.client);
      return {
        access_token: oauthSecrets.issue("access", spent, { token, scopes }, accessEnd),
        token_type: "Bearer",
        expires_in: Math.ceil((accessEnd - now) / 1000),
        refresh_token: oauthSecrets.issue("refresh", spent, { token }, end),
        scope: scopes?.join(" ") ?? grant.scopes,
      };
    });
  }

  async #end(grant: Grant, why: string): Promise<void> {
    const { state, grants, oauthSecrets } = this.store;
    state.transaction(() => {
      grants.revoke(grant, why);
      oauthSecrets.removeAllFor(grant.id);
    });
    await this.revoked(grant);
  }
}
