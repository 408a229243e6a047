/** The hosted AgentAdmit service as an authority. */
import { basename } from "node:path";
import type {
  Authority,
  Dead,
  Declined,
  Invitation,
  Subject,
  Unavailable,
  Verdict,
  VerifyRequest,
} from "../authority.ts";
import { sha256 } from "../digest.ts";
import { attribution, type Grant } from "../store/grants.ts";
import { DURATIONS, WINDOW_MS } from "../scopes.ts";
import type { Store } from "../store/store.ts";
import { brief } from "../text.ts";
import * as replies from "./replies.ts";
import { type Account, Service } from "./service.ts";

/** Long enough for calls that were sent together to share one answer. */
const SHARE_INVITATION_MS = 5000;
const SHARE_EXCHANGE_MS = 5 * 60_000;

type Exchanged = Awaited<ReturnType<Authority["exchange"]>>;

export class HostedAuthority implements Authority {
  readonly name = "hosted";
  readonly remote = true;
  readonly #service: Service;
  readonly #exchanges = new Map<string, Promise<Exchanged>>();
  readonly #reports = new Set<Promise<unknown>>();
  #invitation?: { answer: Promise<Invitation | Unavailable>; until: number };

  constructor(
    account: Account,
    private readonly store: Store,
    private readonly subject: Subject,
  ) {
    this.#service = new Service(account);
  }

  /** Ever more rarely, because the service may count each request against the grant's call limit. */
  pollDelay(polls: number): number {
    return Math.min(2000 * 2 ** polls, 12_000);
  }

  async invite(_agent: string, redirect?: string): Promise<Invitation | Unavailable> {
    if (redirect) return await this.#openSession();
    if (!this.#invitation || this.#invitation.until < Date.now()) {
      this.#invitation = { answer: this.#openSession(), until: Date.now() + SHARE_INVITATION_MS };
    }
    const answer = await this.#invitation.answer;
    if (answer.kind !== "invitation") this.#invitation = undefined;
    return answer;
  }

  async exchange(token: string, agent: string): Promise<Exchanged> {
    if (!token.startsWith("ag_ct_")) return { kind: "token", token };
    const shared = this.#exchanges.get(token);
    if (shared) return await shared;
    const exchange = this.#exchange(token, agent);
    this.#exchanges.set(token, exchange);
    const answer = await exchange;
    if (answer.kind !== "token") this.#exchanges.delete(token);
    else {
      // The page behind the last link has been used.
      this.#invitation = undefined;
      Deno.unrefTimer(setTimeout(() => this.#exchanges.delete(token), SHARE_EXCHANGE_MS));
    }
    return answer;
  }

  async verify(request: VerifyRequest, signal: AbortSignal): Promise<Verdict> {
    const reply = await this.#put(request, signal);
    if (reply.kind === "dead" && /revoked/.test(reply.reason)) {
      const grant = this.store.grants.byToken(request.token);
      if (grant) this.store.grants.revoke(grant, "Found revoked at AgentAdmit");
    }
    // A refusal does not say whose token it is, and the owner must be able to see and revoke this one too.
    if (reply.kind === "lacks_scope" && request.scope && !this.store.grants.byToken(request.token)) {
      await this.verify({ ...request, scope: undefined }, signal);
    }
    if (reply.kind !== "success") return reply;
    // The API key covers every user of the app, and only this one may speak for this database.
    if (reply.user_id !== this.subject.user) return { kind: "dead", reason: "it was granted by another user" };
    if (reply.presence && reply.presence.verified !== true) {
      return { kind: "dead", reason: "it was granted without a passkey" };
    }
    const consent = reply.consent ?? await this.#checkConsent();
    if (!consent) return { kind: "unavailable", reason: "consent_unavailable" };
    if (!consent.granted) return { kind: "denied", reason: "consent_not_granted: the user has turned agents off" };

    const grant = this.#note(request.token, reply);
    const id = reply.action_confirmation?.action_session_id;
    if (id) {
      const { tool, scope, digest, summary } = request;
      const confirmed = { tool, scope, digest, summary, confirmation: id };
      this.store.audit.append({ event: "confirmation", ...attribution(grant), ...confirmed });
    }
    const consumed = id ? { id, by: reply.user_id } : undefined;
    return { kind: "granted", grant, scopes: reply.scopes, consumed, receipt: reply.audit_row_id };
  }

  /** The service has no way to look a confirmation up, but the same request without an attestation spends nothing. */
  async recall(request: VerifyRequest, signal: AbortSignal): Promise<Declined | Unavailable | undefined> {
    const reply = await this.#put(request, signal);
    return reply.kind === "declined" || reply.kind === "unavailable" ? reply : undefined;
  }

  report(receipt: string, outcome: "executed" | "failed"): void {
    const sent = this.#service.post(`audit/${encodeURIComponent(receipt)}/outcome`, { outcome });
    this.#reports.add(sent);
    sent.finally(() => this.#reports.delete(sent));
  }

  async close(): Promise<void> {
    await Promise.all(this.#reports);
  }

  async #put(request: VerifyRequest, signal: AbortSignal): Promise<ReturnType<typeof replies.readVerifyReply>> {
    if (!replies.ACCESS_TOKEN.test(request.token)) return { kind: "dead", reason: "it is not an AgentAdmit token" };
    const reply = await this.#service.verify({
      token: request.token,
      scope_used: request.scope,
      method: "TOOL",
      endpoint: `/tools/${request.tool}`,
      request_digest: request.digest,
      action_summary: request.summary,
      action_attestation_id: request.scope && request.attestation,
    }, signal);
    return reply.ok ? replies.readVerifyReply(reply.body) : { kind: "unavailable", reason: reply.reason };
  }

  async #openSession(scopes: string[] = this.subject.scopes): Promise<Invitation | Unavailable> {
    const reply = await this.#service.postToApp("consent-sessions", {
      user_id: this.subject.user,
      allowed_scopes: scopes,
      recommended_scopes: scopes.filter((scope) => scope === "db:read"),
      duration_options: Object.keys(DURATIONS),
      purpose: `Work on the ${this.subject.engine} database ${
        brief(this.subject.source || basename(this.subject.database), 200)
      }`,
      presence: "required",
      expires_in: WINDOW_MS / 1000,
    });
    // An app that ran `register-scopes` before it had these goes on with the scopes that it has.
    const newest = ["db:admin", "db:schema"].find((scope) => scopes.includes(scope));
    if (!reply.ok && [400, 403, 404, 422].includes(reply.status!) && newest) {
      return await this.#openSession(scopes.filter((scope) => scope !== newest));
    }
    if (!reply.ok) return { kind: "unavailable", reason: reply.reason };
    const link = replies.consentSession.safeParse(reply.body).data?.session_url;
    return link ? { kind: "invitation", link, needsPasskey: false } : replies.MALFORMED;
  }

  async #exchange(token: string, agent: string): Promise<{ kind: "token"; token: string } | Dead | Unavailable> {
    const reply = await this.#service.exchange({ token, agent_label: agent });
    if (!reply.ok) {
      const rejected = reply.status !== undefined && reply.status >= 400 && reply.status < 500 && reply.status !== 429;
      if (!rejected) return { kind: "unavailable", reason: reply.reason };
      return {
        kind: "dead",
        reason: `${
          reply.code ? `${reply.code}: ` : ""
        }a one-time token works once, for a few minutes; use its access_token if you have it`,
      };
    }
    const access = replies.exchange.safeParse(reply.body).data?.access_token;
    return access ? { kind: "token", token: access } : replies.MALFORMED;
  }

  async #checkConsent(): Promise<{ granted: boolean } | undefined> {
    const reply = await this.#service.checkConsent(this.subject.user);
    return reply.ok ? replies.consent.safeParse(reply.body).data : undefined;
  }

  /** A grant is made on the service's page. It goes on record, and is bound to this database, at its first use. */
  #note(token: string, reply: replies.Success): Grant {
    const { state, grants, audit } = this.store;
    const id = reply.connection_id ?? `token_${sha256(token).slice(0, 16)}`;
    const find = (): Grant | undefined => grants.byId(id) ?? grants.byToken(token);
    return find() ?? state.transaction(() => {
      const agent = brief(reply.designated_agent?.name ?? reply.agent_label ?? reply.agent_id ?? "unnamed agent", 80);
      const scopes = brief(reply.scopes.join(" "), 200);
      const expiresAt = reply.exp ? Math.round(reply.exp * 1000) : null;
      const added = grants.add(token, {
        id,
        authority: "hosted",
        user: this.subject.user,
        database: this.subject.database,
        source: this.subject.source,
        offer: null,
        agent,
        scopes,
        status: "granted",
        expiresAt,
      });
      const grant = find()!;
      if (added) audit.append({ event: "grant", ...attribution(grant), scope: scopes, summary: `Allow ${scopes}` });
      return grant;
    });
  }
}
