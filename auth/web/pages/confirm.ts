/** Where the human reviews one change, confirms or declines it, and afterwards sees what became of it. */
import { type Context, Hono } from "hono";
import { readManifest } from "../../../db/database.ts";
import type { Proposal } from "../../passkeys/ceremony.ts";
import { about as aboutRequest, decline as declineRequest } from "../../changes/declines.ts";
import { type Confirmation, isOpen, type Plan } from "../../store/request.ts";
import { type Grant, standingOf } from "../../store/grants.ts";
import type { Web } from "../web.ts";
import { type Html, html } from "../html.ts";
import { moment, notice, page } from "../layout.ts";
import { Problem } from "../../problem.ts";
import { showReview, showTotals } from "../review/review.ts";
import { type Reviewed, showAllTables, showTablePage, showValuePage } from "../review/rows.ts";
import { signInForm } from "../sign_in.ts";
import { BUTTONS, type Decision, decisionRoutes, UNKNOWN_LINK } from "./decision.ts";

interface Visit {
  confirmation: Confirmation;
  grant: Grant;
  plan?: Plan;
  /** Who has approved so far. */
  people: string[];
  /** Who is signed in. */
  person?: string;
  /** The rows, if there are any and this visitor may see them. */
  rows?: Reviewed;
  /** Set if signing in would show this visitor more. */
  signIn?: Html;
}

function visitOf({ store, sessions, shared }: Web, id: string, c: Context): Visit | undefined {
  const confirmation = store.confirmations.byId(id);
  const grant = confirmation && store.grants.byId(confirmation.connection);
  if (!confirmation || grant?.authority !== "local") return undefined;
  const [plan, person] = [confirmation.plan, sessions.personOf(c)];
  const copy = store.copies.byId(confirmation.copy);
  const isApprover = person !== undefined && (plan?.approvers?.includes(person) ?? true);
  // The agent holds the link, so the link alone shows only what the agent could read for itself.
  const maySee = isApprover || sessions.isOwner(c) ||
    (!shared && plan?.mayRead === true && standingOf(grant) === "granted");
  const why = person
    ? `You are signed in as ${person}, and only ${plan?.approvers?.join(" or ")} can review this.`
    : "Sign in with your passkey to see the rows.";
  return {
    ...{ confirmation, grant, plan, person },
    people: store.confirmations.approvalsOf(id).map((approval) => approval.person),
    rows: copy && maySee
      ? {
        manifest: readManifest(copy.manifest),
        path: `/confirm/${id}`,
        done: copy.status !== "proposed",
        rows: (...where) => store.copies.rows(copy.id, ...where),
      }
      : undefined,
    signIn: copy && !maySee ? signInForm(why) : undefined,
  };
}

function showFacts({ confirmation, grant, plan, people }: Visit): Html {
  const { approvals, approvers } = plan!;
  return html`
    <dl>
      <dt>Who asks</dt>
      <dd><b>${grant.agent}</b>, with <code>${confirmation.tool}</code>${grant.person &&
        html`, granted by <b>${grant.person}</b>`}</dd>
      <dt>Database</dt>
      <dd>${grant.source && html`
        <b>${grant.source}</b>:
      `}<code>${grant.database}</code></dd>
      ${(approvals > 1 || approvers) && html`
        <dt>Approvals</dt>
        <dd>${people.length} of ${approvals}${people.length > 0 &&
          html`, from <b>${people.join(", ")}</b>`}. ${approvers && `${approvers.join(", ")} may approve.`}</dd>
      `}
      <dt>Link open until</dt>
      <dd>${moment(confirmation.expiresAt)}</dd>
    </dl>
  `;
}

function showQuestion(visit: Visit, shared: boolean): Html {
  const { confirmation, plan, rows, signIn, person, people } = visit;
  const head = html`
    <h1>Confirm this change</h1>
    <p class="lead">${confirmation.summary}</p>
  `;
  if (shared && !rows) return html`${head}${signIn}`;
  const hasApproved = person !== undefined && people.includes(person);
  return html`
    ${head}
    ${people.length > 0 &&
      html`<p class="warning" role="status">Approved by ${people.join(", ")}. It needs ${
        plan!.approvals - people.length
      } more, from someone else.</p>`}
    ${showReview(plan!, confirmation.preview!, showFacts(visit), rows)}
    ${signIn}
    <form>${hasApproved
      ? html`<p role="alert"></p><button type="button" data-action="decline">Decline</button>`
      : BUTTONS}</form>
  `;
}

/** Returns nothing while the human can still decide. */
function showOutcome(visit: Visit): Html | undefined {
  const { confirmation, grant, plan, people, rows, signIn } = visit;
  const { state: status, summary, expiresAt, outcome, copy } = confirmation;
  const about = (text: Html | string): Html => html`${text} <q>${summary}</q>`;
  const by = people.length > 0 && html`Confirmed by <b>${people.join(", ")}</b>.`;
  if (confirmation.result || status === "done" || status === "undone") {
    const undo = copy
      ? html`To put it back, ask the agent to undo <code>${copy}</code>, or run <code>restore ${copy}</code>.`
      : "No copy was kept.";
    return html`
      ${notice("good", "Approved and used", about(html`The change was committed. ${by} ${undo}`))}
      <h2>What happened</h2>
      ${showTotals(plan!.effect, rows)}${rows && showAllTables(rows)}${signIn}
    `;
  }
  if (status === "failed" || status === "running" || status === "stopped") {
    return outcome
      ? notice(
        "plain",
        "Approved, but nothing ran",
        about(`${outcome} Nothing was changed, and this link cannot allow anything again.`),
      )
      : notice(
        "plain",
        "Approved, outcome not known",
        about("The change was started. Reload in a moment; if this stays, read the audit trail and the rows."),
      );
  }
  if (status === "declined") {
    return notice("plain", "Declined", about(html`Nothing was changed. It stays refused until ${moment(expiresAt)}.`));
  }
  if (status === "withdrawn" && standingOf(grant) === "granted") {
    return notice("plain", "Withdrawn, and nothing ran", about(outcome ?? "The agent must ask again."));
  }
  if (standingOf(grant) !== "granted") {
    return notice(
      "plain",
      "No longer open",
      "The agent's access has expired or was revoked, so nothing will be changed.",
    );
  }
  if (status === "expired") {
    return notice("plain", "This link has expired", about("Nothing was changed. The agent can ask again."));
  }
  if (status !== "approved") return undefined;
  return html`
    ${notice("good", "Approved", about(html`${by} Tell the agent to go on. It can do exactly this, once.`))}
    ${signIn ?? html`<form><p role="alert"></p><button type="button" data-action="withdraw">Withdraw</button></form>`}
  `;
}

function decisionOf(web: Web, visit: Visit, c: Context): Decision {
  const { state, confirmations, audit } = web.store;
  const { confirmation, grant, plan } = visit;
  const view = showOutcome(visit) ?? showQuestion(visit, web.shared);
  if (!isOpen(confirmation) || standingOf(grant) !== "granted") return { view };
  const { id } = confirmation;
  const { approvers, approvals } = plan!;
  const about = aboutRequest(web.store, confirmation);
  const visitor = (): string | undefined => web.shared ? web.sessions.require(c, approvers) : visit.person;
  const decline = (form?: unknown): void =>
    void declineRequest(web.store, confirmation, { by: visitor(), note: String(Object(form).note ?? "") || undefined });
  const withdraw = (): void => {
    const by = visitor();
    state.transaction(() =>
      confirmations.settle(confirmation, "withdrawn", { outcome: "The human took the approval back.", endedBy: by }) &&
      audit.append({ event: "withdrawal", ...about, by })
    );
  };
  if (confirmation.state === "approved") return { view, decline, withdraw };
  const propose = (form: unknown): Proposal => {
    visitor();
    const run = Object(form).run ? true : undefined;
    return {
      entry: { event: "confirmation", ...about, run, approvers, approvals: approvals > 1 ? approvals : undefined },
      enact(signed) {
        if (confirmations.approvalsOf(id).some(({ person }) => person === signed.by)) {
          throw new Problem(409, `${signed.by} has approved this already. It needs someone else.`);
        }
        return confirmations.approve(id, signed.by, signed.proof.passkey, !!run) && audit.append(signed) > 0;
      },
    };
  };
  return { view, propose, decline };
}

export function confirmRoutes(web: Web): Hono {
  const withRows =
    (show: (rows: Reviewed, numbers: Record<string, number>) => Html | undefined) => (c: Context): Response => {
      const visit = visitOf(web, c.req.param("id")!, c);
      if (!visit) throw new Problem(404, UNKNOWN_LINK);
      const numbers = Object.entries({ page: "1", ...c.req.query(), ...c.req.param() }).map((
        [name, text],
      ) => [name, Number(text)]);
      const content = visit.rows ? show(visit.rows, Object.fromEntries(numbers)) : visit.signIn;
      if (!content) throw new Problem(404, "These rows are not there, or are no longer kept.");
      return c.html(page("Rows of a change", content, "ceremony"));
    };
  const routesAt = (path: string): Hono =>
    decisionRoutes(path, "Confirm a change", web, (id, c) => {
      const visit = visitOf(web, id, c);
      return visit && decisionOf(web, visit, c);
    })
      .get("/rows/:table", withRows((rows, { table, page }) => showTablePage(rows, table!, page!)))
      .get(
        "/rows/:table/:row/:column",
        withRows((rows, { table, row, column }) => showValuePage(rows, table!, row!, column!)),
      );
  return new Hono().route("/", routesAt("confirm")).route("/", routesAt("changes"));
}
