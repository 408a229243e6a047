/** Runs jobs, one at a time, on whichever file is at the path when each one starts. */
import { Recorder } from "../change/recorder.ts";
import { requireScope } from "../change/statements.ts";
import type { Access, Answer, Changed } from "../database.ts";
import { Rejection } from "../rejection.ts";
import { nextKeys } from "./change/batch.ts";
import { describe } from "./change/described.ts";
import { insertRows } from "./change/insert.ts";
import { checksKeysItself, copyOf, makeChange } from "./change/transaction.ts";
import { Connection } from "./connection.ts";
import { describeTable } from "./describe.ts";
import { explainError, fileFaultOf, isBusy } from "./errors.ts";
import type { Job, JobHooks, Setup } from "./job.ts";
import { listTables } from "./list.ts";
import { runQuery } from "./query.ts";
import { traceCopy } from "./undo/trace.ts";
import { VisibleSchema } from "./visible_schema.ts";

/** The scope that each job needs, and its kind of transaction. */
const JOBS = {
  list: ["db:read", "read"],
  describe: ["db:read", "read"],
  query: ["db:read", "read"],
  keys: ["db:read", "read"],
  insert: ["db:write", "write"],
  rehearse: ["db:delete", "rehearse"],
  trace: ["db:delete", "rehearse"],
  apply: ["db:delete", "write"],
} as const;

const DEFINITIONS = "SELECT group_concat(length(sql) || sql) FROM main.sqlite_schema";

interface Open {
  connection: Connection;
  /** Equal for as long as it is the same file. */
  identity: string;
  /** Equal for as long as nobody has written to it. */
  stamp: string;
  isWal?: boolean;
  cached?: { key: string; visible: VisibleSchema };
}

export class Session implements Disposable {
  #open?: Open;
  /** What the last read made of the schema. It outlives the connection, and is known by the text of all definitions. */
  #known?: { key: string; visible: VisibleSchema };

  constructor(private readonly setup: Setup) {}

  /** Throws a message for the owner if the database cannot be served with this access. */
  check(access: Access): void {
    try {
      const open = this.#connect();
      open.connection.transaction("read", () => this.#visible(open, access));
    } catch (error) {
      // The owner's application holds a lock. The same checks run with the first call that gets through.
      if (isBusy(error)) return;
      const cause = error instanceof Rejection
        ? error.forOwner
        : /readonly database/.test((error as Error).message)
        ? "SQLite must write beside it, for its WAL or to roll back a journal. Make the folder writable, or serve a copy."
        : `${fileFaultOf(error) ?? (error as Error).message}.`;
      throw new Error(`Cannot serve ${this.setup.path}: ${cause}`);
    } finally {
      this.#release(false);
    }
  }

  run(job: Job, hooks: JobHooks): Answer<unknown> {
    const [scope, mode] = JOBS[job.op];
    let visible: VisibleSchema | undefined;
    try {
      requireScope(job.access, scope);
      const open = this.#connect();
      const described = job.op === "rehearse" && this.#describe(job, open, hooks);
      if (described) return { ok: true, value: described };
      // An undo holds each row up to three times, so memory that was enough for the change may not be enough for it.
      if ("change" in job && "manifest" in job.change) open.connection.allowTemporaryFiles();
      // SQLite takes this setting only between transactions. Without it, whoever writes checks the keys afterwards.
      const foreignKeys = !("change" in job && checksKeysItself(job.change));
      const work = (): unknown => this.#perform(job, visible = this.#visible(open, job.access), open.identity, hooks);
      return { ok: true, value: open.connection.transaction(mode, work, foreignKeys) ?? null };
    } catch (error) {
      return explainError(error, job, this.setup.path, visible);
    } finally {
      this.#release(mode !== "read");
    }
  }

  [Symbol.dispose](): void {
    this.#open?.connection.close();
    this.#open = undefined;
  }

  #describe(job: Job & { op: "rehearse" | "apply" }, open: Open, hooks: JobHooks): Changed | undefined {
    const { change, access } = job;
    if (!("statements" in change) || change.keys) return undefined;
    const rehearse = (empty: VisibleSchema): Changed => makeChange(empty, job, open.identity, new Recorder(), hooks);
    return open.connection.transaction(
      "read",
      () => describe(this.#visible(open, access), change.statements, rehearse),
    );
  }

  #perform(job: Job, visible: VisibleSchema, identity: string, hooks: JobHooks): unknown {
    if (job.op === "list") return listTables(visible, job.offset, job.search, this.setup);
    if (job.op === "describe") return describeTable(visible, job.table, this.setup);
    if (job.op === "query") return runQuery(visible, job.query, this.setup);
    if (job.op === "keys") return nextKeys(visible, job.range);
    if (job.op === "trace") return traceCopy(visible, copyOf(job.manifest, hooks));
    const recorder = new Recorder(job.keep ? hooks.keep : undefined);
    const commit = (changed: Changed): void => {
      hooks.intend(changed);
      if (this.#stat().identity === identity) return;
      throw new Rejection("rows_changed", "The database file was replaced during the call. Call again.");
    };
    if (job.op === "insert") {
      const { inserted, changed } = insertRows(visible, job.insertion, recorder, this.setup);
      commit(changed);
      return inserted;
    }
    const changed = makeChange(visible, job, identity, recorder, hooks);
    return job.op === "rehearse" ? changed : commit(changed);
  }

  /** Throws if there is no such file, which opening would create. */
  #stat(): Pick<Open, "identity" | "stamp"> {
    const { dev, ino, birthtime, ctime, mtime, size } = Deno.statSync(this.setup.path);
    const identity = `${dev} ${ino} ${birthtime?.getTime()}`;
    return { identity, stamp: `${identity} ${ctime?.getTime()} ${mtime?.getTime()} ${size}` };
  }

  #connect(): Open {
    const file = this.#stat();
    if (this.#open?.stamp === file.stamp) return this.#open;
    this[Symbol.dispose]();
    return this.#open = {
      ...file,
      connection: new Connection(this.setup.path, Math.min(5000, this.setup.seconds * 500)),
    };
  }

  /**
   * An open WAL database leaves its -wal and -shm files in place, where they would be laid over any file that takes
   * its name. So it is closed before the caller hears the answer. Any other idle connection holds nothing.
   * Closing after a change is also what disposes of the change's temporary tables, triggers and settings.
   */
  #release(afterChange: boolean): void {
    if (afterChange) this.#known = undefined;
    if (afterChange || this.#open?.isWal !== false) this[Symbol.dispose]();
  }

  /** Call this inside the transaction that will use it, so that the schema cannot change in between. */
  #visible(open: Open, access: Access): VisibleSchema {
    const pragma = (name: string): unknown => open.connection.often(`PRAGMA ${name}`).get()?.[name];
    const key = JSON.stringify([pragma("schema_version"), access]);
    if (open.cached?.key === key) return open.cached.visible;
    open.isWal = pragma("journal_mode") === "wal";
    if (pragma("application_id") === this.setup.forbiddenApplicationId) {
      throw new Rejection("database_unavailable", "it is this server's own state file. Choose another database.");
    }
    const { connection } = open;
    const text = `${JSON.stringify(access)} ${connection.first(DEFINITIONS)![0]}`;
    const visible = this.#known?.key === text
      ? this.#known.visible.movedTo(connection)
      : new VisibleSchema(connection, access);
    [open.cached, this.#known] = [{ key, visible }, { key: text, visible }];
    return visible;
  }
}
