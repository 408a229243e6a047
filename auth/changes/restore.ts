/** The owner's undo. It needs no confirmation, and is committed and recorded by the same code as an agent's change. */
import type { Changed, Effect, JobContext } from "../../db/database.ts";
import { randomId } from "../digest.ts";
import { Actor, type ActorSetup, outcomeOf, ownersJob } from "../gate/actor.ts";
import { refuse, type Reply } from "../refusal.ts";
import { HEARTBEAT_MS } from "../store/confirmations.ts";
import type { Copy } from "../store/copies.ts";
import { isStateError } from "../store/state.ts";
import type { Store } from "../store/store.ts";
import { brief, counted } from "../text.ts";
import { type Commit, commitAtOnce, type Committed, Refused, type Shown } from "./commit.ts";
import { commitInBatches } from "./commit_batches.ts";
import { readyForUndo } from "./recovery.ts";
import { rehearse } from "./rehearsal.ts";
import { isInBatches } from "./steps.ts";
import { type Summarized, summarizeRehearsed } from "./summary.ts";

export interface RestoreOptions {
  /** Go ahead even if a row may have been replaced by another under the same key. */
  accept?: boolean;
  /** Who is signed in. */
  by?: string;
  signal?: AbortSignal;
  /** Takes the actor, whose `progress` tells how far an undo in batches is. */
  watch?(actor: Actor): void;
}

export interface RehearsedRestore extends Shown {
  plan: Shown["plan"] & Summarized;
  effect: Effect;
  /** In its own words, which for the undo of an undo are those of a loss. */
  summary: string;
}

/** The owner has to look at these and decide. */
export class InDoubt extends Error {}

export function findCopy({ copies }: Store, id: string): Copy {
  const copy = copies.kept(id);
  if (copy) return copy;
  throw new Error(`There is no copy ${id}: it may have expired or been purged. \`restore\` lists those that are kept.`);
}

function ownerOf(setup: ActorSetup, copy: Copy, { by, watch }: RestoreOptions, summary?: string): Actor {
  const actor = new Actor({
    event: "restore",
    database: copy.database,
    source: copy.source || undefined,
    undo_id: copy.id,
    summary: summary ?? brief(`Restore: ${copy.summary}`, 250),
    by,
  }, setup);
  watch?.(actor);
  return actor;
}

const jobOf = (setup: ActorSetup, { signal }: RestoreOptions): JobContext => ({
  ...ownersJob(setup),
  ...signal && { signal },
});

/** What `restore` would do. */
export async function rehearseRestore(
  setup: ActorSetup,
  copy: Copy,
  options: RestoreOptions,
): Promise<Reply<RehearsedRestore>> {
  const [ready, proposal] = [await readyForUndo(setup, copy), { undoId: copy.id }];
  const answer = ready.ok
    ? await rehearse(ownerOf(setup, copy, options), jobOf(setup, options), proposal, ready.value, randomId(""))
    : ready;
  if (!answer.ok) return answer;
  const { basis, preview, effect, rows: { manifest } } = answer.value;
  const copyDays = preview.irreversible ? null : setup.undo.days;
  const plan = { basis, effect, copyDays, mayRead: true, computes: false, batches: manifest.batches };
  const summary = summarizeRehearsed(proposal, plan, manifest, preview.doubts.some(({ isGrave }) => isGrave));
  return { ok: true, value: { copy: answer.value.copy, preview, effect, plan, summary } };
}

/** Commits what `rehearseRestore` found, or nothing. */
export async function restoreShown(
  setup: ActorSetup,
  copy: Copy,
  shown: RehearsedRestore,
  options: RestoreOptions,
): Promise<Reply<Committed>> {
  const actor = ownerOf(setup, copy, options, shown.summary);
  const reply = await commitRestore(actor, copy, options, { shown, effect: shown.effect });
  // If this cannot be written, the commit stays open and is settled like one that a crash left.
  setup.store.tidy(() => actor.conclude({ ...actor.entry, outcome: outcomeOf(reply) }));
  return reply;
}

async function commitRestore(
  actor: Actor,
  copy: Copy,
  options: RestoreOptions,
  terms: Pick<Commit, "shown" | "effect" | "check">,
): Promise<Reply<Committed>> {
  const { setup } = actor;
  const ready = await readyForUndo(setup, copy);
  if (!ready.ok) return ready;
  const [proposal, job, seed] = [{ undoId: copy.id }, jobOf(setup, options), terms.shown?.preview.seed ?? randomId("")];
  const commit = { actor, job, proposal, undoes: copy, seed, ...terms };
  const mayGoOn = (): Promise<void> =>
    job.signal.aborted
      ? Promise.reject(new Refused(refuse("cancelled", `${job.signal.reason} Nothing was changed.`)))
      : Promise.resolve();
  const heartbeat = setInterval(
    () => setup.store.tidy(() => actor.entry.intent && setup.store.commits.keepAlive(actor.entry.intent)),
    HEARTBEAT_MS,
  );
  return await (isInBatches(proposal, copy) ? commitInBatches(commit, mayGoOn) : commitAtOnce(commit))
    .catch((error: Error) =>
      refuse(
        "audit_unavailable",
        isStateError(error)
          ? `The state file cannot be written (${error.message}), so nothing was changed.`
          : error.message,
      )
    )
    .finally(() => clearInterval(heartbeat));
}

/** Returns some sentences on what it did, or throws the reason why it did nothing. */
export async function restore(setup: ActorSetup, copy: Copy, options: RestoreOptions): Promise<string> {
  const { id } = copy;
  if (copy.status === "restored") {
    throw new Error(`${id} was restored already. \`restore ${id} --sql\` prints its rows.`);
  }
  const actor = ownerOf(setup, copy, options);
  const notes = new Set<string>();
  let doubted: string[] = [];
  const check = ({ doubts, warnings }: Changed): void => {
    doubted = options.accept ? [] : doubts.filter(({ isGrave }) => isGrave).map(({ text }) => text);
    if (doubted.length > 0) throw new Refused(refuse("undo_conflict", doubted.join("\n")));
    for (const note of [...doubts.map(({ text }) => text), ...warnings]) if (notes.size < 10) notes.add(note);
  };
  const reply = await commitRestore(actor, copy, options, { check });
  try {
    actor.conclude({ ...actor.entry, outcome: outcomeOf(reply) });
  } catch (error) {
    notes.add(
      `The rows are back, but the state file could not take the outcome (${
        (error as Error).message
      }), so the audit trail has the intent only.`,
    );
  }
  if (!reply.ok && reply.code === "outcome_unknown") {
    throw new Error(`It is not known whether ${id} was restored. ${reply.message}`);
  }
  if (!reply.ok && doubted.length > 0) throw new InDoubt(reply.message);
  if (!reply.ok) {
    throw new Error(`Cannot restore ${id}: ${reply.message} \`restore ${id} --sql\` prints the kept rows as SQL.`);
  }
  const { stopped, skipped } = reply.value;
  if (stopped) throw new Error(`${id} is restored in part. ${stopped} \`restore ${id}\` goes on from there.`);
  if (skipped) notes.add(`${counted(skipped, "row")} had been changed since, and stayed as they are.`);
  return [`Restored ${id} to ${copy.database}, which undoes: ${copy.summary}`, ...notes].join(
    notes.size > 1 ? "\n" : " ",
  );
}
