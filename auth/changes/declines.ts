/** What the human has already been asked, about these arguments or these rows, can stand in a request's way. */
import type { Declined } from "../authority.ts";
import type { CallContext } from "../gate/call_context.ts";
import { randomId } from "../digest.ts";
import { explainRespelt } from "../gate/explain.ts";
import { type Overlap, overlap } from "./overlap.ts";
import { type Refusal, refuse } from "../refusal.ts";
import { type Request, rowsOf } from "./rehearsal.ts";
import { CONFIRMED_SCOPE as scope } from "../scopes.ts";
import { type Confirmation, isCurrent, isOpen, planOf } from "../store/confirmations.ts";

const MAX_OPEN_REQUESTS = 20;
const UNRELATED: Overlap = { sameRows: false, actions: false, values: false };

/** Makes a decline that only the authority knew of hold for every spelling. */
export function hold(
  context: CallContext,
  request: Omit<Confirmation, "id" | "link" | "expiresAt" | "status" | "outcome">,
  { until }: Declined,
): void {
  const { state, confirmations, audit } = context.setup.store;
  const { connection, tool, digest, summary, argumentsKey, plan, copy } = request;
  const { authority, user, agent, database, source } = context.entry;
  state.transaction(() => {
    const known = { connection, tool, digest, summary, argumentsKey, plan, copy };
    confirmations.add({ ...known, id: randomId("hold_"), link: "", preview: null, expiresAt: until });
    confirmations.settle(request, "declined", { heldUntil: until });
    audit.append({
      event: "decline",
      authority,
      user,
      connection,
      agent,
      database,
      source,
      tool,
      scope,
      digest,
      summary,
    });
  });
}

export async function objectionTo(context: CallContext, request: Request): Promise<Refusal | undefined> {
  const { store, authority } = context.setup;
  const { confirmations } = store;
  const { footprint, fingerprint, exact } = request.plan;
  const rows = rowsOf(store, request.copy);
  const unsettled = confirmations.unsettled(request.connection);
  const related = [
    ...new Map(unsettled.toReversed().map((other) => [`${other.status === "declined"} ${other.digest}`, other]))
      .values(),
  ]
    .filter((other) => other.status === "declined" ? isCurrent(other) : other.digest !== request.digest)
    .map((other) => {
      const plan = planOf(other);
      const earlier = plan?.footprint;
      const same = other.argumentsKey === request.argumentsKey;
      const shared = same
        ? { sameRows: true, actions: true, values: true }
        : earlier && rows
        ? overlap(rows, footprint, earlier)
        : UNRELATED;
      // Computed values are no part of a fingerprint, so with any of them the new request may be a correction.
      return { other, ...shared, respelt: !same && exact && plan?.fingerprint === fingerprint };
    }).filter(({ sameRows, actions }) => sameRows || actions);

  for (const { other } of related.filter(({ other }) => other.status !== "declined")) {
    const { tool, digest, summary } = other;
    const news = await authority.recall({ token: context.token, tool, scope, digest, summary }, context.caller.signal);
    if (news?.kind === "unavailable") return context.explain(news, [scope]);
    if (!news) continue;
    hold(context, other, news);
    Object.assign(other, { status: "declined", expiresAt: news.until });
  }
  // Other values for the same rows are a correction, once. A second decline holds against any.
  const declined = related.filter(({ other, actions }) => other.status === "declined" && actions);
  const held = declined.find(({ values }) => values) ?? declined[1];
  if (held) return context.explain({ kind: "declined", until: held.other.expiresAt }, [scope]);

  for (const { other, sameRows, respelt } of related) {
    if (other.status === "declined" || !sameRows) continue;
    if (respelt && isCurrent(other)) return explainRespelt(other);
    const isStale = other.argumentsKey === request.argumentsKey;
    const outcome = isStale
      ? "The rows changed after it was asked, so the agent had to ask anew."
      : "The agent replaced it with a newer request for the same rows.";
    confirmations.settle(other, "withdrawn", { outcome });
  }
  const open = new Set(confirmations.unsettled(request.connection).filter(isOpen).map(({ digest }) => digest));
  if (open.size < MAX_OPEN_REQUESTS || open.has(request.digest)) return undefined;
  return refuse(
    "busy",
    `${open.size} of your requests are open already. Finish those first, or send one apply_changes for all.`,
  );
}
