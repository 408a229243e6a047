import { type Context, Hono } from "hono";
import { type Proposal, TOO_LATE } from "../../passkeys/ceremony.ts";
import type { Web } from "../web.ts";
import { type Html, html } from "../html.ts";
import { page } from "../layout.ts";
import { Problem } from "../../problem.ts";
import { bodyOf } from "../sign_in.ts";

/** A question for the human, as it stands now. One that is settled can only be looked at. */
export interface Decision {
  view(): Html;
  /** It has all the approvals that it needs. */
  approved?: boolean;
  propose?(form: unknown): Proposal;
  decline?(form?: unknown): unknown;
  /** Takes back an approval that has not been used. */
  withdraw?(): void;
  stop?(): unknown;
}

type Step = "decline" | "withdraw" | "stop";

export const BUTTONS = html`
  <p role="alert"></p>
  <div class="buttons">
    <button class="primary" data-action="approve">Approve</button>
    <button type="button" data-action="decline">Decline</button>
  </div>
  <p class="quiet">Approving asks for your passkey, which an agent cannot give.</p>
`;

const UNKNOWN_LINK = "This link is unknown, or expired long ago. Ask the agent to repeat its call.";

/** `find` says what this visitor may see and do. Whoever that is, only a passkey approves. */
export function decisionRoutes(
  path: string,
  title: string,
  script: string,
  web: Web,
  find: (id: string, c: Context) => Decision | undefined,
): Hono {
  const found = (c: Context): Decision => {
    const decision = find(c.req.param("id")!, c);
    if (decision) return decision;
    throw new Problem(404, UNKNOWN_LINK);
  };
  const step = <Name extends "propose" | Step>(
    c: Context,
    name: Name,
  ): NonNullable<Decision[Name]> => {
    const act = found(c)[name];
    if (act) return act;
    throw new Problem(409, "This request has expired or was already decided. Reload the page.");
  };
  return new Hono().basePath(`/${path}/:id`)
    .get("/", (c) => c.html(page(title, found(c).view(), script)))
    .post("/options", async (c) => {
      const form = await bodyOf(c);
      return c.json(web.ceremonies.begin(c.req.param("id"), step(c, "propose")(form)));
    })
    .post("/approve", async (c) => {
      const isOpen = (): boolean => found(c).propose !== undefined;
      const enacted = await web.ceremonies.finish(c.req.param("id"), await bodyOf(c), isOpen);
      const { view, approved } = found(c);
      // Of two people who approve together, the second is shown what the first has done.
      if (enacted || approved) return c.html(view().markup);
      throw TOO_LATE;
    })
    .post("/:step{decline|withdraw|stop}", async (c) => {
      const form = await bodyOf(c);
      await step(c, c.req.param("step") as Step)(form);
      return c.html(found(c).view().markup);
    });
}
