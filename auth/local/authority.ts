/** The built-in authority: the state file remembers what a human approved on this machine's own pages. */
import type { Authority, Invitation, Subject, Verdict, VerifyRequest } from "../authority.ts";
import { randomId } from "../digest.ts";
import { CONFIRMED_SCOPE, WINDOW_MS } from "../scopes.ts";
import { isOpen } from "../store/request.ts";
import { type Grant, type Offer, standingOf } from "../store/grants.ts";
import type { Store } from "../store/store.ts";

/** Wherever the human's pages are served. */
export interface Pages {
  /** The host name, for which a passkey must have been made. */
  readonly rp: string;
  /** `earlier` is the link that was last handed out for this page. */
  link(path: string, earlier?: string): Promise<string>;
}

const DEAD = {
  declined: "the human declined to grant it",
  revoked: "it was revoked",
  expired: "it has expired",
};

export class LocalAuthority implements Authority {
  readonly name = "local";
  readonly remote = false;
  #offeredToken = "";

  constructor(
    private readonly store: Store,
    private readonly subject: Subject,
    private readonly pages: Pages,
  ) {}

  pollDelay(): number {
    return 200;
  }

  /** Calls share one open request, so that the human is not handed a pile of links. */
  async invite(agent: string, redirect?: string): Promise<Invitation> {
    const { state, grants, passkeys } = this.store;
    const { user, database, source, scopes, approvers } = this.subject;
    let token = redirect ? "" : this.#offeredToken;
    let grant = grants.byToken(token);
    if (grant?.status !== "pending" || grant.expiresAt! < Date.now() + WINDOW_MS / 3) {
      token = randomId("ddm_token_");
      const offer = JSON.stringify({ scopes, approvers, redirect } satisfies Offer);
      const request = { id: randomId("grant_", 10), agent, scopes: "", expiresAt: Date.now() + WINDOW_MS, offer };
      state.quickTransaction(() => {
        grants.add(token, { ...request, user, database, source, authority: "local", status: "pending" });
        grants.forgetOldRequests();
      });
      grant = grants.byToken(token)!;
    }
    if (!redirect) this.#offeredToken = token;
    const needsPasskey = passkeys.list(this.pages.rp).length === 0;
    return {
      kind: "invitation",
      link: await this.pages.link(`/grant/${grant.id}`),
      token,
      grant: grant.id,
      needsPasskey,
    };
  }

  exchange(token: string): Promise<{ kind: "token"; token: string }> {
    return Promise.resolve({ kind: "token", token });
  }

  /** The page writes a decline straight into the state file, where the gate finds it. */
  recall(): Promise<undefined> {
    return Promise.resolve(undefined);
  }

  report(): void {}

  close(): Promise<void> {
    return Promise.resolve();
  }

  async verify(request: VerifyRequest): Promise<Verdict> {
    const { grants } = this.store;
    const grant = request.grant ? grants.byId(request.grant) : grants.byToken(request.token);
    if (grant?.authority !== "local") return { kind: "dead", reason: "it is not known here" };
    if (grant.database !== this.subject.database || grant.source !== this.subject.source) {
      return { kind: "dead", reason: "it was granted for another database" };
    }
    const standing = standingOf(grant);
    if (standing === "pending") return { kind: "pending", link: await this.pages.link(`/grant/${grant.id}`) };
    if (standing !== "granted") return { kind: "dead", reason: DEAD[standing] };
    if (grants.revokeUnlessApprovedBy(grant, this.subject.approvers)) {
      return { kind: "dead", reason: `${grant.person}, who granted it, is no longer an approver` };
    }

    const scopes: string[] = this.subject.scopes.filter((scope) => grant.scopes.split(" ").includes(scope));
    const needs = request.scope ? [request.scope] : request.needs ?? [];
    if (!needs.every((scope) => scopes.includes(scope))) return { kind: "lacks_scope", scopes };
    // A destructive call was counted at its first request, the one that names no scope.
    if (request.scope === CONFIRMED_SCOPE) return await this.#confirm(grant, scopes, request);
    const counts = grant.ceiling !== null && !this.#isRetry(grant, request);
    return counts && !grants.charge(grant.id) ? { kind: "ceiling_reached" } : { kind: "granted", grant, scopes };
  }

  /** It was counted when it was first made, so a human who has approved the last call is not let down. */
  #isRetry(grant: Grant, { attestation, digest, isRecheck }: VerifyRequest): boolean {
    const { confirmations } = this.store;
    const known = confirmations.byId(attestation);
    const isOwn = known?.connection === grant.id && known.argumentsKey === digest;
    return isRecheck || (isOwn && isOpen(known)) || confirmations.unanswered(grant.id, digest) !== undefined;
  }

  async #confirm(
    grant: Grant,
    scopes: string[],
    { attestation: id, id: proposed, digest, summary }: VerifyRequest,
  ): Promise<Verdict> {
    const { state, confirmations } = this.store;
    if (id && state.transaction(() => confirmations.spend({ id, connection: grant.id, digest, summary }))) {
      const approvals = confirmations.approvalsOf(id);
      const by = approvals.map(({ passkey }) => `passkey:${passkey}`).join(", ");
      return { kind: "granted", grant, scopes, consumed: { id, by, people: approvals.map(({ person }) => person) } };
    }
    const earlier = confirmations.unsettled(grant.id)
      .find((known) => known.digest === digest && known.summary === summary);
    if (earlier?.state === "declined") return { kind: "declined", until: earlier.expiresAt, note: earlier.note };
    const expiresAt = Math.round(
      Math.min(Date.now() + this.subject.confirmMinutes * 60_000, grant.expiresAt ?? Infinity),
    );
    const open = earlier ?? { id: proposed ?? randomId("confirm_"), expiresAt };
    const link = await this.pages.link(`/confirm/${open.id}`, earlier?.link);
    return { kind: "confirm", id: open.id, link, expiresAt: open.expiresAt, needsPasskey: false };
  }
}
