import { type Scope, SCOPE_NAMES } from "../scopes.ts";
import { OAuthError } from "./error.ts";

export type Parameters = Partial<Record<string, string>>;

/** RFC 6749, 3.1: an empty parameter counts as absent, and none may come twice. */
export function parametersOf(query: URLSearchParams): Parameters {
  const given = [...query].filter(([, value]) => value !== "");
  const parameters = Object.fromEntries(given);
  if (Object.keys(parameters).length === given.length) return parameters;
  throw new OAuthError("invalid_request", "A parameter was sent twice.");
}

export function required(parameters: Parameters, name: string): string {
  const value = parameters[name];
  if (value !== undefined) return value;
  throw new OAuthError("invalid_request", `The parameter ${name} is missing.`);
}

/** Those of our scopes that `scope` names, if it names any. Clients add others by habit, such as `offline_access`. */
export function scopesIn({ scope = "" }: Parameters): Scope[] | undefined {
  const named = SCOPE_NAMES.filter((name) => scope.split(" ").includes(name));
  return named.length > 0 ? named : undefined;
}
