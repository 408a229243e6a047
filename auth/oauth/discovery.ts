/** How a client that knows only the URL finds the rest: RFC 9728, then RFC 8414. */
import { Hono } from "hono";
import { scopesInUse } from "../scopes.ts";
import type { Resources } from "./resources.ts";

export const RESOURCE_METADATA = "/.well-known/oauth-protected-resource";

/** Every client is public: a secret that anyone can register for would prove nothing. PKCE binds the code instead. */
export const CLIENT_PROFILE = {
  token_endpoint_auth_method: "none",
  grant_types: ["authorization_code", "refresh_token"],
  response_types: ["code"],
};

export function discoveryRoutes(resources: Resources, takesDocuments: boolean): Hono {
  const { origin } = resources;
  const routes = new Hono().get("/.well-known/oauth-authorization-server", (c) =>
    c.json({
      issuer: origin,
      authorization_endpoint: `${origin}/authorize`,
      token_endpoint: `${origin}/token`,
      registration_endpoint: `${origin}/register`,
      revocation_endpoint: `${origin}/revoke`,
      scopes_supported: scopesInUse(resources.all.map(({ subject }) => subject)),
      response_types_supported: CLIENT_PROFILE.response_types,
      response_modes_supported: ["query"],
      grant_types_supported: CLIENT_PROFILE.grant_types,
      token_endpoint_auth_methods_supported: [CLIENT_PROFILE.token_endpoint_auth_method],
      revocation_endpoint_auth_methods_supported: [CLIENT_PROFILE.token_endpoint_auth_method],
      code_challenge_methods_supported: ["S256"],
      authorization_response_iss_parameter_supported: true,
      client_id_metadata_document_supported: takesDocuments,
    }));
  for (const resource of resources.all) {
    // A client that looks only at the root finds a source that is alone.
    for (const path of [...resources.pathsOf(resource), ...resources.all.length === 1 ? [""] : []]) {
      routes.get(RESOURCE_METADATA + path, (c) =>
        c.json({
          resource: origin + path,
          authorization_servers: [origin],
          scopes_supported: resource.subject.scopes,
          bearer_methods_supported: ["header"],
        }));
    }
  }
  return routes;
}
