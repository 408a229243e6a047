/** The PostgreSQL engine: runs each job on a connection of the pool, and checks the role in each transaction. */
import { splitScript } from "../change/script.ts";
import { requireScope } from "../change/statements.ts";
import type * as Db from "../database.ts";
import { nextKeys } from "./change/batch.ts";
import { traceCopy } from "./undo/trace.ts";
import { commit, LostCommit, settle } from "./change/commit.ts";
import { insertion as insertionWork } from "./change/insert.ts";
import { makeChange } from "./change/transaction.ts";
import { RESET } from "./connection.ts";
import { describeTable } from "./describe.ts";
import { causeOf, explainError, explainToOwner, isOutage, isRefusal } from "./errors.ts";
import { Guard } from "./guard.ts";
import { restricts } from "./hidden.ts";
import { listTables } from "./list.ts";
import { type Credentials, Login } from "./login.ts";
import { type Lease, Pool } from "./pool.ts";
import { runQuery } from "./query.ts";
import { beginRead, checkRole } from "./role.ts";
import { beginCommit, type Begun, inPieces, type Job, rehearseChange } from "./route.ts";
import { SYNTAX } from "./sql_text.ts";
import { LONG_SECONDS } from "./unrehearsed/description.ts";
import { runPieces } from "./unrehearsed/run_pieces.ts";
import { nameOfUrl } from "./url.ts";
import { VisibleSchema } from "./visible_schema.ts";

/** A client gives up on a server that is slow to start. Nothing is lost by not waiting: each call checks again. */
const START_SECONDS = 10;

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

  /** Why the database did not answer at the start, if it did not. */
  outage?: string;
  private readonly guard = new Guard();

  constructor(
    readonly name: string,
    private readonly pool: Pool,
    private readonly limits: Db.Limits,
  ) {}

  /** Throws if the database cannot be served with this access. */
  check(access: Db.Access): Promise<void> {
    return this.pool.lend(undefined, async ({ connection }) => {
      await connection.run(connection.begin("READ ONLY"));
      await checkRole(connection, access);
      await VisibleSchema.load(connection, access);
      await connection.run(RESET);
      await this.guard.load(connection);
    }, START_SECONDS);
  }

  list(offset: number, context: Db.JobContext, search?: string): Promise<Db.Answer<Db.Listing>> {
    return this.#inspect(context, (visible) => listTables(visible, offset, search, this.limits));
  }

  describe(table: string, context: Db.JobContext): Promise<Db.Answer<object>> {
    return this.#inspect(context, (visible) => describeTable(visible, table, this.limits));
  }

  query(query: Db.Query, context: Db.JobContext): Promise<Db.Answer<Db.Page>> {
    return this.#run("db:read", query.sql, context, async ({ connection }) => {
      this.guard.check(query.sql, context.access);
      const begin = beginRead(connection, context.access);
      if (!restricts(context.access)) return runQuery(connection, begin, query, this.limits);
      await connection.run(begin);
      await VisibleSchema.load(connection, context.access);
      return runQuery(connection, [], query, this.limits);
    });
  }

  async insert(rows: Db.Insertion, context: Db.JobContext, hooks: Db.CommitHooks): Promise<Db.Answer<Db.Inserted>> {
    const { work, inserted } = insertionWork(rows, this.limits);
    const begin = ({ lease, access, keep }: Job): Promise<Begun> =>
      makeChange(lease, access, work, { kind: "insert", seed: crypto.randomUUID() }, keep);
    const answer = await this.#commit("db:write", rows.table, begin, context, hooks);
    return answer.ok ? { ok: true, value: inserted() } : answer;
  }

  split(script: string): Db.Statement[] {
    return splitScript(script, SYNTAX);
  }

  rehearse(change: Db.Change, context: Db.JobContext, keep: (part: string) => void): Promise<Db.Answer<Db.Changed>> {
    const job = { access: context.access, guard: this.guard, keep: shielded(keep) };
    return this.#run("db:delete", textOf(change), context, (lease) => rehearseChange({ ...job, lease }, change));
  }

  async apply(change: Db.Change, context: Db.JobContext, hooks: Db.CommitHooks): Promise<Db.Answer<null>> {
    const [sql, pieces] = [textOf(change), inPieces(change)];
    const seconds = change.shown === "described" ? LONG_SECONDS : undefined;
    const answer = await this.#commit("db:delete", sql, (job) => beginCommit(job, change), context, hooks, seconds);
    if (!answer.ok || !pieces) return answer;
    return runPieces({
      access: context.access,
      pool: this.pool,
      run: (job, seconds) => this.#run("db:delete", sql, context, job, seconds),
    }, pieces);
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

  #inspect<T>(context: Db.JobContext, read: (visible: VisibleSchema) => Promise<T>): Promise<Db.Answer<T>> {
    return this.#run("db:read", "", context, async ({ connection }) => {
      await connection.run(beginRead(connection, context.access));
      return read(await VisibleSchema.load(connection, context.access));
    });
  }

  async #commit(
    scope: string,
    sql: string,
    begin: (job: Job) => Promise<Begun>,
    context: Db.JobContext,
    hooks: Db.CommitHooks,
    seconds?: number,
  ): Promise<Db.Answer<null>> {
    const answer = await this.#run(scope, sql, context, async (lease) => {
      const keep = hooks.keep && shielded((part: string) => hooks.keep!(part));
      const { changed, transaction, finish } = await begin({ lease, access: context.access, guard: this.guard, keep });
      await Promise.try(() => hooks.intend(changed)).catch((cause) =>
        Promise.reject(new HookError("A hook threw", { cause }))
      );
      await finish?.();
      return transaction ? commit(lease.connection, transaction) : null;
    }, seconds);
    if (!answer.ok) return answer;
    return answer.value instanceof LostCommit ? settle(this.pool, answer.value) : { ok: true, value: null };
  }

  async #run<T>(
    scope: string,
    sql: string,
    { access, signal }: Db.JobContext,
    job: (lease: Lease) => Promise<T>,
    seconds: number = this.limits.seconds,
  ): Promise<Db.Answer<T>> {
    const circumstances = { access, sql, seconds, isRead: scope === "db:read" };
    try {
      requireScope(access, scope);
      return await this.pool.lend(signal, async (lease): Promise<Db.Answer<T>> => {
        try {
          if (!circumstances.isRead || this.guard.needsLoading(sql, access)) await this.guard.load(lease.connection);
          return { ok: true, value: await job(lease) };
        } catch (error) {
          if (!isRefusal(causeOf(error))) throw error;
          // What may be said about it depends on what is hidden, and a hint needs the names.
          await lease.connection.run([...RESET, ...lease.connection.begin("READ ONLY")]);
          return explainError(error, { ...circumstances, visible: await VisibleSchema.load(lease.connection, access) });
        }
      }, seconds);
    } catch (error) {
      if (error instanceof HookError) throw error.cause;
      return explainError(error, circumstances);
    }
  }
}

/** Throws a message for the owner if the database cannot be served with this access. One that is down is served. */
export async function openPostgres(
  setup: Credentials & { limits: Db.Limits; access: Db.Access; sameAs?: string },
): Promise<Db.Database & AsyncDisposable & { outage?: string }> {
  const { url, sameAs, limits, access } = setup;
  const pool = new Pool(new Login(setup), limits.seconds);
  const database = new Postgres(nameOfUrl(sameAs ?? url), pool, limits);
  try {
    await database.check(access);
  } catch (error) {
    const message = `Cannot serve ${nameOfUrl(url)}: ${explainToOwner(error)}`;
    if (isOutage(error)) return Object.assign(database, { outage: message });
    await pool[Symbol.asyncDispose]();
    throw new Error(message);
  }
  return database;
}
