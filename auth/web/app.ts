/** Every page, behind the guards that they all share. */
import { Hono, type MiddlewareHandler } from "hono";
import { csrf } from "hono/csrf";
import { HTTPException } from "hono/http-exception";
import { secureHeaders } from "hono/secure-headers";
import { Ceremonies } from "../passkeys/ceremony.ts";
import { isStateError } from "../store/state.ts";
import ceremony from "./assets/ceremony.js" with { type: "text" };
import consoleScript from "./assets/console.js" with { type: "text" };
import pageScript from "./assets/page.js" with { type: "text" };
import style from "./assets/style.css" with { type: "text" };
import { limitBody } from "./body_limit.ts";
import { notice, page } from "./layout.ts";
import { confirmRoutes } from "./pages/confirm.ts";
import { enrolRoutes } from "./pages/enrol.ts";
import { grantRoutes } from "./pages/grant.ts";
import { Problem } from "../problem.ts";
import { Sessions } from "./sign_in.ts";
import type { Web, WebOptions } from "./web.ts";

const MAX_BODY_BYTES = 65_536;
const SELF = ["'self'"];
const NONE = ["'none'"];
const ASSETS = { "style.css": style, "page.js": pageScript, "ceremony.js": ceremony, "console.js": consoleScript };

/** A name that an outside site has pointed at this machine shows in Host, and that site's own requests in Origin. */
export function ownSiteOnly(origin: string): MiddlewareHandler {
  const { host } = new URL(origin);
  return (c, next) => {
    if (URL.parse(c.req.url)?.host !== host) throw new Problem(403, `This page is served at ${origin} only.`);
    if ((c.req.header("origin") ?? origin) !== origin) throw new Problem(403, "Another site sent this request.");
    return next();
  };
}

/** `more` adds routes that only some processes serve, such as the console. */
export function createApp(options: WebOptions, more: (web: Web) => Hono[] = () => []): Hono {
  const { store, origin, warn } = options;
  const ceremonies = new Ceremonies(store, origin);
  const web: Web = { ...options, ceremonies, sessions: new Sessions(store, ceremonies) };
  const app = new Hono()
    .use(secureHeaders({
      contentSecurityPolicy: {
        ...{ defaultSrc: NONE, scriptSrc: SELF, styleSrc: SELF, connectSrc: SELF, imgSrc: ["data:"] },
        ...{ baseUri: NONE, formAction: NONE, frameAncestors: NONE },
      },
      xFrameOptions: "DENY",
      strictTransportSecurity: origin.startsWith("https:") && "max-age=15552000",
      // The address is the secret.
      referrerPolicy: "same-origin",
    }))
    .use(async (c, next) => {
      await next();
      // A page can hold stored values.
      c.header("cache-control", "no-store");
    })
    .use(ownSiteOnly(origin), csrf({ origin }), limitBody(MAX_BODY_BYTES));

  for (const [name, text] of Object.entries(ASSETS)) {
    const type = name.endsWith(".css") ? "text/css" : "text/javascript";
    app.get(`/${name}`, (c) => c.body(text, 200, { "content-type": `${type}; charset=utf-8` }));
  }
  for (const routes of [web.sessions.routes, enrolRoutes(web), grantRoutes(web), confirmRoutes(web), ...more(web)]) {
    app.route("/", routes);
  }
  return app
    .notFound(() => {
      throw new Problem(404, "There is no page here. Check that you copied the whole link.");
    })
    .onError((error, c) => {
      if (error instanceof HTTPException) return error.getResponse();
      if (!(error instanceof Problem)) warn(`A page failed: ${error.message}`);
      const cause = isStateError(error) ? "The state file is locked, full or gone" : "The server failed";
      const { status, message } = error instanceof Problem ? error : new Problem(500, `${cause}; nothing was changed.`);
      if (status === 429) c.header("retry-after", "60");
      if (c.req.method !== "GET") return c.text(message, status);
      return c.html(page("Not available", notice("plain", "Not available", message)), status);
    });
}
