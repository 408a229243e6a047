/** The transactions that a proposal comes to: one, or one for each batch. */
import { setTimeout as sleep } from "node:timers/promises";
import {
  type Cell,
  type Change,
  type Effect,
  type JobContext,
  type Manifest,
  nameOf,
  readManifest,
  sizeOf,
} from "../../db/database.ts";
import type { ActorSetup } from "../gate/actor.ts";
import { refuse, type Reply } from "../refusal.ts";
import type { Copy } from "../store/copies.ts";
import type { Proposal } from "../store/request.ts";

const BUSY_ATTEMPTS = 10;

/** The same for the warnings of batches that differ only in their counts. */
export const withoutCounts = (warning: string): string => warning.replace(/^In each batch: |\d+/g, "");
export const seedOfBatch = (seed: string, batch: number): string => `${seed}${batch.toString(16)}`;

export function isInBatches(proposal: Proposal, undoes: Copy | undefined): boolean {
  return undoes
    ? readManifest(undoes.manifest).batches !== undefined
    : "batchRows" in proposal && proposal.batchRows !== undefined;
}

/** For a change that is not in batches. `undoes` is the copy that the proposal names, if it names one. */
export function changeOf({ store }: ActorSetup, proposal: Proposal, undoes: Copy | undefined, seed: string): Change {
  return "statements" in proposal
    ? { statements: proposal.statements, seed }
    : { reverse: store.copies.contentOf(undoes!), seed };
}

interface Step {
  number: number;
  change: Change;
  /** Asks for these rows again, half as many at a time. */
  split?(): void;
}

/** Each batch to rehearse. An undo goes through the batches of its change backwards. */
export async function* batchesOf(
  { store, database }: ActorSetup,
  job: JobContext,
  proposal: Proposal,
  seed: string,
): AsyncGenerator<Reply<Step>> {
  if ("undoId" in proposal) {
    for (const reverse of store.copies.batchesOf(proposal.undoId).toReversed()) {
      const change = { reverse, isBatch: true, seed: seedOfBatch(seed, reverse.number) };
      // The copy of an undo has its batches in the order in which they ran, too.
      yield { ok: true, value: { number: -reverse.number, change } };
    }
    return;
  }
  const { statements, batchRows = 1 } = proposal;
  if (statements.length !== 1) {
    return yield refuse(
      "invalid_arguments",
      "batch_rows takes one UPDATE or DELETE. Send that alone, or leave batch_rows out.",
    );
  }
  for (let number = 1, limit = batchRows, after: Cell[] | undefined;; number++) {
    const found = await patiently(job, () => database.keys({ statement: statements[0]!, after, limit }, job));
    if (!found.ok) return yield found;
    const [keys, asked] = [found.value, limit];
    if (keys.length === 0) return;
    const split = (): void => void (limit = Math.ceil(keys.length / 2));
    yield { ok: true, value: { number, change: { statements, keys, seed: seedOfBatch(seed, number) }, split } };
    if (limit < asked) continue;
    if (keys.length < limit) return;
    after = keys.at(-1);
    // One stretch of wide rows must not leave all later batches tiny.
    limit = Math.min(batchRows, Math.ceil(limit * 1.1));
  }
}

/** Writers that wait for SQLite's one lock poll for it, and would never get it between two batches without a pause. */
export function pauseAfterBatch({ database }: ActorSetup, milliseconds: number): number {
  return database.engine === "SQLite" ? Math.min(milliseconds / 2, 100) : 0;
}

/** One batch must not fail because the application was in its way for a moment. */
export async function patiently<T>({ signal }: JobContext, work: () => Promise<Reply<T>>): Promise<Reply<T>> {
  for (let attempt = 1;; attempt++) {
    const reply = await work();
    if (reply.ok || reply.code !== "busy" || attempt === BUSY_ATTEMPTS || signal.aborted) return reply;
    await sleep(attempt * 100);
  }
}

export function effectOfBatches({ tables }: Manifest, uncounted?: string[]): Effect {
  const counts = tables.filter(sizeOf).map(({ deleted, updated, inserted, ...layout }) => ({
    table: nameOf(layout),
    deleted,
    updated,
    inserted,
  }));
  return { tables: counts, uncounted };
}
