/** The console: what is waiting, what was changed, who has access, and the audit trail. */
import { type Context, Hono } from "hono";
import * as z from "zod";
import { InDoubt } from "../../changes/restore.ts";
import { sha256 } from "../../digest.ts";
import { Problem } from "../../problem.ts";
import { type Content, html } from "../html.ts";
import { page } from "../layout.ts";
import { bodyOf } from "../sign_in.ts";
import type { Web } from "../web.ts";
import { showAgents } from "./agents.ts";
import { showAudit, showChain, showHead } from "./audit.ts";
import { ChainWatch } from "./chain_watch.ts";
import { showChanges, showTableNames } from "./changes.ts";
import { showActivity } from "./chart.ts";
import { showHistory } from "./history.ts";
import { type Place, PLACES, QUERY, type Query } from "./query.ts";
import { shellOf, TITLES } from "./shell.ts";
import { countWaiting, showWaiting } from "./waiting.ts";

const ORDER = z.object({ id: z.string().trim().max(200).catch(""), accept: z.boolean().catch(false) });
const CLOSED = new Problem(403, "This link is unknown or was already used. Run `console` for a new one.");

/** Each returns a sentence on what it did, or throws the reason. `by` is the person who is signed in. */
export interface Controls {
  revoke(grant: string, by?: string): Promise<string>;
  restore(copy: string, options: { accept?: boolean; by?: string }): Promise<string>;
}

/** The markup of each part of the page, by its id. */
async function viewOf(web: Web, chain: ChainWatch, query: Query, person?: string): Promise<Record<string, string>> {
  const { store } = web;
  const lists: Record<Place, () => Content | Promise<Content>> = {
    waiting: () => showWaiting(store, query),
    changes: () => query.key ? showHistory(web, query, person) : showChanges(store, query),
    agents: () => showAgents(store, query),
    audit: () => showAudit(store, query, chain),
  };
  const places = query.place ? [query.place] : Object.keys(PLACES) as Place[];
  const parts: Record<string, Content> = { count: countWaiting(store) || undefined };
  for (const place of places) {
    // A filter that cannot be read is answered where its results would be.
    parts[PLACES[place]] = await Promise.try(lists[place]).catch((error) =>
      error instanceof Problem ? html`<p class="warning">${error.message}</p>` : Promise.reject(error)
    );
  }
  const finding = await chain.finding();
  parts.chain = showChain(finding);
  if (places.includes("changes")) parts.tables = showTableNames(store);
  if (places.includes("audit")) parts.head = showHead(finding);
  if (places.includes("audit") && !query.resume) parts.activity = showActivity(store);
  return Object.fromEntries(Object.entries(parts).map(([id, content]) => [id, html`${content}`.markup]));
}

/** `admit` throws unless the visitor may use it, and returns who they are unless that is the owner. */
function routesAt(path: string, web: Web, controls: Controls, admit: (c: Context) => string | undefined): Hono {
  const chain = new ChainWatch(web.store.audit, web.store.state);
  const control =
    (act: (order: z.output<typeof ORDER>, by?: string) => Promise<string>) => async (c: Context): Promise<Response> => {
      const by = admit(c);
      const report = await act(ORDER.parse(Object(await bodyOf(c))), by).catch((error: Error) => {
        throw new Problem(error instanceof InDoubt ? 428 : 409, error.message);
      });
      return c.text(report);
    };
  return new Hono().basePath(path)
    .get("/", (c) => {
      const place = QUERY.shape.place.parse(c.req.query("place")) ?? "waiting";
      return c.html(page(`${TITLES[place]} · Console`, shellOf(place), "console"));
    })
    .post("/view", async (c) => {
      const person = admit(c);
      return c.json(await viewOf(web, chain, QUERY.parse({ ...Object(await bodyOf(c)) }), person));
    })
    .post("/revoke", control(({ id }, by) => controls.revoke(id, by)))
    .post("/restore", control(({ id, accept }, by) => controls.restore(id, { accept, by })));
}

/** At `/console`, for whoever signs in with a passkey. */
export function sharedConsole(web: Web, controls: Controls): Hono {
  web.sessions.console = "/console";
  return routesAt(web.sessions.console, web, controls, (c) => web.sessions.require(c));
}

/** At `/console/SECRET`, for the one browser that opens the link first, on whichever of the process's ports. */
export function ownerConsole(controls: Controls, secret: string): (web: Web) => Hono {
  let isUsed = false;
  return (web) =>
    routesAt("/console/:secret", web, controls, (c) => {
      if (!web.sessions.isOwner(c)) throw CLOSED;
      return undefined;
    }).post("/open", (c) => {
      if (isUsed || sha256(c.req.param("secret")!) !== sha256(secret)) throw CLOSED;
      isUsed = true;
      return c.text(web.sessions.startOwner(`/console/${secret}`));
    });
}
