/** The PostgreSQL engine: checks the role at the start, then runs each job on a connection of the pool. */
import { requireScope } from "../change/statements.ts";
import type * as Db from "../database.ts";
import { Rejection } from "../rejection.ts";
import { nextKeys } from "./change/batch.ts";
import type { Purpose } from "./change/findings.ts";
import { traceCopy } from "./undo/trace.ts";
import { commit, LostCommit, settle } from "./change/commit.ts";
import { insertion as insertionWork } from "./change/insert.ts";
import { statementsWork } from "./change/statements.ts";
import { makeChange } from "./change/transaction.ts";
import { undoWork } from "./undo/undo.ts";
import type { Work } from "./change/work.ts";
import { RESET, ServerError } from "./connection.ts";
import { describeTable } from "./describe.ts";
import { causeOf, explainError, isRefusal } from "./errors.ts";
import { Guard } from "./guard.ts";
import { restricts } from "./hidden.ts";
import { listTables } from "./list.ts";
import { type Lease, Pool } from "./pool.ts";
import { runQuery } from "./query.ts";
import { checkRole } from "./role.ts";
import { type Login, settingsOf } from "./settings.ts";
import { nameOfUrl } from "./url.ts";
import { VisibleSchema } from "./visible_schema.ts";

const START_SECONDS = 30;

/** Carries what a hook threw past the code that turns errors into answers. */
class HookError extends Error {}

function shielded<T>(hook: (value: T) => void): (value: T) => void {
  return (value) => {
    try {
      hook(value);
    } catch (cause) {
      throw new HookError("A hook threw", { cause });
    }
  };
}

function textOf(change: Db.Change): string {
  return ("statements" in change ? change.statements : [])
    .map((statement) => statement.kind === "sql" ? statement.sql : statement.table).join("\n");
}

class Postgres implements Db.Database, AsyncDisposable {
  readonly engine = "PostgreSQL";

  constructor(
    readonly name: string,
    private readonly pool: Pool,
    private readonly guard: Guard,
    private readonly limits: Db.Limits,
  ) {}

  list(offset: number, context: Db.JobContext): Promise<Db.Answer<Db.Listing>> {
    return this.#inspect(context, (visible) => listTables(visible, offset, this.limits));
  }

  describe(table: string, context: Db.JobContext): Promise<Db.Answer<object>> {
    return this.#inspect(context, (visible) => describeTable(visible, table, this.limits));
  }

  query(query: Db.Query, context: Db.JobContext): Promise<Db.Answer<Db.Page>> {
    return this.#run("db:read", query.sql, context, async ({ connection }) => {
      this.guard.check(query.sql, context.access);
      if (restricts(context.access)) await VisibleSchema.load(connection, context.access);
      return runQuery(connection, query, this.limits);
    });
  }

  async insert(rows: Db.Insertion, context: Db.JobContext, hooks: Db.CommitHooks): Promise<Db.Answer<Db.Inserted>> {
    const { work, inserted } = insertionWork(rows, this.limits);
    const answer = await this.#commit(
      "db:write",
      rows.table,
      () => work,
      { kind: "insert", seed: crypto.randomUUID() },
      context,
      hooks,
    );
    return answer.ok ? { ok: true, value: inserted() } : answer;
  }

  rehearse(change: Db.Change, context: Db.JobContext, keep: (part: string) => void): Promise<Db.Answer<Db.Changed>> {
    return this.#run("db:delete", textOf(change), context, async (lease) => {
      const { changed } = await makeChange(lease, context.access, this.#workOf(change, true), {
        kind: "rehearsal",
        seed: change.seed,
      }, shielded(keep));
      return changed;
    });
  }

  apply(change: Db.Change, context: Db.JobContext, hooks: Db.CommitHooks): Promise<Db.Answer<null>> {
    const work = (): Work => this.#workOf(change, false);
    return this.#commit("db:delete", textOf(change), work, { kind: "commit", seed: change.seed }, context, hooks);
  }

  keys(range: Db.KeyRange, context: Db.JobContext): ReturnType<Db.Database["keys"]> {
    return this.#inspect(context, (visible) => nextKeys(visible, range, this.guard));
  }

  trace(copy: Db.KeptCopy, context: Db.JobContext): Promise<Db.Answer<Db.Trace>> {
    return this.#inspect(context, (visible) => traceCopy(visible, copy));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.pool[Symbol.asyncDispose]();
  }

  #workOf(change: Db.Change, isRehearsal: boolean): Work {
    return "reverse" in change ? undoWork(change) : statementsWork(change, this.guard, isRehearsal);
  }

  #inspect<T>(context: Db.JobContext, read: (visible: VisibleSchema) => Promise<T>): Promise<Db.Answer<T>> {
    return this.#run("db:read", "", context, async ({ connection }) => {
      await connection.execute("BEGIN READ ONLY");
      return read(await VisibleSchema.load(connection, context.access));
    });
  }

  async #commit(
    scope: string,
    sql: string,
    work: () => Work,
    purpose: Purpose,
    context: Db.JobContext,
    hooks: Db.CommitHooks,
  ): Promise<Db.Answer<null>> {
    const answer = await this.#run(scope, sql, context, async (lease) => {
      const keep = hooks.keep && shielded((part: string) => hooks.keep!(part));
      const { changed, transaction } = await makeChange(lease, context.access, work(), purpose, keep);
      await Promise.try(() => hooks.intend(changed)).catch((cause) =>
        Promise.reject(new HookError("A hook threw", { cause }))
      );
      return commit(lease.connection, transaction);
    });
    if (!answer.ok) return answer;
    return answer.value instanceof LostCommit ? settle(this.pool, answer.value) : { ok: true, value: null };
  }

  async #run<T>(
    scope: string,
    sql: string,
    { access, signal }: Db.JobContext,
    job: (lease: Lease) => Promise<T>,
  ): Promise<Db.Answer<T>> {
    const circumstances = { access, sql, seconds: this.limits.seconds, isRead: scope === "db:read" };
    try {
      requireScope(access, scope);
      return await this.pool.lend(signal, async (lease): Promise<Db.Answer<T>> => {
        try {
          return { ok: true, value: await job(lease) };
        } catch (error) {
          if (!isRefusal(causeOf(error))) throw error;
          // What may be said about it depends on what is hidden, and a hint needs the names.
          await lease.connection.run([...RESET, { sql: "BEGIN READ ONLY" }]);
          return explainError(error, { ...circumstances, visible: await VisibleSchema.load(lease.connection, access) });
        }
      });
    } catch (error) {
      if (error instanceof HookError) throw error.cause;
      return explainError(error, circumstances);
    }
  }
}

/** Throws a message for the owner if the database cannot be served with this access. */
export async function openPostgres(
  setup: Login & { limits: Db.Limits; access: Db.Access },
): Promise<Db.Database & AsyncDisposable> {
  const { limits, access } = setup;
  const name = nameOfUrl(setup.url);
  const pool = new Pool(settingsOf(setup, limits.seconds), limits.seconds);
  try {
    const guard = await pool.lend(undefined, async ({ connection }) => {
      await connection.execute("BEGIN READ ONLY");
      await checkRole(connection, access);
      await VisibleSchema.load(connection, access);
      return Guard.load(connection);
    }, START_SECONDS);
    return new Postgres(name, pool, guard, limits);
  } catch (error) {
    await pool[Symbol.asyncDispose]();
    const { message, cause } = error as Error;
    const next = cause instanceof ServerError && cause.code === "28P01"
      ? "Give the password in PGPASSWORD, in password_file or in the URL."
      : "Check the URL, and that the server is running.";
    throw new Error(`Cannot serve ${name}: ${error instanceof Rejection ? error.forOwner : `${message}. ${next}`}`);
  }
}
