import { type Html, html } from "../html.ts";
import { page } from "../layout.ts";
import { Problem, type Routes, type Visit } from "../site.ts";
import type { Ceremonies, Proposal } from "../../local/ceremony.ts";

/** A question for the human, as it stands now. One that is settled can only be looked at. */
export interface Decision {
  view: Html;
  open?: { propose(form: unknown): Proposal; decline(): void };
}

export const BUTTONS = html`
  <p role="alert" id="problem"></p>
  <div class="buttons">
    <button type="button" class="primary" data-action="approve">Approve</button>
    <button type="button" data-action="decline">Decline</button>
  </div>
  <p class="quiet">Approving asks for your passkey, which an agent cannot give.</p>
`;

/** Anyone who holds the link may look and may decline, the agent included. Only a passkey approves. */
export function decisionRoutes(
  path: string,
  title: string,
  ceremonies: Ceremonies,
  find: (id: string) => Decision | undefined,
): Routes {
  const found = (id: string): Decision => {
    const decision = find(id);
    if (decision) return decision;
    throw new Problem(404, "This link is unknown, or expired long ago. Ask the agent to repeat its call.");
  };
  const opened = ({ id }: Visit): NonNullable<Decision["open"]> => {
    const { open } = found(id);
    if (open) return open;
    throw new Problem(409, "This request has expired or was already decided. Reload the page.");
  };
  return {
    [`GET /${path}/:id`]: ({ id }) => page(title, found(id).view, "ceremony"),
    [`POST /${path}/:id/options`]: (visit) =>
      Response.json(ceremonies.begin(visit.id, opened(visit).propose(visit.body))),
    [`POST /${path}/:id/approve`]: async (visit) => {
      opened(visit);
      await ceremonies.finish(visit.id, visit.body, visit.origin);
      return found(visit.id).view;
    },
    [`POST /${path}/:id/decline`]: (visit) => {
      opened(visit).decline();
      return found(visit.id).view;
    },
  };
}
