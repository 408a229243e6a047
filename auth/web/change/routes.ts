/** One page for the whole life of a change: the review, its progress, what happened, and its undo. */
import { type Context, Hono } from "hono";
import * as z from "zod";
import { Problem } from "../../problem.ts";
import { type Html, html } from "../html.ts";
import { page } from "../layout.ts";
import { decisionRoutes } from "../pages/decision.ts";
import { KINDS, type Reviewed } from "../review/reviewed.ts";
import { showRowPage, showSearchPage, showTablePage } from "../review/row_pages.ts";
import { MAX_QUERY_LENGTH } from "../review/search.ts";
import { bodyOf, signInForm } from "../sign_in.ts";
import type { Web } from "../web.ts";
import { stepsOf } from "./decide.ts";
import { Undos } from "./undo.ts";
import { screenOf, showScreen } from "./view.ts";
import { notAnApprover, type Visit, visitOf } from "./visit.ts";

const NO_ROWS = new Problem(404, "These rows are not there, or are no longer kept.");
const SIGN_IN = new Problem(401, "Sign in first.");

const index = z.coerce.number().int().min(0);
const address = z.object({
  ...{ table: index.default(0), row: index.default(0), column: index.optional(), page: index.default(1) },
  kind: z.enum(KINDS).optional(),
  emptied: z.stringbool().default(false),
  q: z.string().default(""),
});

type Show = (rows: Reviewed, where: z.output<typeof address>) => Html | undefined | Promise<Html | undefined>;

const ROW_PAGES: Record<string, Show> = {
  "/rows/:table": (rows, { table, page, kind, column, emptied }) =>
    showTablePage(rows, table, page, kind, column === undefined ? undefined : { column, emptied }),
  "/rows/:table/:row/:column?": (rows, { table, row, kind, column }) => showRowPage(rows, table, row, kind, column),
  "/search": (rows, { q }) => showSearchPage(rows, q.trim().slice(0, MAX_QUERY_LENGTH)),
};

function routesAt(prefix: string, web: Web, undos: Undos): Hono {
  const find = (c: Context): Visit | undefined =>
    visitOf(web, c, `/${prefix}/${c.req.param("id")}`, c.req.param("id")!);
  const found = (c: Context): Visit => {
    const visit = find(c);
    if (visit) return visit;
    throw web.sessions.personOf(c)
      ? new Problem(403, "Only an approver for its database can see this change.")
      : SIGN_IN;
  };
  const locked = (c: Context, visit?: Visit): Html => {
    const person = web.sessions.personOf(c);
    if (!person) return html`<h1>A change</h1>${signInForm("Sign in with your passkey to see it.")}`;
    const why = visit
      ? notAnApprover(visit)
      : `You are signed in as ${person}, who is not an approver for its database.`;
    return html`
      <h1>A change</h1>
      <p class="warning">${why}</p>
    `;
  };
  const view = (c: Context, visit: Visit | undefined, ofUndo: boolean = false): Html =>
    visit
      ? showScreen((ofUndo ? undos.screenOf(visit) : undefined) ?? screenOf(web, visit), c.req.query("shown"))
      : locked(c);
  const undoStep = (step: (visit: Visit, form: Record<string, unknown>) => unknown) => async (c: Context) => {
    const form = Object(await bodyOf(c));
    await step(found(c), form);
    return c.html(view(c, find(c), true).markup);
  };

  const routes = decisionRoutes(prefix, "A change", "change", web, (_, c) => {
    const visit = c.req.method === "GET" ? find(c) : found(c);
    return { ...visit && stepsOf(web, visit), view: () => view(c, visit) };
  })
    .get("/undo", (c) => c.html(page("Undo a change", view(c, find(c), true), "change")))
    .post("/undo", undoStep((visit) => undos.rehearse(visit)))
    .post("/undo/run", undoStep((visit, { shown }) => undos.run(visit, shown)))
    .post("/undo/cancel", undoStep((visit) => undos.cancel(visit)));

  for (const [path, show] of Object.entries(ROW_PAGES)) {
    for (const ofUndo of [false, true]) {
      routes.get(`${ofUndo ? "/undo" : ""}${path}`, async (c) => {
        const visit = find(c);
        const rows = visit && (ofUndo ? undos.rowsOf(visit) : visit.rows);
        const where = address.safeParse({ ...c.req.query(), ...c.req.param() }).data;
        const isLocked = !visit || (!rows && !visit.isTrusted && visit.copy);
        const content = isLocked ? locked(c, visit) : rows && where && await show(rows, where);
        if (!content) throw NO_ROWS;
        return c.html(page("Rows of a change", content, "change"));
      });
    }
  }
  return routes;
}

export function changeRoutes(web: Web): Hono {
  const undos = new Undos(web);
  return new Hono().route("/", routesAt("changes", web, undos)).route("/", routesAt("confirm", web, undos));
}
