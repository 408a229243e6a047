/** Every page, behind the guards that they all share. */
import { Hono } from "hono";
import { csrf } from "hono/csrf";
import { HTTPException } from "hono/http-exception";
import { secureHeaders } from "hono/secure-headers";
import { Ceremonies } from "../passkeys/ceremony.ts";
import { offerOf } from "../store/grants.ts";
import { isStateError } from "../store/state.ts";
import ceremony from "./assets/ceremony.js" with { type: "text" };
import change from "./assets/change.js" with { type: "text" };
import changeStyle from "./assets/change.css" with { type: "text" };
import consoleScript from "./assets/console.js" with { type: "text" };
import consoleStyle from "./assets/console.css" with { type: "text" };
import pageScript from "./assets/page.js" with { type: "text" };
import style from "./assets/style.css" with { type: "text" };
import { limitBody } from "./body_limit.ts";
import { changeRoutes } from "./change/routes.ts";
import { notice, page } from "./layout.ts";
import { ownSiteOnly } from "./origin.ts";
import { enrolRoutes } from "./pages/enrol.ts";
import { grantRoutes } from "./pages/grant.ts";
import { Problem } from "../problem.ts";
import { Sessions } from "./sign_in.ts";
import type { Web, WebOptions } from "./web.ts";

const MAX_BODY_BYTES = 65_536;
const SELF = ["'self'"];
const NONE = ["'none'"];
const ASSETS = {
  "style.css": style,
  "page.js": pageScript,
  "ceremony.js": ceremony,
  "change.js": change,
  "change.css": changeStyle,
  "console.js": consoleScript,
  "console.css": consoleStyle,
};

/** A client that signs in through a popup waits for a message from it, which an opener policy would cut off. */
const IN_A_POPUP = /^\/(authorize$|grant\/)/;

function webOf(options: WebOptions): Web {
  const ceremonies = new Ceremonies(options.store, options.origin);
  return { ...options, ceremonies, sessions: new Sessions(options.store, ceremonies) };
}

/** Whether a page is about a grant that was asked of the service. */
function isOfService({ store: { grants, confirmations, copies } }: Web, id: string): boolean {
  const grant = grants.byId(confirmations.byId(id)?.connection ?? copies.byId(id)?.connection ?? id);
  return grant !== undefined && offerOf(grant).redirect !== undefined;
}

/** `more` adds routes that only some processes serve, such as the console. */
export function createApp(options: WebOptions, more: (web: Web) => Hono[] = () => []): Hono {
  const web = webOf(options);
  const decisions = (shared: boolean): Hono[] => [grantRoutes({ ...web, shared }), changeRoutes({ ...web, shared })];
  // Any process that shares the state file can show the service's requests, and must guard them as the service does.
  const strict = guarded(web, decisions(true));
  const detour = new Hono().use(
    "/:kind{grant|confirm|changes}/:id/*",
    async (c, next) => isOfService(web, c.req.param("id")) ? await strict.fetch(c.req.raw, c.env) : await next(),
  );
  const routes = [web.sessions.routes, enrolRoutes(web), ...decisions(web.shared), ...more(web)];
  return guarded(web, routes, web.shared ? undefined : detour);
}

/** All that `enroll` serves. */
export function createEnrolmentApp(options: WebOptions): Hono {
  const web = webOf(options);
  return guarded(web, [enrolRoutes(web)]);
}

/** `first` sees each request before its body is read. */
function guarded({ origin, warn }: Web, pages: Hono[], first: Hono = new Hono()): Hono {
  const app = new Hono()
    .route("/", first)
    .use(secureHeaders({
      contentSecurityPolicy: {
        ...{ defaultSrc: NONE, scriptSrc: SELF, styleSrc: SELF, connectSrc: SELF, imgSrc: ["data:"] },
        ...{ baseUri: NONE, formAction: SELF, frameAncestors: NONE },
      },
      xFrameOptions: "DENY",
      crossOriginOpenerPolicy: false,
      strictTransportSecurity: origin.startsWith("https:") && "max-age=15552000",
      // The address is the secret.
      referrerPolicy: "same-origin",
    }))
    .use(async (c, next) => {
      await next();
      // A page can hold stored values.
      c.header("cache-control", "no-store");
      if (!IN_A_POPUP.test(c.req.path)) c.header("cross-origin-opener-policy", "same-origin");
    })
    .use(ownSiteOnly(origin), csrf({ origin }), limitBody(MAX_BODY_BYTES));

  for (const [name, text] of Object.entries(ASSETS)) {
    const type = name.endsWith(".css") ? "text/css" : "text/javascript";
    app.get(`/${name}`, (c) => c.body(text, 200, { "content-type": `${type}; charset=utf-8` }));
  }
  for (const routes of pages) app.route("/", routes);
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
