/** Dynamic client registration (RFC 7591). It is open to anyone and allows nothing, so all that it needs is bounds. */
import type { Handler } from "hono";
import * as z from "zod";
import type { OAuthClient, OAuthClients } from "../store/oauth_clients.ts";
import { brief } from "../text.ts";
import { bodyOf } from "../web/sign_in.ts";
import { CLIENT_PROFILE } from "./discovery.ts";
import { OAuthError, tooMany } from "./error.ts";
import { addressOf, RateLimit } from "./rate_limit.ts";
import { isRedirectUri } from "./redirect_uri.ts";

const REGISTRATIONS_A_MINUTE = 100;

const metadata = z.object({
  client_name: z.string().nullish(),
  redirect_uris: z.array(z.string().max(500).refine(isRedirectUri)).min(1).max(10),
});

/** What a client says about itself, in a registration or in a document. Throws what is wrong with it. */
export function readMetadata(given: unknown): Omit<OAuthClient, "id"> {
  const { data, error } = metadata.safeParse(given);
  if (data) return { name: brief(data.client_name ?? "", 80) || "unnamed agent", redirectUris: data.redirect_uris };
  throw error.issues[0]?.path[0] === "redirect_uris"
    ? new OAuthError(
      "invalid_redirect_uri",
      "Send 1 to 10 redirect_uris with no fragment: https, http on loopback, or the program's own scheme.",
    )
    : new OAuthError("invalid_client_metadata", "Send a JSON object with client_name and redirect_uris.");
}

export function registration(clients: OAuthClients): Handler {
  const rate = new RateLimit(REGISTRATIONS_A_MINUTE);
  return async (c) => {
    if (!rate.admits(addressOf(c))) throw tooMany("registrations");
    const client = clients.add(readMetadata(await bodyOf(c)));
    if (!client) throw tooMany("registered clients");
    return c.json({
      client_id: client.id,
      client_id_issued_at: Math.floor(Date.now() / 1000),
      client_name: client.name,
      redirect_uris: client.redirectUris,
      ...CLIENT_PROFILE,
    }, 201);
  };
}
