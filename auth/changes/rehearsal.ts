/** From what a tool proposes to a request that can be put to the human, and from their yes to the commit. */
import { createHmac } from "node:crypto";
import { type Change, type Changed, readManifest } from "../../db/database.ts";
import type { DestructiveAction } from "../gate/call.ts";
import type { CallContext } from "../gate/call_context.ts";
import { digestOf } from "../digest.ts";
import { footprintOf, type Rehearsed } from "./overlap.ts";
import { refuse, type Reply } from "../refusal.ts";
import { SCOPE_NAMES, WINDOW_MS } from "../scopes.ts";
import type { Confirmation, Plan, Preview } from "../store/confirmations.ts";
import type { Store } from "../store/store.ts";
import { summarizeRehearsed } from "./summary.ts";
import { brief } from "../text.ts";

/** A rehearsed call: what identifies it to the authority, what it will do, and where its rows are. */
export interface Request
  extends Pick<Confirmation, "connection" | "tool" | "digest" | "summary" | "argumentsKey" | "preview"> {
  plan: Plan;
  copy: string;
}

function changeOf(context: CallContext, { proposal }: DestructiveAction): Reply<{ change: Change; undoes?: string }> {
  if ("statements" in proposal) return { ok: true, value: { change: { statements: proposal.statements } } };
  const { store: { copies }, subject } = context.setup;
  const copy = copies.kept(proposal.undoId);
  if (copy?.database !== subject.database || copy.source !== subject.source) {
    const id = JSON.stringify(brief(proposal.undoId, 40));
    return refuse(
      "invalid_arguments",
      `There is no change ${id} here: its copy may have expired. list_changes names them.`,
    );
  }
  if (copy.status === "restored") {
    return refuse("undo_conflict", "That change was undone already. list_changes has the undo.");
  }
  context.entry.undoes = copy.id;
  return { ok: true, value: { change: { reverse: copies.contentOf(copy) }, undoes: copy.summary } };
}

function whyNoCopy({ irreversible, bytes }: Changed, undo: CallContext["setup"]["undo"]): string | undefined {
  if (undo.days === 0) return "The setting undo.days is 0.";
  return irreversible ??
    (bytes > undo.max_bytes ? "The rows are more than the setting undo.max_bytes allows." : undefined);
}

/** Returns nothing if the rows have been erased. */
export function rowsOf({ copies, state }: Store, id: string): Rehearsed | undefined {
  const copy = copies.byId(id);
  return copy &&
    {
      manifest: readManifest(copy.manifest),
      rows: (...where) => copies.rows(id, ...where),
      secret: state.setting("secret"),
    };
}

export async function rehearse(
  context: CallContext,
  action: DestructiveAction,
  argumentsKey: string,
): Promise<Reply<Request>> {
  const { database, store, subject, undo } = context.setup;
  const { tool } = context.call;
  const resolved = changeOf(context, action);
  if (!resolved.ok) return resolved;
  const { change, undoes } = resolved.value;
  const [job, copy] = [context.job(...SCOPE_NAMES), context.writeCopy()];
  const answer = await database.rehearse(change, job, copy.keep);
  if (!answer.ok) {
    copy.discard();
    return answer;
  }
  const { effect, fingerprint, exact, readsClock, manifest, warnings, doubts } = answer.value;
  copy.finish(manifest, Date.now() + WINDOW_MS);
  const rows = rowsOf(store, copy.id)!;
  const irreversible = whyNoCopy(answer.value, undo);
  const { approvers, approvals } = subject;
  const mayRead = job.access.scopes.includes("db:read");
  const copyDays = irreversible ? null : undo.days;
  const plan: Plan = {
    effect,
    fingerprint,
    exact,
    copyDays,
    footprint: footprintOf(rows),
    readsClock,
    mayRead,
    approvers,
    approvals,
  };
  const preview: Preview = { statements: [], ...action.proposal, undoes, irreversible, warnings, doubts };
  // Keyed, so that whoever sees a digest cannot test guesses about the rows against it.
  const keyed = createHmac("sha256", rows.secret).update(fingerprint).digest("hex");
  return {
    ok: true,
    value: {
      connection: context.entry.connection!,
      tool,
      digest: digestOf({ tool, arguments: action.args, database: subject.database, rows: keyed, approvers, approvals }),
      summary: summarizeRehearsed(action.proposal, plan, doubts.length > 0),
      argumentsKey,
      plan,
      preview: JSON.stringify(preview),
      copy: copy.id,
    },
  };
}

/** Changes exactly the rehearsed rows, or nothing. */
export async function apply(
  context: CallContext,
  action: DestructiveAction,
  { plan, copy: rehearsed }: Request,
): Promise<Reply<null>> {
  const { database, store } = context.setup;
  const fresh = plan.copyDays !== null && !plan.exact ? context.writeCopy() : undefined;
  try {
    const resolved = changeOf(context, action);
    if (!resolved.ok) return resolved;
    const intend = context.intend(({ manifest }) => {
      fresh?.finish(manifest, 0);
      return plan.copyDays === null ? undefined : fresh?.id ?? rehearsed;
    });
    return await database.apply(resolved.value.change, plan.fingerprint, context.job(...SCOPE_NAMES), {
      keep: fresh?.keep,
      intend,
    });
  } finally {
    const { undo_id: kept } = context.entry;
    store.tidy(() => {
      if (kept !== rehearsed) store.copies.discard(rehearsed);
      if (!kept) fresh?.discard();
    });
  }
}
