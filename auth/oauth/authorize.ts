/** The authorization endpoint. It checks a client's request and puts it to a human; `tickets.ts` brings the answer back. */
import { type Context, Hono } from "hono";
import { WINDOW_MS } from "../scopes.ts";
import type { OAuthClient } from "../store/oauth_clients.ts";
import type { AuthorizationRequest } from "../store/oauth_secrets.ts";
import type { Store } from "../store/store.ts";
import { page } from "../web/layout.ts";
import { Problem } from "../problem.ts";
import type { Clients } from "./clients.ts";
import { OAuthError, tooMany } from "./error.ts";
import { type Parameters, parametersOf, scopesIn } from "./parameters.ts";
import { addressOf, RateLimit } from "./rate_limit.ts";
import { destinationOf, isLoopback, isRegistered } from "./redirect_uri.ts";
import type { Resource, Resources } from "./resources.ts";
import { replyTo } from "./tickets.ts";
import { showPasteForm, showSources } from "./views.ts";

const REQUESTS_A_MINUTE = 100;
/** Past these a new request is refused. One that is waiting is never dropped to make room. */
const MAX_WAITING = 200;
const MAX_WAITING_FOR_EACH_CLIENT = 20;
/** Anyone can make a request, and must not be able to bury the confirmations in the team's chat. */
const NOTICES_A_MINUTE = 10;
/** A tab that was asleep can still collect an approval that was given in the link's last moment. */
const TICKET_MS = WINDOW_MS + 5 * 60_000;
const MAX_STATE_LENGTH = 2000;

/** Until the client and its address are established, an error goes to the human and nowhere else. */
function redirectOf({ redirectUris }: OAuthClient, parameters: Parameters): string {
  const redirectUri = parameters.redirect_uri ?? (redirectUris.length === 1 ? redirectUris[0]! : "");
  if (isRegistered(redirectUri, redirectUris)) return redirectUri;
  throw new Problem(400, "The client asked for the answer to go to an address that it has not registered.");
}

/** `scope` binds nobody: the human chooses among all that the source offers, since few clients ever ask for more. */
function faultOf(parameters: Parameters, meant: Resource[]): OAuthError | undefined {
  const { response_type, code_challenge = "", code_challenge_method, state = "" } = parameters;
  if (response_type !== "code") return new OAuthError("unsupported_response_type", "Use response_type=code.");
  if (code_challenge_method !== "S256" || !/^[\w-]{43}$/.test(code_challenge)) {
    return new OAuthError("invalid_request", "PKCE with S256 is required.");
  }
  if (state.length > MAX_STATE_LENGTH) return new OAuthError("invalid_request", "The state is too long.");
  return meant.length === 0 ? new OAuthError("invalid_target", "There is no such resource here.") : undefined;
}

export function authorizeRoutes(store: Store, resources: Resources, clients: Clients): Hono {
  const [requests, notices] = [new RateLimit(REQUESTS_A_MINUTE), new RateLimit(NOTICES_A_MINUTE)];

  async function ask(
    c: Context,
    client: OAuthClient,
    resource: Resource,
    request: AuthorizationRequest,
    named: string[] = [],
  ): Promise<Response> {
    const { authority, subject: { source, scopes }, notify } = resource;
    const { all, own } = store.oauthSecrets.waiting(client.id);
    if (all >= MAX_WAITING || own >= MAX_WAITING_FOR_EACH_CLIENT || !requests.admits(addressOf(c))) {
      throw tooMany("requests for access");
    }
    const destination = destinationOf(request.redirectUri);
    const invitation = await authority.invite(client.name, destination);
    if (invitation.kind !== "invitation") {
      throw new Problem(503, `AgentAdmit could not be asked (${invitation.reason}). Reload this page to try again.`);
    }
    const { link, token, grant: grantId = null } = invitation;
    const binding = { client: client.id, source, grantId };
    const wanted = scopes.filter((scope) => named.includes(scope));
    const ticket = store.state.quickTransaction(() => {
      // Most clients name every scope that there is, which tells the human nothing.
      if (grantId && wanted.length > 0 && wanted.length < scopes.length) store.grants.amendOffer(grantId, { wanted });
      return store.oauthSecrets.issue("ticket", binding, { ...request, token }, Date.now() + TICKET_MS);
    });
    if (notices.admits("")) notify(`${client.name} asks for access${source && ` to ${source}`}.`, link);
    // A fragment reaches no server and no log.
    if (token) return c.redirect(`${link}#${ticket}`);
    return c.html(page("Grant access", showPasteForm({ client, source, destination, link, ticket }), "ceremony"));
  }

  return new Hono().get("/authorize", async (c) => {
    const query = new URL(c.req.url).searchParams;
    const parameters = parametersOf(query);
    const client = await clients.current(parameters.client_id ?? "", addressOf(c));
    const redirectUri = redirectOf(client, parameters);
    const request = { redirectUri, challenge: parameters.code_challenge!, state: parameters.state };
    const meant = resources.meantBy(parameters.resource);
    const fault = faultOf(parameters, meant);
    if (fault) {
      // Anyone can register any site, so a link here must not lead there with no human's say (RFC 9700, 4.11.2).
      if (!parameters.redirect_uri || !isLoopback(redirectUri)) {
        throw new Problem(400, `The client's request is not valid. ${fault.message}`);
      }
      return c.redirect(replyTo(request, resources.origin, { error: fault.code, error_description: fault.message }));
    }
    if (meant.length > 1) return c.html(page("Choose a database", showSources(client, resources, query)));
    return await ask(c, client, meant[0]!, request, scopesIn(parameters));
  });
}
