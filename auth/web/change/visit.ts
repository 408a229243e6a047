/** One change as it stands now, and what this visitor may see of it. */
import type { Context } from "hono";
import type { Effect, SchemaChange } from "../../../db/database.ts";
import { effectOfBatches } from "../../changes/steps.ts";
import { Problem } from "../../problem.ts";
import type { Copy } from "../../store/copies.ts";
import { type Grant, standingOf } from "../../store/grants.ts";
import { type Confirmation, isOpen, type RequestState } from "../../store/request.ts";
import { Reviewed } from "../review/reviewed.ts";
import type { Place, Policy, Web } from "../web.ts";

const UNKNOWN = "There is no such change. Check that you copied the whole link. A change that ran is forgotten some " +
  "time after its copy expires, and the audit trail still has it. A call that is refused in its rehearsal leaves no page.";

export interface Visit extends Place {
  /** Where its page is. */
  path: string;
  /** `in_doubt` is a commit that a crash interrupted, until a look at the database settles it. */
  state: RequestState | "in_doubt";
  summary: string;
  effect?: Effect;
  /** An insert and the owner's undo had no request. */
  request?: Confirmation;
  grant?: Grant;
  /** The rehearsed rows, and afterwards the kept ones. */
  copy?: Copy;
  /** Who has approved so far. */
  people: string[];
  policy: Policy;
  /** Who is signed in. */
  person?: string;
  isOwner: boolean;
  /** The visitor is one of today's approvers, or the owner. */
  isTrusted: boolean;
  /** Present if there are any, and the visitor may see them. */
  rows?: Reviewed;
  /** The definitions of a change that kept no copy, on the same terms. */
  schema?: SchemaChange[];
  /** Whether the visitor may see more than its summary and its state. */
  seesEffect: boolean;
}

export const hasRun = ({ state, request }: Visit): boolean =>
  state === "done" || state === "undone" || request?.result !== undefined;

function effectIn({ manifest }: Reviewed): Effect {
  const schema = manifest.schema.map(({ type, before, after }) =>
    ({ type, name: (after ?? before)!, change: !before ? "created" : after ? "altered" : "dropped" }) as const
  );
  return { ...effectOfBatches(manifest), schema };
}

function stateOf({ store }: Web, { database }: Place, request?: Confirmation, copy?: Copy): Visit["state"] {
  const open = store.commits.of(database).find((commit) =>
    request ? commit.confirmation === request.id : commit.copy === copy!.id
  );
  if (open && open.aliveUntil < Date.now()) return "in_doubt";
  if (request) return request.state;
  return open ? "running" : copy!.status === "unknown" ? "in_doubt" : store.copies.isUndone(copy!) ? "undone" : "done";
}

/** Returns nothing if the visitor must sign in before being told even whether there is such a change. */
export function visitOf(web: Web, c: Context, path: string, id: string): Visit | undefined {
  const { store: { confirmations, copies, grants }, sessions, shared } = web;
  const linked = confirmations.byId(id);
  const request = linked ?? confirmations.byCopy(id);
  const copy = request ? copies.byId(request.copy) : copies.kept(id);
  if (!request && !copy) throw new Problem(404, UNKNOWN);
  const grant = grants.byId(request?.connection ?? copy!.connection ?? "");
  const { database, source } = grant ?? copy!;
  const asked = { approvers: request?.plan?.approvers, approvals: request?.plan?.approvals ?? 1 };
  const policy: Policy = web.policyOf?.(source, database) ?? asked;
  const [person, isOwner] = [sessions.personOf(c), sessions.isOwner(c)];
  const isTrusted = isOwner || (person !== undefined && (policy.approvers?.includes(person) ?? true));
  // Only the id of a local request is a secret. Every agent can list the ids of copies.
  const holdsLink = linked !== undefined && grant!.authority === "local";
  if (!holdsLink && !isTrusted) return undefined;
  // The agent holds the link, so the link alone shows only what the agent could read for itself.
  const seesRows = isTrusted || (!shared && request!.plan?.mayRead === true && standingOf(grant!) === "granted");
  const state = stateOf(web, { database, source }, request, copy);
  const isCurrent = !request || isOpen(request) || request.state === "running" || request.result || state === "done" ||
    state === "undone";
  const rows = copy && isCurrent && seesRows ? new Reviewed(copies, copy, path, policy.hide) : undefined;
  return {
    ...{ path, state, request, grant, policy, person, isOwner, isTrusted, rows, database, source },
    copy: isCurrent ? copy : undefined,
    schema: seesRows ? request?.preview?.schema : undefined,
    summary: (request ?? copy!).summary,
    effect: request?.result?.effect ?? request?.plan?.effect ?? (rows && effectIn(rows)),
    people: request ? confirmations.approvalsOf(request.id).map(({ person }) => person) : [],
    seesEffect: isTrusted || !shared,
  };
}

/** Why someone who is signed in may not act here. */
export function notAnApprover({ person, policy: { approvers } }: Visit): string {
  return `You are signed in as ${person}, and only ${approvers?.join(" or ")} can decide here.`;
}

/** Throws unless the visitor is the owner or one of today's approvers. */
export function requireTrust(visit: Visit): void {
  if (visit.isTrusted) return;
  throw visit.person ? new Problem(403, notAnApprover(visit)) : new Problem(401, "Sign in first.");
}
