import { constants, DatabaseSync, type SQLInputValue, type SQLOutputValue, type StatementSync } from "node:sqlite";
import { addFunctions } from "./functions.ts";
import { Rejection } from "../rejection.ts";

/** Past about 500 MB a single value makes the runtime panic. */
const MAX_VALUE_BYTES = 100_000_000;
const MAX_HEAP_BYTES = 300_000_000;
/** Random, so that no query calls it by accident. */
const VISIT = `visit_${crypto.randomUUID().slice(0, 8)}`;
const SCRATCH = `scratch_${crypto.randomUUID().replaceAll("-", "")}`;

/** One thing that SQLite is about to let a statement do. */
export interface Operation {
  action: number;
  /** The table and column; for a PRAGMA its name and argument; for a function, `detail` is its name. */
  subject: string;
  detail: string | null;
  database: string | null;
  /** The trigger or view responsible. */
  via: string | null;
}

/** Returns the reason to deny it, or nothing to allow. It must not throw: that hangs the runtime. */
export type Judge = (operation: Operation) => string | undefined;

/** Whether this is one of our own temporary objects. */
export function isScratch(name: string | null): boolean {
  return name?.startsWith(SCRATCH) === true;
}

export type Row = SQLOutputValue[];

/**
 * An open database, with bounded memory and an authorizer that callers take turns to drive.
 *
 * Rows are read through `first` and `each`. The driver's `iterate()` ends in silence when SQLite fails, so that part
 * of a result looks like all of it, and its `all()` hangs when a function throws.
 */
export class Connection {
  readonly #db: DatabaseSync;
  readonly #kept = new Map<string, StatementSync>();
  #scratches = 0;
  #judge?: Judge;
  #denial?: string;
  #visit?: (row: Row) => boolean | void;

  constructor(path: string, busyMilliseconds: number) {
    // The owner's views and triggers may write "text" for 'text'. An agent's SQL is checked apart, in sql_text.ts.
    const db = new DatabaseSync(path, { timeout: busyMilliseconds, enableDoubleQuotedStringLiterals: true });
    Object.assign((db as DatabaseSync & { limits: object }).limits, { attach: 0, length: MAX_VALUE_BYTES });
    // Sorts and temporary tables stay in the bounded heap, where they cannot fill a disk or outlive the process.
    db.exec(`PRAGMA hard_heap_limit = ${MAX_HEAP_BYTES}; PRAGMA temp_store = MEMORY; PRAGMA query_only = ON`);
    addFunctions(db);
    const options = { varargs: true, useBigIntArguments: true, directOnly: true };
    db.function(VISIT, options, (...row) => this.#visit?.(row) === false ? 1 : 0);
    db.setAuthorizer((action, subject, detail, database, via) => {
      const denial = this.#judge?.({ action, subject: subject ?? "", detail, database, via });
      this.#denial ??= denial;
      return denial === undefined ? constants.SQLITE_OK : constants.SQLITE_DENY;
    });
    this.#db = db;
  }

  /** Puts everything that `work` prepares or runs before `judge`. */
  judged<T>(judge: Judge, work: () => T): T {
    this.#judge = judge;
    this.#denial = undefined;
    try {
      return work();
    } catch (error) {
      throw this.#denial ? new Rejection("not_permitted", this.#denial) : error;
    } finally {
      this.#judge = undefined;
    }
  }

  /** Only "write" commits, and in "read" SQLite itself refuses to write. No lock outlives the call. */
  transaction<T>(mode: "read" | "rehearse" | "write", work: () => T, foreignKeys: boolean = true): T {
    try {
      if (mode === "read") this.often("BEGIN").run();
      else {this.exec(
          `PRAGMA query_only = OFF; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ${foreignKeys}; BEGIN IMMEDIATE`,
        );}
      const result = work();
      if (mode === "write") this.prepare("COMMIT").run();
      return result;
    } finally {
      if (this.#db.isTransaction) this.often("ROLLBACK").run();
      if (mode !== "read") this.exec("PRAGMA query_only = ON; PRAGMA foreign_keys = ON");
    }
  }

  /**
   * Lets temporary tables and sorts overflow into files, which SQLite unlinks as it opens them. This is for work whose
   * size no agent's SQL decides. Call it between transactions.
   */
  allowTemporaryFiles(): void {
    this.exec("PRAGMA temp_store = FILE");
  }

  get inTransaction(): boolean {
    return this.#db.isTransaction;
  }

  /** A name for a temporary object. It is random, so that it shadows none of the owner's and no agent can say it. */
  scratchName(): string {
    return `${SCRATCH}_${++this.#scratches}`;
  }

  /** For as long as the connection is open, this also takes the place of a built-in function of that name. */
  define(name: string, scalar: (...values: SQLOutputValue[]) => SQLInputValue): void {
    this.#db.function(name, { useBigIntArguments: true }, scalar);
  }

  /** Lets `work` put a trigger on the table in which a virtual table keeps its rows. */
  withStorageOpen(work: () => void): void {
    const db = this.#db as DatabaseSync & { enableDefensive(on: boolean): void };
    db.enableDefensive(false);
    try {
      work();
    } finally {
      db.enableDefensive(true);
    }
  }

  /** Integers come back as BigInt and rows as arrays, so that no digit and no duplicate column is lost. */
  prepare(sql: string): StatementSync {
    const statement = this.#db.prepare(sql);
    statement.setReadBigInts(true);
    statement.setReturnArrays(true);
    return statement;
  }

  /** For our own fixed statements only: a kept statement is not judged again. */
  often(sql: string): StatementSync {
    if (!this.#kept.has(sql)) this.#kept.set(sql, this.#db.prepare(sql));
    return this.#kept.get(sql)!;
  }

  /** Rows as objects, for our own fixed statements about the schema, which call no function. */
  records<T>(sql: string, ...params: SQLInputValue[]): T[] {
    return this.often(sql).all(...params) as T[];
  }

  first<T extends Row>(sql: string, ...params: SQLInputValue[]): T | undefined {
    return this.prepare(sql).get(...params) as unknown as T | undefined;
  }

  /** Hands `visit` each row of a SELECT that has `width` columns, until it returns false. */
  each<T extends Row>(
    { sql, width, values = [], offset = 0 }: { sql: string; width: number; values?: SQLInputValue[]; offset?: number },
    visit: (row: T) => boolean | void,
  ): void {
    const cells = Array.from({ length: width }, (_, i) => `c${i}`);
    this.#visit = visit as (row: Row) => boolean | void;
    try {
      // The OFFSET, even of 0, keeps SQLite from merging the two queries, which could change the order of the rows.
      this.first(
        `WITH [the query](${cells}) AS (${sql})
         SELECT 1 FROM (SELECT * FROM [the query] LIMIT -1 OFFSET ${offset}) WHERE ${VISIT}(${cells})`,
        ...values,
      );
    } finally {
      this.#visit = undefined;
    }
  }

  /** `each` for a SELECT that cannot be nested in another. Its first `limit` rows go through a temporary table. */
  eachCopied(query: Parameters<Connection["each"]>[0], limit: number, visit: (row: Row) => boolean): void {
    const { sql, width, values = [], offset = 0 } = query;
    const [name, cells] = [this.scratchName(), Array.from({ length: width }, (_, i) => `c${i}`)];
    // The rollback that ends every read takes the table away again.
    this.exec("PRAGMA query_only = OFF");
    try {
      this.exec(
        `CREATE TEMP TABLE ${name} (n INTEGER PRIMARY KEY CONSTRAINT ${name} CHECK (n <= ${offset + limit}), ${cells})`,
      );
      this.prepare(`INSERT OR FAIL INTO temp.${name} (${cells}) ${sql}`).run(...values);
    } catch (error) {
      if (!(error as Error).message.endsWith(name)) throw error;
    } finally {
      this.exec("PRAGMA query_only = ON");
    }
    this.each({ sql: `SELECT ${cells} FROM temp.${name} ORDER BY n`, width, offset }, visit);
  }

  /** `each` for a PRAGMA or an EXPLAIN. It cuts text at a NUL, and may run the statement twice. */
  eachDirectly(sql: string, values: SQLInputValue[], offset: number, visit: (row: Row) => boolean): void {
    const statement = this.prepare(sql);
    for (const row of statement.iterate(...values)) if (offset-- <= 0 && !visit(row as unknown as Row)) return;
    // The rows were few and no function threw, so this is a safe way to learn whether SQLite failed.
    statement.all(...values);
  }

  exec(sql: string): void {
    this.#db.exec(sql);
  }

  close(): void {
    this.#db.close();
  }
}
