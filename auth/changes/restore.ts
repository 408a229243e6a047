/** The owner's undo. It needs no confirmation, but like any change it is on record before it commits, and has a copy. */
import type { Changed, Database } from "../../db/database.ts";
import type { Entry } from "../audit/record.ts";
import { SCOPE_NAMES } from "../scopes.ts";
import { isStateError } from "../store/state.ts";
import type { Store } from "../store/store.ts";
import type { Copy } from "../store/copies.ts";
import { brief } from "../text.ts";

export interface RestoreOptions {
  undo: { days: number; max_bytes: number };
  /** Go ahead even if a row may have been replaced by another under the same key. */
  accept?: boolean;
  /** Who is signed in. */
  by?: string;
}

/** The owner has to look at these and decide. */
export class InDoubt extends Error {}

export function findCopy({ copies }: Store, id: string): Copy {
  const copy = copies.kept(id);
  if (copy) return copy;
  throw new Error(`There is no copy ${id}: it may have expired or been purged. \`restore\` lists those that are kept.`);
}

/** Returns a sentence on what it did, or throws the reason why it did nothing. */
export async function restore(
  store: Store,
  database: Database,
  copy: Copy,
  { undo, accept, by }: RestoreOptions,
): Promise<string> {
  const { state, audit, copies } = store;
  const { id, source } = copy;
  if (copy.status === "restored") {
    throw new Error(`${id} was restored already. \`restore ${id} --sql\` prints its rows.`);
  }
  const summary = brief(`Restore: ${copy.summary}`, 250);
  const entry: Omit<Entry, "event"> = {
    database: copy.database,
    source: source || undefined,
    undo_id: id,
    summary,
    by,
  };
  const reverse = copies.write({
    database: copy.database,
    source,
    agent: by ?? "owner",
    connection: null,
    tool: "restore",
  }, undo.max_bytes);
  let keeps = false;
  const intend = ({ doubts, effect, manifest, irreversible }: Changed): void => {
    if (doubts.length > 0 && !accept) throw new InDoubt(doubts.join("\n"));
    Object.assign(
      entry,
      state.transaction(() => {
        if (findCopy(store, id).status === "restored") throw new Error("It was restored in the meantime.");
        keeps = undo.days > 0 && reverse.whole && !irreversible;
        if (keeps) reverse.finish(manifest, 0);
        if (keeps) copies.promote(reverse.id, summary, undo.days);
        return { effect, intent: audit.append({ event: "intent", ...entry, effect, outcome: "unknown" }) };
      }),
    );
  };
  const context = { access: { scopes: SCOPE_NAMES, hide: [] }, signal: new AbortController().signal };
  const answer = await database.undo(copies.contentOf(copy), context, { keep: reverse.keep, intend })
    .catch((error: Error) => ({ ok: false as const, code: "", message: error.message, error }));

  if (!answer.ok && answer.code === "outcome_unknown") {
    throw new Error(`It is not known whether ${id} was restored. ${answer.message}`);
  }
  if (!answer.ok) {
    store.tidy(() => {
      copies.discard(reverse.id);
      audit.append({ event: "restore", ...entry, effect: undefined, outcome: "refused" });
    });
    const error = "error" in answer ? answer.error : undefined;
    if (error instanceof InDoubt) throw error;
    const cause = isStateError(error)
      ? `The state file cannot be written (${answer.message}), so nothing was changed.`
      : answer.message;
    throw new Error(`Cannot restore ${id}: ${cause} \`restore ${id} --sql\` prints the kept rows as SQL.`);
  }
  const done = `Restored ${id} to ${copy.database}, which undoes: ${copy.summary}`;
  try {
    state.transaction(() => {
      copies.mark(id, "restored");
      if (keeps) copies.mark(reverse.id, "kept");
      else reverse.discard();
      audit.append({ event: "restore", ...entry, outcome: "executed" });
    });
    return done;
  } catch (error) {
    return `${done} The rows are back, but the state file could not take the outcome (${(error as Error).message}), ` +
      "so the copy is still listed as kept and the audit trail has the intent only.";
  }
}
