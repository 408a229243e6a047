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
