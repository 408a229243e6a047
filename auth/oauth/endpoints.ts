/** The endpoints that a client calls itself, with no browser in between. */
import { type Context, Hono } from "hono";
import { every } from "hono/combine";
import { limitBody } from "../web/body_limit.ts";
import { anySite } from "../web/origin.ts";
import { Problem } from "../problem.ts";
import type { Clients } from "./clients.ts";
import { discoveryRoutes } from "./discovery.ts";
import { OAuthError } from "./error.ts";
import { type Parameters, parametersOf, required } from "./parameters.ts";
import { registration } from "./registration.ts";
import type { Resources } from "./resources.ts";
import type { Tokens } from "./tokens.ts";

const MAX_BODY_BYTES = 16_384;

async function formOf(c: Context): Promise<Parameters> {
  return parametersOf(new URLSearchParams(await c.req.text()));
}

export function oauthEndpoints(
  resources: Resources,
  clients: Clients,
  tokens: Tokens,
  warn: (message: string) => void,
): Hono {
  const site = anySite(resources.origin);
  const guards = every(
    (c, next) => {
      c.header("cache-control", "no-store");
      return next();
    },
    site,
    limitBody(MAX_BODY_BYTES),
  );
  return new Hono()
    .use("/.well-known/*", site)
    .route("/", discoveryRoutes(resources, clients.takesDocuments))
    // A client tries several of these, and in a browser it must be able to read that one is not there.
    .get("/.well-known/*", (c) => c.json({ error: "not_found" }, 404))
    .on("OPTIONS", ["/register", "/token", "/revoke"], site)
    .post("/register", guards, registration(clients.registered))
    .post("/token", guards, async (c) => {
      const parameters = await formOf(c);
      const type = required(parameters, "grant_type");
      if (type === "authorization_code") return c.json(await tokens.redeem(parameters));
      if (type === "refresh_token") return c.json(tokens.refresh(parameters));
      throw new OAuthError("unsupported_grant_type", "Use authorization_code or refresh_token.");
    })
    .post("/revoke", guards, async (c) => {
      await tokens.revoke(await formOf(c));
      return c.body(null, 200);
    })
    .onError((error, c) => {
      if (!(error instanceof Problem)) {
        warn(`An OAuth request failed: ${error.message}`);
        return c.json({ error: "server_error", error_description: "The server failed. Try again." }, 500);
      }
      if (error.status === 429) c.header("retry-after", "60");
      const code = error instanceof OAuthError ? error.code : "invalid_request";
      return c.json({ error: code, error_description: error.message }, error.status);
    });
}
