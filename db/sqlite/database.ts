import { splitScript } from "../change/script.ts";
import type * as db from "../database.ts";
import type { ChangeJob, Job, JobHooks } from "./job.ts";
import { SYNTAX } from "./sql_text.ts";

/** Runs a job in a worker process. If a hook throws, it rolls back and rejects with that. */
export type Runner = (job: Job, signal: AbortSignal, hooks: JobHooks) => Promise<db.Answer<unknown>>;

function unwanted(): never {
  throw new Error("the job tried to write, which its method does not");
}

export class SqliteDatabase implements db.Database {
  readonly engine = "SQLite";

  constructor(readonly name: string, private readonly runner: Runner) {}

  list(offset: number, { access, signal }: db.JobContext, search?: string): Promise<db.Answer<db.Listing>> {
    return this.#run({ op: "list", offset, search, access }, signal);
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

  split(script: string): db.Statement[] {
    return splitScript(script, SYNTAX);
  }

  rehearse(
    change: db.Change,
    { access, signal }: db.JobContext,
    keep: (part: string) => void,
  ): Promise<db.Answer<db.Changed>> {
    return this.#run({ op: "rehearse", change: asJob(change), access }, signal, { keep }, copyIn(change));
  }

  apply(change: db.Change, { access, signal }: db.JobContext, hooks: db.CommitHooks): Promise<db.Answer<null>> {
    return this.#run({ op: "apply", change: asJob(change), access }, signal, hooks, copyIn(change));
  }

  keys(range: db.KeyRange, { access, signal }: db.JobContext): ReturnType<db.Database["keys"]> {
    return this.#run({ op: "keys", range, access }, signal);
  }

  trace(copy: db.KeptCopy, { access, signal }: db.JobContext): Promise<db.Answer<db.Trace>> {
    return this.#run({ op: "trace", manifest: copy.manifest, access }, signal, {}, copy);
  }

  #run<T>(
    job: Job,
    signal: AbortSignal,
    hooks: Partial<db.CommitHooks> = {},
    copy?: db.KeptCopy,
  ): Promise<db.Answer<T>> {
    const parts = copy?.parts()[Symbol.iterator]();
    const { keep = unwanted, intend = unwanted } = hooks;
    const own = { keep, intend, nextPart: () => parts?.next().value };
    return this.runner({ ...job, keep: hooks.keep && true }, signal, own) as Promise<db.Answer<T>>;
  }
}

const copyIn = (change: db.Change): db.KeptCopy | undefined => "reverse" in change ? change.reverse : undefined;

function asJob(change: db.Change): ChangeJob {
  return "reverse" in change
    ? { manifest: change.reverse.manifest, isBatch: change.isBatch, seed: change.seed }
    : change;
}
