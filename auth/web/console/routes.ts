/** The console: who did what to which database, and the way to put it back. */
import { type Context, Hono } from "hono";
import * as z from "zod";
import { parseTime, search } from "../../audit/search.ts";
import { sha256 } from "../../digest.ts";
import { InDoubt } from "../../changes/restore.ts";
import type { Web } from "../web.ts";
import { html } from "../html.ts";
import { page } from "../layout.ts";
import { Problem } from "../../problem.ts";
import { bodyOf } from "../sign_in.ts";
import { ChainWatch } from "./chain_watch.ts";
import { showOverview } from "./overview.ts";
import { SHELL } from "./shell.ts";
import { showChain, showTimeline, TIMELINE_LENGTH } from "./timeline.ts";

/** A search that finds too little in this time stops, and offers to go on from there. */
const SEARCH_MS = 400;

const text = z.string().trim().max(200).catch("");
const request = z.object({
  ...{ id: text, search: text, agent: text, tool: text, table: text, verdict: text, since: text, until: text },
  accept: z.boolean().catch(false),
  from: z.record(z.string(), z.int().min(0).optional()).catch({}),
});

/** Each returns a sentence on what it did, or throws the reason. `by` is the person who is signed in. */
export interface Controls {
  revoke(grant: string, by?: string): Promise<string>;
  restore(copy: string, options: { accept?: boolean; by?: string }): Promise<string>;
}

/** `admit` throws unless the visitor may use it, and returns who they are if that is known. */
function routesAt(path: string, { store }: Web, controls: Controls, admit: (c: Context) => string | undefined): Hono {
  const chain = new ChainWatch(store.audit);
  const read = async (c: Context) => ({ by: admit(c), ...request.parse(Object(await bodyOf(c))) });
  const control =
    (act: (given: Awaited<ReturnType<typeof read>>) => Promise<string>) => async (c: Context): Promise<Response> =>
      c.text(
        await act(await read(c)).catch((error: Error) => {
          throw new Problem(error instanceof InDoubt ? 428 : 409, error.message);
        }),
      );
  const timeline = ({ search: text, since, until, from, ...filter }: z.output<typeof request>): string => {
    let times;
    try {
      times = { since: parseTime(since), until: parseTime(until) };
    } catch (error) {
      return html`<p class="warning">${(error as Error).message}</p>`.markup;
    }
    const before = from.timeline ?? store.audit.head().seq + 1;
    const result = search(
      store.state,
      { ...filter, text, ...times },
      TIMELINE_LENGTH,
      before,
      performance.now() + SEARCH_MS,
    );
    for (const record of result.found) if ("damaged" in record) chain.damaged(record.seq);
    return showTimeline(result, from.timeline !== undefined, store.audit.skipped()).markup;
  };
  return new Hono().basePath(path)
    .get("/", (c) => c.html(page("Console", SHELL, "console")))
    .post("/view", async (c) => {
      const given = await read(c);
      const parts = { timeline: timeline(given), ...showOverview(store, given.from) };
      return c.json({ ...parts, chain: showChain(await chain.finding()).markup });
    })
    .post("/revoke", control(({ id, by }) => controls.revoke(id, by)))
    .post("/restore", control(({ id, accept, by }) => controls.restore(id, { accept, by })));
}

/** At `/console`, for whoever signs in with a passkey. */
export function sharedConsole(web: Web, controls: Controls): Hono {
  return routesAt("/console", web, controls, (c) => web.sessions.require(c));
}

/** At `/console/SECRET`, for the one browser tab that opens the link first. */
export function ownerConsole(web: Web, controls: Controls, secret: string): Hono {
  let session: string | undefined;
  const closed = new Problem(403, "This link is unknown or was already used. Run `console` for a new one.");
  return routesAt("/console/:secret", web, controls, (c) => {
    if (!session || sha256(c.req.header("authorization") ?? "") !== sha256(`Bearer ${session}`)) throw closed;
    return undefined;
  }).post("/open", (c) => {
    if (session || sha256(c.req.param("secret")!) !== sha256(secret)) throw closed;
    return c.text(session = web.sessions.startOwner());
  });
}
