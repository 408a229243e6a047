/**
 * From the human's answer back to the client. The tab that made the request holds a ticket, and only that collects the
 * code. So the grant page's link can be passed on and approved on any device, and gives its holder nothing.
 */
import { type Context, Hono } from "hono";
import * as z from "zod";
import { digestOf } from "../digest.ts";
import { type Grant, offerOf, standingOf } from "../store/grants.ts";
import type { AuthorizationRequest, Secret } from "../store/oauth_secrets.ts";
import type { Store } from "../store/store.ts";
import { Problem } from "../problem.ts";
import { bodyOf, type Sessions } from "../web/sign_in.ts";
import { tooMany } from "./error.ts";
import { RateLimit } from "./rate_limit.ts";
import { isLoopback } from "./redirect_uri.ts";
import type { Resource, Resources } from "./resources.ts";

const CODE_MS = 2 * 60_000;
/** Each one is a request to the hosted service. */
const PASTES_A_MINUTE = 10;

const GONE = new Problem(410, "This request is over. Connect again from your MCP client.");
const form = z.object({ ticket: z.string(), token: z.string().trim().max(8192).catch("") });

type Ticket = Secret<"ticket">;

/** The address that takes an answer to the client. `iss` tells it which server is answering (RFC 9207). */
export function replyTo(
  { redirectUri, state }: AuthorizationRequest,
  iss: string,
  answer: Record<string, string>,
): string {
  const url = new URL(redirectUri);
  for (const [name, value] of Object.entries({ ...answer, state, iss })) {
    if (value !== undefined) url.searchParams.set(name, value);
  }
  return url.href;
}

/** Trades the one-time token that AgentAdmit showed the human, and has AgentAdmit say whose grant that is. */
export async function exchange(
  { authority, subject }: Resource,
  pasted: string,
  agent: string,
): Promise<{ grant: Grant; token: string }> {
  const refusal = (answer: { kind: string; reason?: string }): Problem =>
    new Problem(
      answer.kind === "unavailable" ? 503 : 403,
      `The token was not accepted (${answer.reason ?? answer.kind}).`,
    );
  const exchanged = await authority.exchange(pasted, agent);
  if (exchanged.kind !== "token") throw refusal(exchanged);
  const { token } = exchanged;
  if (token === pasted) throw new Problem(400, "Paste the one-time token that AgentAdmit shows you: ag_ct_…");
  const about = { tool: "authorize", summary: "Connect a client" };
  const verdict = await authority.verify({ token, digest: digestOf(about), ...about }, new AbortController().signal);
  if (verdict.kind !== "granted") throw refusal(verdict);
  const { grant } = verdict;
  if (grant.source === subject.source && grant.database === subject.database) return { grant, token };
  throw new Problem(403, "That token was used already, for another database.");
}

/** Each route answers `{redirect}` once the request is over, and `{}` until then, with the `person` who is signed in. */
export function ticketRoutes(store: Store, resources: Resources, sessions: Sessions): Hono {
  const { state, grants, oauthClients, oauthSecrets } = store;
  const pastes = new RateLimit(PASTES_A_MINUTE);
  const read = async (c: Context): Promise<{ ticket: Ticket; pasted: string }> => {
    const given = form.safeParse(await bodyOf(c)).data;
    const ticket = given && oauthSecrets.find("ticket", given.ticket);
    if (!ticket) throw GONE;
    return { ticket, pasted: given.token };
  };
  const conclude = (ticket: Ticket, grant?: Grant, token?: string): { redirect: string } =>
    state.transaction(() => {
      if (!oauthSecrets.remove(ticket)) throw GONE;
      const request = ticket.content!;
      if (!grant || !token || standingOf(grant) !== "granted") {
        return { redirect: replyTo(request, resources.origin, { error: "access_denied" }) };
      }
      // The hosted authority answers a repeated exchange from memory, and a grant belongs to one client.
      if (oauthSecrets.existFor(grant.id)) throw new Problem(403, "That token was used already.");
      const code = oauthSecrets.issue(
        "code",
        { ...ticket, grantId: grant.id },
        { ...request, token },
        Date.now() + CODE_MS,
      );
      return { redirect: replyTo(request, resources.origin, { code }) };
    });

  return new Hono().basePath("/authorize")
    .post("/wait", async (c) => {
      const { ticket } = await read(c);
      if (ticket.grantId === null) return c.json({});
      const grant = grants.byId(ticket.grantId);
      const standing = grant ? standingOf(grant) : "expired";
      // Nobody has answered, and an address that anyone can register is followed only on a human's say.
      if (standing === "expired" && !isLoopback(ticket.content!.redirectUri)) throw GONE;
      if (standing !== "pending") return c.json(conclude(ticket, grant, ticket.content!.token));
      // Whoever is signed in where the request was made is the one that it is for.
      const person = sessions.personOf(c);
      if (person && person !== offerOf(grant!).for) grants.amendOffer(ticket.grantId, { for: person });
      return c.json({ person });
    })
    .post("/decline", async (c) => {
      const { ticket } = await read(c);
      const grant = grants.byId(ticket.grantId ?? "");
      if (grant) grants.decline(grant);
      // Someone else may have approved a moment ago.
      if (grant) grants.revoke(grant, "Declined by whoever asked for it");
      return c.json(conclude(ticket));
    })
    .post("/paste", async (c) => {
      const { ticket, pasted } = await read(c);
      const [resource, client] = [resources.named(ticket.source), oauthClients.byId(ticket.client)];
      if (!resource?.authority.remote || !client || ticket.grantId !== null) throw GONE;
      if (!pastes.admits(ticket.hash)) throw tooMany("attempts");
      const { grant, token } = await exchange(resource, pasted, client.name);
      return c.json(conclude(ticket, grant, token));
    });
}
