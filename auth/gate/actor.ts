import type { Database, JobContext } from "../../db/database.ts";
import type { Entry } from "../audit/record.ts";
import type { RefusalCode, Reply } from "../refusal.ts";
import { SCOPE_NAMES } from "../scopes.ts";
import type { Intent } from "../store/commits.ts";
import { CopyWriter } from "../store/copy_writer.ts";
import type { Progress } from "../store/request.ts";
import type { Store } from "../store/store.ts";

/** The call was let through, and the database could not carry it out. */
const FAILURES: RefusalCode[] = ["sql_error", "timeout", "cancelled", "database_unavailable", "internal_error"];

/** What is kept of one transaction, and of all the batches of a change, unless the owner says otherwise. */
const [KEPT_BYTES, KEPT_BYTES_IN_BATCHES] = [100_000_000, 4_000_000_000];

export interface ActorSetup {
  database: Database;
  store: Store;
  undo: { days: number; max_bytes?: number };
  ownerRole?: string;
}

/** What the owner and the server itself may ask of the database. Undoing a migration takes the role that made it. */
export function ownersJob({ ownerRole }: ActorSetup): JobContext {
  return { access: { scopes: SCOPE_NAMES, hide: [], ownerRole }, signal: new AbortController().signal };
}

export function maxKeptBytes({ undo }: ActorSetup, inBatches: boolean = false): number {
  return undo.max_bytes ?? (inBatches ? KEPT_BYTES_IN_BATCHES : KEPT_BYTES);
}

/** The grant was revoked between the authority's yes and the record. */
export class Revoked extends Error {}

export function outcomeOf(reply: Reply<unknown>): NonNullable<Entry["outcome"]> {
  if (reply.ok) return "executed";
  return reply.code === "outcome_unknown" ? "unknown" : FAILURES.includes(reply.code) ? "failed" : "refused";
}

/** Whoever changes the database, and their audit record as that grows: an agent's call, or the owner's restore. */
export class Actor {
  /** How far the work is. */
  progress?: Progress;

  constructor(readonly entry: Entry, readonly setup: ActorSetup) {}

  writeCopy(maxLength?: number): CopyWriter {
    const { database, source = "", agent, by, connection = null, tool = "restore" } = this.entry;
    const origin = { database: database!, source, agent: agent ?? by ?? "owner", connection, tool };
    return new CopyWriter(this.setup.store.state, origin, maxLength);
  }

  /** Puts the change on disk before it commits. `prepare` runs in the same transaction, and readies its copy. */
  intend(effect: Entry["effect"], prepare: () => Intent): void {
    const { entry, setup: { store: { state, commits, grants } } } = this;
    const known = state.transaction(() => {
      if (entry.connection && grants.isRevoked(entry.connection)) throw new Revoked();
      const intent = prepare();
      // The record of a restore names the copy that it puts back.
      const done = { effect, undo_id: entry.undo_id ?? (intent.days ? intent.copy : undefined) };
      return { ...done, intent: commits.open({ ...entry, ...done, verdict: entry.connection && "allowed" }, intent) };
    });
    Object.assign(entry, known);
  }

  /** Writes the record that ends it. Throws if that cannot be written. */
  conclude(entry: Entry): void {
    const { state, audit, commits } = this.setup.store;
    // A commit in doubt stays open, until a look at the database settles it.
    state.quickTransaction(() =>
      entry.intent && entry.outcome !== "unknown" ? commits.close(entry) : audit.append({ ...entry, intent: undefined })
    );
  }
}
