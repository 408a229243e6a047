/** The owner's undo. It needs no confirmation, and is committed and recorded by the same code as an agent's change. */
import type { Changed } from "../../db/database.ts";
import { randomId } from "../digest.ts";
import { Actor, type ActorSetup, outcomeOf, ownersJob } from "../gate/actor.ts";
import { refuse, type Reply } from "../refusal.ts";
import { ALIVE_MS } from "../store/confirmations.ts";
import type { Copy } from "../store/copies.ts";
import { isStateError } from "../store/state.ts";
import type { Store } from "../store/store.ts";
import { brief, counted } from "../text.ts";
import { commitAtOnce, Refused, type Shown } from "./commit.ts";
import { commitInBatches } from "./commit_batches.ts";
import { readyForUndo } from "./recovery.ts";
import { type Rehearsal, rehearse } from "./rehearsal.ts";
import { isInBatches } from "./steps.ts";

export interface RestoreOptions {
  /** Go ahead even if a row may have been replaced by another under the same key. */
  accept?: boolean;
  /** Who is signed in. */
  by?: string;
  /** What they were shown, from `rehearseRestore`. Nothing else is then committed. */
  shown?: Shown;
  /** Takes the actor, whose `progress` tells how far an undo in batches is. */
  watch?(actor: Actor): void;
}

/** The owner has to look at these and decide. */
export class InDoubt extends Error {}

export function findCopy({ copies }: Store, id: string): Copy {
  const copy = copies.kept(id);
  if (copy) return copy;
  throw new Error(`There is no copy ${id}: it may have expired or been purged. \`restore\` lists those that are kept.`);
}

function ownerOf(setup: ActorSetup, { id, database, source, summary }: Copy, by: string | undefined): Actor {
  return new Actor({
    event: "restore",
    database,
    source: source || undefined,
    undo_id: id,
    summary: brief(`Restore: ${summary}`, 250),
    by,
  }, setup);
}

/** What `restore` would do. */
export async function rehearseRestore(setup: ActorSetup, copy: Copy, by?: string): Promise<Reply<Rehearsal & Shown>> {
  const ready = await readyForUndo(setup, copy);
  const answer = ready.ok
    ? await rehearse(ownerOf(setup, copy, by), ownersJob(setup), { undoId: copy.id }, ready.value, randomId(""))
    : ready;
  if (!answer.ok) return answer;
  const { basis, preview } = answer.value;
  return {
    ok: true,
    value: { ...answer.value, plan: { basis, mayRead: true, copyDays: preview.irreversible ? null : setup.undo.days } },
  };
}

/** Returns some sentences on what it did, or throws the reason why it did nothing. */
export async function restore(
  setup: ActorSetup,
  copy: Copy,
  { accept, by, shown, watch }: RestoreOptions,
): Promise<string> {
  const { id } = copy;
  if (copy.status === "restored") {
    throw new Error(`${id} was restored already. \`restore ${id} --sql\` prints its rows.`);
  }
  const actor = ownerOf(setup, copy, by);
  const notes = new Set<string>();
  let doubted: string[] = [];
  const check = ({ doubts, warnings }: Changed): void => {
    doubted = accept || shown ? [] : doubts.filter(({ isGrave }) => isGrave).map(({ text }) => text);
    if (doubted.length > 0) throw new Refused(refuse("undo_conflict", doubted.join("\n")));
    for (const note of [...doubts.map(({ text }) => text), ...warnings]) if (notes.size < 10) notes.add(note);
  };
  watch?.(actor);
  const ready = await readyForUndo(setup, copy);
  const proposal = { undoId: id };
  const commit = {
    actor,
    job: ownersJob(setup),
    proposal,
    undoes: copy,
    shown,
    seed: shown?.preview.seed ?? randomId(""),
    check,
  };
  const heartbeat = setInterval(
    () => setup.store.tidy(() => actor.entry.intent && setup.store.commits.keepAlive(actor.entry.intent)),
    ALIVE_MS / 6,
  );
  const reply = !ready.ok
    ? ready
    : await (isInBatches(proposal, copy) ? commitInBatches(commit, async () => {}) : commitAtOnce(commit))
      .catch((error: Error) =>
        refuse(
          "audit_unavailable",
          isStateError(error)
            ? `The state file cannot be written (${error.message}), so nothing was changed.`
            : error.message,
        )
      );
  clearInterval(heartbeat);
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
