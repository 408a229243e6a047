/** The built-in authority: the state file remembers what a human approved on this machine's own pages. */
import type { Authority, Invitation, Verdict, VerifyRequest } from "../authority.ts";
import { isCurrent } from "../store/confirmations.ts";
import { randomId } from "../digest.ts";
import { type Grant, standingOf } from "../store/grants.ts";
import { CONFIRMED_SCOPE, WINDOW_MS } from "../scopes.ts";
import type { Store } from "../store/store.ts";
import { type Listening, Site } from "../web/site.ts";
import { approvalRoutes } from "../web/app.ts";

const DEAD = {
  declined: "the human declined to grant it",
  revoked: "it was revoked",
  expired: "it has expired",
};

export class LocalAuthority implements Authority {
  readonly name = "local";
  readonly #site: Site;
  #offeredToken = "";

  constructor(
    private readonly store: Store,
    private readonly owner: { user: string; database: string },
    listening: Listening,
  ) {
    this.#site = new Site(approvalRoutes(store), listening);
  }

  pollDelay(): number {
    return 200;
  }

  /** Calls share one open request, so that the human is not handed a pile of links. */
  invite(agent: string): Promise<Invitation> {
    const { state, grants, passkeys } = this.store;
    let grant = grants.byToken(this.#offeredToken);
    if (grant?.status !== "pending" || grant.expiresAt! < Date.now() + WINDOW_MS / 3) {
      const token = this.#offeredToken = randomId("ddm_token_");
      const request = { id: randomId("grant_", 10), agent, scopes: "", expiresAt: Date.now() + WINDOW_MS };
      state.quickTransaction(() => {
        grants.add(token, { ...request, ...this.owner, authority: "local", status: "pending" });
        grants.forgetOldRequests();
      });
      grant = grants.byToken(token)!;
    }
    const link = this.#site.link(`/grant/${grant.id}`);
    return Promise.resolve({
      kind: "invitation",
      link,
      token: this.#offeredToken,
      needsPasskey: !passkeys.list().length,
    });
  }

  exchange(token: string): Promise<{ kind: "token"; token: string }> {
    return Promise.resolve({ kind: "token", token });
  }

  verify(request: VerifyRequest): Promise<Verdict> {
    return Promise.resolve(this.#decide(request));
  }

  /** The page writes a decline straight into the state file, where the gate finds it. */
  recall(): Promise<undefined> {
    return Promise.resolve(undefined);
  }

  report(): void {}

  close(): Promise<void> {
    return this.#site.close();
  }

  #decide(request: VerifyRequest): Verdict {
    const { grants } = this.store;
    const grant = grants.byToken(request.token);
    if (grant?.authority !== "local") return { kind: "dead", reason: "it is not known here" };
    if (grant.database !== this.owner.database) return { kind: "dead", reason: "it was granted for another database" };
    const standing = standingOf(grant);
    if (standing === "pending") return { kind: "pending", link: this.#site.link(`/grant/${grant.id}`) };
    if (standing !== "granted") return { kind: "dead", reason: DEAD[standing] };

    const scopes = grant.scopes.split(" ");
    if (request.scope && !scopes.includes(request.scope)) return { kind: "lacks_scope", scopes };
    // A destructive call was counted at its first request, the one that names no scope.
    if (request.scope === CONFIRMED_SCOPE) return this.#confirm(grant, scopes, request);
    const counts = grant.ceiling !== null && !this.#isApprovedRetry(grant, request);
    return counts && !grants.charge(grant.id) ? { kind: "ceiling_reached" } : { kind: "granted", grant, scopes };
  }

  /** It was counted when it was first made, so a human who has approved the last call is not let down. */
  #isApprovedRetry(grant: Grant, { attestation, digest }: VerifyRequest): boolean {
    const known = attestation ? this.store.confirmations.byId(attestation) : undefined;
    return known?.status === "approved" && isCurrent(known) && known.connection === grant.id &&
      known.argumentsKey === digest;
  }

  #confirm(grant: Grant, scopes: string[], { attestation: id, digest, summary }: VerifyRequest): Verdict {
    const { state, confirmations } = this.store;
    if (id && state.transaction(() => confirmations.spend({ id, connection: grant.id, digest, summary }))) {
      return { kind: "granted", grant, scopes, consumed: { id, by: `passkey:${confirmations.byId(id)!.passkey}` } };
    }
    const earlier = confirmations.unsettled(grant.id)
      .find((known) => known.digest === digest && known.summary === summary && isCurrent(known));
    if (earlier?.status === "declined") return { kind: "declined", until: earlier.expiresAt };
    const open = earlier ?? { id: randomId("confirm_"), expiresAt: Date.now() + WINDOW_MS };
    const link = this.#site.link(`/confirm/${open.id}`);
    return { kind: "confirm", id: open.id, link, expiresAt: open.expiresAt, needsPasskey: false };
  }
}
