/** The answers that send a client to the grant page (RFC 6750 and RFC 9728). */
import type { Call } from "../../auth/gate/call.ts";
import type { Scope } from "../../auth/scopes.ts";

/** `metadata` is where the client finds out how to get a token. */
export function tokenChallenge(metadata: string, sentToken: boolean): Response {
  return Response.json({ error: "invalid_token", error_description: "A human must grant access first." }, {
    status: 401,
    headers: {
      "www-authenticate": `Bearer resource_metadata="${metadata}"${sentToken ? ', error="invalid_token"' : ""}`,
    },
  });
}

export function scopeChallenge(metadata: string, scopes: Scope[]): Response {
  return Response.json({ error: "insufficient_scope", error_description: `A human must grant ${scopes.join(" ")}.` }, {
    status: 403,
    headers: {
      "www-authenticate": `Bearer error="insufficient_scope", scope="${
        scopes.join(" ")
      }", resource_metadata="${metadata}"`,
    },
  });
}

/**
 * What to ask for after a call lacked a scope, or nothing if no grant here could hold enough. It includes what is held,
 * since some clients ask for exactly these.
 */
export function scopesToAskFor({ action }: Call, held: string[], offered: Scope[]): Scope[] | undefined {
  if (!("scope" in action)) return undefined;
  const declared = [action.scope, ..."proposal" in action ? action.alsoNeeds ?? [] : []];
  // With all that the tool declares, it was the engine that found a statement in need of more.
  const needed = declared.every((scope) => held.includes(scope)) ? offered : declared;
  const wouldHelp = needed.every((scope) => offered.includes(scope)) && needed.some((scope) => !held.includes(scope));
  return wouldHelp ? offered.filter((scope) => needed.includes(scope) || held.includes(scope)) : undefined;
}
