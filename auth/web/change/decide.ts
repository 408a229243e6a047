/** What a person can do with a request: approve it, decline it, take the approval back, or stop it. */
import * as z from "zod";
import { about, decline } from "../../changes/declines.ts";
import type { Proposal } from "../../passkeys/ceremony.ts";
import { Problem } from "../../problem.ts";
import { isOpen } from "../../store/request.ts";
import type { Decision } from "../pages/decision.ts";
import type { Web } from "../web.ts";
import { requireTrust, type Visit } from "./visit.ts";

export const MAX_NOTE_LENGTH = 2000;

const NOTE = `A note is text of at most ${MAX_NOTE_LENGTH} characters.`;
const answer = z.object({
  note: z.string(NOTE).trim().max(MAX_NOTE_LENGTH, NOTE).optional(),
  run: z.unknown().optional(),
});

function read(form: unknown): z.output<typeof answer> {
  const { data, error } = answer.safeParse(Object(form));
  if (data) return data;
  throw new Problem(400, error.issues[0]!.message);
}

export function stepsOf({ store, shared }: Web, visit: Visit): Omit<Decision, "view"> {
  const { state, confirmations, audit } = store;
  const { request, grant, person, policy: { approvers } } = visit;
  if (!request) return {};
  const { id, plan } = request;
  /** On one's own machine the link is enough to say no. */
  const visitor = (): string | undefined => {
    if (shared || person) requireTrust(visit);
    return person ?? (visit.isOwner ? "the owner" : undefined);
  };
  const stop = (): unknown => confirmations.askToStop(id, visitor() ?? "someone who held the link");
  if (!isOpen(request) || grant!.authority !== "local") {
    return { approved: visit.people.length >= (plan?.approvals ?? 1), stop };
  }
  const refuse = (form: unknown): Promise<void> =>
    decline(store, request, { by: visitor(), note: read(form).note || undefined });
  const withdraw = (): void => {
    const by = visitor();
    state.transaction(() =>
      confirmations.settle(request, "withdrawn", { outcome: "The human took the approval back.", endedBy: by }) &&
      audit.append({ event: "withdrawal", ...about(store, request), by })
    );
  };
  if (request.state === "approved") return { approved: true, decline: refuse, withdraw };
  const propose = (form: unknown): Proposal => {
    visitor();
    const { note, run } = read(form);
    // Whoever writes "only the 2023 rows" and approves would believe that the agent had been told.
    if (note) {
      throw new Problem(400, "A note goes to the agent only with Decline. To approve all of this, clear the note.");
    }
    const approvals = plan!.approvals > 1 ? plan!.approvals : undefined;
    return {
      entry: { event: "confirmation", ...about(store, request), run: run ? true : undefined, approvers, approvals },
      enact(signed) {
        if (confirmations.approvalsOf(id).some(({ person }) => person === signed.by)) {
          throw new Problem(409, `${signed.by} has approved this already. It needs someone else.`);
        }
        return confirmations.approve(id, signed.by, signed.proof.passkey, !!run) && audit.append(signed) > 0;
      },
    };
  };
  return { propose, decline: refuse };
}
