import type * as db from "../database.ts";
import type { ChangeJob, Job, JobHooks } from "./job.ts";

/** Runs a job in a worker process or, for the owner's commands, in this one. If a hook throws, it rolls back. */
export type Runner = (job: Job, signal: AbortSignal, hooks: JobHooks) => Promise<db.Answer<unknown>>;

function unwanted(): never {
  throw new Error("the job tried to write, which its method does not");
}

export class SqliteDatabase implements db.Database {
  readonly engine = "SQLite";

  constructor(readonly name: string, private readonly runner: Runner) {}

  list(offset: number, { access, signal }: db.JobContext): Promise<db.Answer<db.Listing>> {
    return this.#run({ op: "list", offset, access }, signal);
  }

  describe(table: string, { access, signal }: db.JobContext): Promise<db.Answer<object>> {
    return this.#run({ op: "describe", table, access }, signal);
  }

  query(query: db.Query, { access, signal }: db.JobContext): Promise<db.Answer<db.Page>> {
    return this.#run({ op: "query", query, access }, signal);
  }

  insert(
    insertion: db.Insertion,
    { access, signal }: db.JobContext,
    hooks: db.CommitHooks,
  ): Promise<db.Answer<db.Inserted>> {
    return this.#run({ op: "insert", insertion, access }, signal, hooks);
  }

  rehearse(
    change: db.Change,
    { access, signal }: db.JobContext,
    keep: (part: string) => void,
  ): Promise<db.Answer<db.Changed>> {
    return this.#run({ op: "rehearse", ...asJob(change), access }, signal, { keep }, change);
  }

  apply(
    change: db.Change,
    fingerprint: string,
    { access, signal }: db.JobContext,
    hooks: db.CommitHooks,
  ): Promise<db.Answer<null>> {
    return this.#run({ op: "apply", ...asJob(change), fingerprint, access }, signal, hooks, change);
  }

  undo(copy: db.KeptCopy, { access, signal }: db.JobContext, hooks: db.CommitHooks): Promise<db.Answer<null>> {
    return this.#run({ op: "apply", manifest: copy.manifest, access }, signal, hooks, { reverse: copy });
  }

  async #run<T>(
    job: Job,
    signal: AbortSignal,
    hooks: Partial<db.CommitHooks> = {},
    change?: db.Change,
  ): Promise<db.Answer<T>> {
    const parts = change && "reverse" in change ? change.reverse.parts()[Symbol.iterator]() : undefined;
    const { keep = unwanted, intend = unwanted } = hooks;
    let thrown: { error: unknown } | undefined;
    const watched = <A extends unknown[], R>(hook: (...args: A) => R) => (...args: A): R => {
      try {
        return hook(...args);
      } catch (error) {
        thrown ??= { error };
        throw error;
      }
    };
    const own = { keep: watched(keep), intend: watched(intend), nextPart: watched(() => parts?.next().value) };
    const answer = await this.runner({ ...job, keep: hooks.keep && true }, signal, own);
    if (thrown) throw thrown.error;
    return answer as db.Answer<T>;
  }
}

function asJob(change: db.Change): ChangeJob {
  return "reverse" in change ? { manifest: change.reverse.manifest } : change;
}
