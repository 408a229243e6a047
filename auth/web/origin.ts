/** Which host a request is for, and which site's page sent it. */
import type { Context, MiddlewareHandler } from "hono";
import { cors } from "hono/cors";
import { Problem } from "../problem.ts";

export const OTHER_SITE = new Problem(403, "Another site sent this request.");

/** A name that an outside site has pointed at this machine shows in Host. */
function checkHost(c: Context, origin: URL): void {
  if (URL.parse(c.req.url)?.host !== origin.host) {
    throw new Problem(403, `This page is served at ${origin.origin} only.`);
  }
}

export function otherSiteOf(c: Context, origin: string): string | undefined {
  const sender = c.req.header("origin");
  return sender === origin ? undefined : sender;
}

export function ownSiteOnly(origin: string): MiddlewareHandler {
  const own = new URL(origin);
  return (c, next) => {
    checkHost(c, own);
    if (otherSiteOf(c, origin) !== undefined) throw OTHER_SITE;
    return next();
  };
}

/** For a client that runs in a browser. These routes use no cookie, so another site gains nothing that it did not bring. */
export function anySite(origin: string): MiddlewareHandler {
  const own = new URL(origin);
  const allow = cors({
    allowMethods: ["GET", "POST", "DELETE"],
    exposeHeaders: ["www-authenticate", "mcp-session-id", "retry-after"],
    maxAge: 3600,
  });
  return (c, next) => {
    checkHost(c, own);
    return otherSiteOf(c, origin) === undefined ? next() : allow(c, next);
  };
}
