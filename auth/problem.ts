import type { ContentfulStatusCode } from "hono/utils/http-status";

/** An expected refusal. The visitor is shown its message. */
export class Problem extends Error {
  constructor(readonly status: ContentfulStatusCode, message: string) {
    super(message);
  }
}
