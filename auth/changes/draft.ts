/** From a proposal to a request that can be put to the human. */
import { createHmac } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { compare, describeDifference, type Manifest, sizeOf } from "../../db/database.ts";
import { digestOf, randomId } from "../digest.ts";
import type { DestructiveAction } from "../gate/call.ts";
import type { CallContext } from "../gate/call_context.ts";
import { type Refusal, refuse, type Reply } from "../refusal.ts";
import { CONFIRMED_SCOPE, SCOPE_NAMES } from "../scopes.ts";
import type { Copy } from "../store/copies.ts";
import { type Draft, isOpen, type Plan, type Proposal } from "../store/request.ts";
import { brief } from "../text.ts";
import { findDifference, type Shown } from "./commit.ts";
import { checkEarlier } from "./declines.ts";
import { readyForUndo } from "./recovery.ts";
import { type Rehearsal, rehearse } from "./rehearsal.ts";
import { summarizeRehearsed } from "./summary.ts";

/** A larger change is not rehearsed twice just to see whether it repeats. */
const MAX_REPEATED_ROWS = 10_000;

/** The copy that an undo names. Any other proposal has none. */
export async function undoneBy(context: CallContext, proposal: Proposal): Promise<Reply<Copy | undefined>> {
  if ("statements" in proposal) return { ok: true, value: undefined };
  const { store: { copies }, subject } = context.setup;
  const copy = copies.kept(proposal.undoId);
  if (copy?.database !== subject.database || copy.source !== subject.source) {
    const id = JSON.stringify(brief(proposal.undoId, 40));
    return refuse(
      "invalid_arguments",
      `There is no change ${id} here: its copy may have expired. list_changes names them.`,
    );
  }
  context.entry.undoes = copy.id;
  return await readyForUndo(context.setup, copy);
}

export async function rehearseCall(
  context: CallContext,
  proposal: Proposal,
  seed: string = randomId(""),
): Promise<Reply<Rehearsal>> {
  const undoes = await undoneBy(context, proposal);
  const answer = undoes.ok
    ? await rehearse(context, context.job(...SCOPE_NAMES), proposal, undoes.value, seed)
    : undoes;
  const [only, ...more] = "statements" in proposal && !proposal.batchRows ? proposal.statements : [];
  const mayBeLarge = only && more.length === 0 &&
    /^\s*(update|delete)/i.test(only.kind === "sql" ? only.sql : only.kind);
  const hint = " If it changes very many rows, send it to apply_changes with batch_rows.";
  return !answer.ok && answer.code === "timeout" && mayBeLarge ? refuse(answer.code, answer.message + hint) : answer;
}

/** Whether values differ by nature in a way that the catalog does not explain, so that they may never repeat. */
function isSuspect({ tables }: Manifest): boolean {
  return tables.some(({ columns }) =>
    columns.some(({ repeats, hasDefault, references }) => repeats && !hasDefault && !references)
  );
}

/** Rehearses it again at once. What differs even then would differ after any approval. */
async function findUnrepeatable(
  context: CallContext,
  first: Rehearsal,
  hasFailed: boolean,
): Promise<Refusal | undefined> {
  const { manifest } = first.rows;
  const size = manifest.tables.reduce((sum, table) => sum + sizeOf(table), 0);
  if (manifest.batches || size > MAX_REPEATED_ROWS || !(hasFailed || isSuspect(manifest))) return undefined;
  // Something made from the time may change only with the second.
  if (hasFailed && manifest.run?.readsClock) await sleep(1000);
  const second = await rehearseCall(context, first.preview.proposal, first.preview.seed);
  if (!second.ok) return second;
  const [difference] = await compare(first.rows, second.value.rows);
  context.setup.store.copies.discard(second.value.copy);
  if (!difference) return undefined;
  const what = describeDifference(difference, context.job("db:read").access.scopes.length > 0);
  if (difference.kind === "schema" || (difference.kind === "cell" && difference.side === "after")) {
    const next =
      "Work the value out first, and send it as a fixed one. Times, uuids, generated keys and random() may differ.";
    return refuse(
      "not_permitted",
      `This change gives another result each time it runs, so no approval can cover it: ${what}. Nothing was changed. ${next}`,
    );
  }
  const next = "Narrow it to rows that stay still, or use batch_rows, which leaves out those that change.";
  return hasFailed
    ? refuse("rows_changed", `Its rows keep changing, so no approval would hold: ${what}. Nothing was changed. ${next}`)
    : undefined;
}

function computes({ tables, run }: Manifest): boolean {
  const isTally = ({ byTrigger, changes }: Manifest["tables"][number]["columns"][number]): boolean =>
    !!byTrigger && !!changes && changes.count > changes.emptied;
  return !!run?.usesSeed || tables.some(({ columns }) => columns.some((column) => column.computed || isTally(column)));
}

/** If an open request with these arguments still shows what the change would do, that one is the answer. */
export async function draftOf(
  context: CallContext,
  action: DestructiveAction,
  argumentsKey: string,
  hasFailed: boolean,
): Promise<Reply<Draft>> {
  const { store: { confirmations, copies, state }, subject, undo } = context.setup;
  const [connection, { tool }] = [context.entry.connection!, context.call];
  const open = confirmations.unsettled(connection).find((other) =>
    other.argumentsKey === argumentsKey && isOpen(other)
  );
  const shownRows = open?.preview && copies.recorded(open.copy);
  if (shownRows?.manifest.batches) return { ok: true, value: open! };
  const answer = await rehearseCall(context, action.proposal, open?.preview?.seed);
  if (!answer.ok) return answer;
  const { effect, fingerprint, basis, copy, rows, preview } = answer.value;
  const actual = { ...answer.value, ...preview, manifest: rows.manifest, bytes: 0 };
  const isSame = shownRows && copies.byId(open.copy) && !await findDifference(actual, rows, open as Shown, shownRows);
  const earlier = isSame ? undefined : await findUnrepeatable(context, answer.value, hasFailed) ??
    await checkEarlier(context, { argumentsKey, effect, fingerprint }, rows);
  if (!earlier?.ok) {
    copies.discard(copy);
    return earlier ?? { ok: true, value: open! };
  }
  const { approvers, approvals } = subject;
  const plan: Plan = {
    ...{ effect, fingerprint, basis, approvers, approvals },
    copyDays: preview.irreversible ? null : undo.days,
    computes: computes(rows.manifest),
    batches: rows.manifest.batches,
    declinedRows: earlier.value || undefined,
    needs: [CONFIRMED_SCOPE, ...action.alsoNeeds ?? []],
    mayRead: context.job("db:read").access.scopes.length > 0,
  };
  // Keyed, so that whoever sees a digest cannot test guesses about the rows against it.
  const keyed = createHmac("sha256", state.setting("secret")).update(fingerprint).digest("hex");
  const digest = digestOf({
    tool,
    arguments: action.args,
    database: subject.database,
    rows: keyed,
    approvers,
    approvals,
  });
  const summary = summarizeRehearsed(
    action.proposal,
    plan,
    rows.manifest,
    preview.doubts.some(({ isGrave }) => isGrave),
  );
  const kept = preview.irreversible ? { ...preview, keptDays: undo.days, schema: rows.manifest.schema } : preview;
  return { ok: true, value: { connection, tool, digest, summary, argumentsKey, plan, preview: kept, copy } };
}
