/** After a crash, a change in doubt is settled by looking at the database. Nothing is undone on a guess. */
import { setTimeout as sleep } from "node:timers/promises";
import { type KeptCopy, sizeOf, type Trace } from "../../db/database.ts";
import { type ActorSetup, ownersJob } from "../gate/actor.ts";
import { refuse, type Reply } from "../refusal.ts";
import type { OpenCommit } from "../store/commits.ts";
import { ALIVE_MS, HEARTBEAT_MS } from "../store/confirmations.ts";
import type { Copy } from "../store/copies.ts";
import { removeBatch } from "../store/copy_writer.ts";
import type { Plan } from "../store/request.ts";
import { effectOfBatches } from "./steps.ts";

const NOT_KNOWN = "The server stopped during the commit, and the database does not show whether that went through.";
export const INTERRUPTED = "The server stopped before it committed.";
/** Well under what a process gets through. */
const ROWS_PER_MS = 25;

/** How much longer than usual a live process may go without a heartbeat, while it handles the rows of one transaction. */
function graceFor(plan: Plan | undefined): number {
  return !plan || plan.batches ? 0 : plan.effect.tables.reduce((sum, table) => sum + sizeOf(table), 0) / ROWS_PER_MS;
}

async function traceOf(setup: ActorSetup, copy: KeptCopy | undefined): Promise<Trace> {
  const answer = copy && await setup.database.trace(copy, ownersJob(setup));
  return answer?.ok ? answer.value : "unknown";
}

async function settle(setup: ActorSetup, commit: OpenCommit): Promise<void> {
  const { state, copies, commits, confirmations, audit } = setup.store;
  const { intent, copy: id, keeps, undoes, confirmation, batch, undoesBatch } = commit;
  const copy = copies.byId(id);
  const inBatches = copies.recorded(id)?.manifest.batches !== undefined;
  const doubted = inBatches
    ? copies.batchesOf(id!).find(({ number }) => number === batch)
    : copy && copies.contentOf(copy);
  const isStillLeft = (): boolean =>
    commits.of(commit.database).some((open) => open.intent === intent && open.aliveUntil === commit.aliveUntil);
  const trace = inBatches && batch === null ? "committed" : await traceOf(setup, doubted).catch((error) => {
    // Whoever settles it first may discard the copy that is being read here.
    if (isStillLeft()) throw error;
  });
  state.transaction(() => {
    if (!isStillLeft()) return;
    const request = confirmations.byId(confirmation ?? undefined);
    if (trace === "unknown") {
      return request?.state === "running" && confirmations.conclude(request.id, "stopped", NOT_KNOWN);
    }
    if (inBatches && trace === "absent") removeBatch(state, id!, batch!);
    if (trace === "committed" && undoesBatch !== null) copies.markBatchUndone(undoes!, undoesBatch);
    const { manifest } = copies.recorded(id) ?? {};
    const ran = inBatches ? !!manifest?.batches : trace === "committed";
    const entry = audit.entryAt(intent);
    const effect = inBatches && manifest ? effectOfBatches(manifest) : entry.effect!;
    const verdict = entry.verdict && (ran ? "allowed" : "database_unavailable");
    commits.close({
      ...entry,
      event: entry.connection ? "call" : "restore",
      intent,
      effect,
      verdict,
      outcome: ran ? "executed" : "failed",
    });
    if (!request) return;
    const stopped = inBatches
      ? "The server stopped before the last batch. The batches so far stay changed."
      : undefined;
    const by = confirmations.approvalsOf(request.id).map(({ passkey }) => `passkey:${passkey}`).join(", ") ||
      entry.user!;
    const skipped = inBatches ? manifest?.tables[0]?.skipped ?? 0 : undefined;
    confirmations.keepAlive(request.id, undefined, true);
    if (!ran) return confirmations.conclude(request.id, "failed", INTERRUPTED);
    confirmations.conclude(request.id, stopped ? "stopped" : "done", stopped ?? null, {
      effect,
      confirmed_by: by,
      undo_id: keeps ? id : null,
      skipped,
      stopped,
    });
  });
}

/** Settles what dead processes have left open in this database. */
export async function recover(setup: ActorSetup, source: string): Promise<void> {
  const { store: { commits, confirmations, copies }, database: { name: database } } = setup;
  const noticed = Date.now();
  // A process that was only held up, perhaps this very one, sends its next heartbeat meanwhile.
  await sleep(HEARTBEAT_MS * 1.5);
  for (const commit of commits.of(database)) if (commit.aliveUntil < noticed) await settle(setup, commit);
  const inDoubt = new Set(commits.of(database).map(({ confirmation }) => confirmation));
  for (const { id, state, aliveUntil, copy, plan } of confirmations.active({ database, source })) {
    if (aliveUntil + graceFor(plan) >= noticed || inDoubt.has(id)) continue;
    if (state === "rehearsing") confirmations.failRehearsal(id, "The server stopped while it was being rehearsed.");
    if (state !== "running") continue;
    confirmations.conclude(id, "failed", INTERRUPTED);
    if (copies.byId(copy)?.status === "proposed") copies.discard(copy!);
  }
}

/** The copy as it is once any doubt about it, or about an undo of it, is settled. */
export async function readyForUndo(setup: ActorSetup, { id, source }: Copy): Promise<Reply<Copy>> {
  const { store: { commits, copies }, database } = setup;
  const open = (): OpenCommit | undefined =>
    commits.of(database.name).find(({ copy, undoes }) => copy === id || undoes === id);
  const until = Date.now() + ALIVE_MS;
  while ((open()?.aliveUntil ?? 0) >= Date.now() && Date.now() <= until) await sleep(50);
  if (open()) await recover(setup, source);
  let copy = copies.kept(id);
  // An earlier release kept no list of open commits.
  if (!open() && copy?.status === "unknown" && await traceOf(setup, copies.contentOf(copy)) === "committed") {
    copies.mark(id, "kept");
    copy = copies.kept(id);
  }
  if (open() && open()!.aliveUntil >= Date.now()) {
    return refuse("busy", "That change, or an undo of it, is still running. Call again once it has ended.");
  }
  if (!copy) return refuse("undo_conflict", "That change never committed, so there is nothing to undo.");
  if (copy.status === "restored") {
    const again = !copies.isUndone(copy) && ` It was then made again by ${copies.lastUndoOf(id)!.id}, so undo that.`;
    return refuse("undo_conflict", `That change was undone already.${again || ""}`);
  }
  if (copy.status === "kept" && !open()) return { ok: true, value: copy };
  const what = copy.status === "kept" ? "an earlier undo of it" : "that change";
  return refuse(
    "undo_conflict",
    `It is not known whether ${what} committed, and the database does not show it. Nothing was changed. The owner must look at the rows.`,
  );
}
