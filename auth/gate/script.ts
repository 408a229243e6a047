/** A migration file is a list of statements like any other, but that it may have nothing to do. */
import type { Database } from "../../db/database.ts";
import type { Reply } from "../refusal.ts";
import type { Call, DestructiveAction } from "./call.ts";
import type { CallContext } from "./call_context.ts";

export function withScriptSplit(action: Call["action"], database: Database): Call["action"] {
  if (!("proposal" in action) || action.script === undefined) return action;
  return { ...action, proposal: { ...action.proposal, statements: database.split(action.script) } };
}

/** A history of migrations must get past a file that has no effect here. It was only rehearsed, so nobody is asked. */
export function acceptNoEffect<T extends Reply>(context: CallContext, action: DestructiveAction, reply: T): T | Reply {
  if (reply.ok || reply.code !== "nothing_matched" || action.script === undefined) return reply;
  context.entry.mode = "dry_run";
  const rest = action.dryRun ? { sample: [], warnings: [], can_undo: false } : { undo_id: null };
  return { ok: true, value: { effect: { tables: [] }, ...rest, note: reply.message } };
}
