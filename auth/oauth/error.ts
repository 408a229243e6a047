import type { ContentfulStatusCode } from "hono/utils/http-status";
import { Problem } from "../problem.ts";

/** A refusal with one of OAuth's error codes. Its message never repeats what the client sent. */
export class OAuthError extends Problem {
  constructor(readonly code: string, message: string, status: ContentfulStatusCode = 400) {
    super(status, message);
  }
}

export function tooMany(what: string): OAuthError {
  return new OAuthError("temporarily_unavailable", `There are too many ${what}. Try again later.`, 429);
}
