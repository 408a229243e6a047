/** What the human has already been asked, about these arguments or these rows, can stand in a request's way. */
import type { Recorded } from "../../db/database.ts";
import type { Entry } from "../audit/record.ts";
import type { Declined } from "../authority.ts";
import { randomId } from "../digest.ts";
import type { CallContext } from "../gate/call_context.ts";
import { refuse, type Reply } from "../refusal.ts";
import { CONFIRMED_SCOPE as scope, WINDOW_MS } from "../scopes.ts";
import { attribution } from "../store/grants.ts";
import { type Confirmation, type Draft, isOpen, type Plan } from "../store/request.ts";
import type { Store } from "../store/store.ts";
import { explainTwin } from "./explain.ts";
import { type Marks, marksOf, type Overlap, overlap, pack, unpack } from "./overlap.ts";

const MAX_OPEN_REQUESTS = 20;
const UNRELATED: Overlap = { sameRows: false, actions: false, values: false, shared: 0 };
const IDENTICAL: Overlap = { sameRows: true, actions: true, values: true, shared: 0 };

/** The fields that tie a record to a request. */
export function about({ grants }: Store, request: Draft & { id?: string }): Omit<Entry, "event"> {
  const { connection, tool, digest, summary, id } = request;
  return { ...attribution(grants.byId(connection)!), tool, scope, digest, summary, confirmation: id };
}

/** The decline holds at once. Resolves when the rows have been erased, and only their marks are left. */
export async function decline(
  store: Store,
  request: Confirmation,
  { by, note, until }: { by?: string; note?: string; until?: number },
): Promise<void> {
  const { state, confirmations, copies, audit } = store;
  const ending = { expiresAt: until ?? Date.now() + WINDOW_MS, note, endedBy: by };
  const isNew = state.transaction(() =>
    confirmations.settle(request, "declined", ending) &&
    audit.append({ event: "decline", ...about(store, request), by })
  );
  const rows = isNew ? copies.recorded(request.copy) : undefined;
  if (!rows) return;
  confirmations.keepMarks(request.id, pack(await marksOf(rows, state.setting("secret"))));
  copies.discard(request.copy!);
}

/** Makes a decline that only the authority knew of hold for every spelling. */
export async function hold(store: Store, draft: Draft, { until }: Declined): Promise<void> {
  const { confirmations } = store;
  const find = (): Confirmation[] =>
    confirmations.unsettled(draft.connection).filter(({ digest }) => digest === draft.digest);
  if (find().length === 0) confirmations.add(draft, randomId("hold_"), "", until);
  const open = find().find(isOpen);
  if (open) await decline(store, open, { until });
}

async function marksOfRequest(
  { confirmations, copies, state }: Store,
  { id, copy }: Confirmation,
): Promise<Marks | undefined> {
  const [packed, rows] = [confirmations.marksOf(id), copies.recorded(copy)];
  return packed ? unpack(packed) : rows && await marksOf(rows, state.setting("secret"));
}

type Asked =
  & Pick<Confirmation, "argumentsKey">
  & Partial<Pick<Confirmation, "digest">>
  & Pick<Plan, "effect" | "fingerprint">;

/** Withdraws the open requests that this one replaces. Resolves to how many of its rows were declined earlier. */
export async function checkEarlier(context: CallContext, asked: Asked, rows: Recorded): Promise<Reply<number>> {
  const { store, authority } = context.setup;
  const { confirmations } = store;
  const [connection, secret] = [context.entry.connection!, store.state.setting("secret")];
  const namesIn = ({ tables, schema = [] }: Plan["effect"]): Set<string> =>
    new Set([...tables.map(({ table }) => table), ...schema.map(({ name }) => name)]);
  // The hosted service can make several links for one call.
  const others = new Map(
    confirmations.unsettled(connection).toReversed().map((other) => [`${isOpen(other)} ${other.digest}`, other]),
  );
  const related = [];
  let own: Marks | undefined;
  for (const other of others.values().filter((other) => !isOpen(other) || other.digest !== asked.digest)) {
    const isSame = other.argumentsKey === asked.argumentsKey;
    const mayShare = !isSame && other.plan && !namesIn(other.plan.effect).isDisjointFrom(namesIn(asked.effect));
    const marks = mayShare ? await marksOfRequest(store, other) : undefined;
    const found = marks
      ? await overlap(rows, own ??= await marksOf(rows, secret), marks, secret)
      : isSame || (asked.effect.verbs && other.plan?.fingerprint === asked.fingerprint)
      ? IDENTICAL
      : UNRELATED;
    if (found.sameRows || found.actions || found.shared > 0) related.push({ other, isSame, ...found });
  }

  for (const item of related.filter(({ other }) => isOpen(other))) {
    const { id, tool, digest, summary } = item.other;
    const news = await authority.recall({ token: context.token, tool, scope, digest, summary }, context.signal);
    if (news?.kind === "unavailable") return context.explain(news, [scope]);
    if (news) await hold(store, item.other, news);
    item.other = confirmations.byId(id)!;
  }
  // Other values for the same rows are a correction, once. A second decline holds against any.
  const declined = related.filter(({ other }) => other.state === "declined");
  const covering = declined.filter(({ actions }) => actions);
  const held = (covering.find(({ values }) => values) ?? covering[1])?.other;
  if (held) return context.explain({ kind: "declined", until: held.expiresAt, note: held.note }, [scope]);

  // A request that is being resumed replaces nothing: it is the older one.
  for (const { other, sameRows, isSame } of asked.digest ? [] : related) {
    if (!isOpen(other) || !sameRows) continue;
    if (!isSame && !other.plan!.computes && other.plan!.fingerprint === asked.fingerprint) return explainTwin(other);
    const outcome = isSame
      ? "The rows changed after it was asked, so the agent had to ask anew."
      : "The agent replaced it with a newer request for the same rows.";
    confirmations.settle(other, "withdrawn", { outcome });
    if (other.copy) store.copies.discard(other.copy);
  }
  const open = new Set(confirmations.unsettled(connection).filter(isOpen).map(({ digest }) => digest));
  if (open.size < MAX_OPEN_REQUESTS || asked.digest) {
    return {
      ok: true,
      value: Math.max(0, ...declined.map(({ shared }) => shared)),
    };
  }
  return refuse(
    "busy",
    `${open.size} of your requests are open already. Finish those first, or send one apply_changes for all.`,
  );
}
