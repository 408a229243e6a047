/** The state file: one SQLite database that every server process and owner command shares. */
import { join } from "node:path";
import { backup, DatabaseSync, type SQLInputValue, type StatementSync } from "node:sqlite";
import { randomId } from "../digest.ts";
import { MIGRATIONS } from "./migrations.ts";
import { watchFile } from "./file_watch.ts";

/** Marks the file, so that it is never mistaken for a database to serve, under whatever name. */
export const STATE_APPLICATION_ID = 0x44444d43;
const LOCK_WAIT_MS = 3000;

export function stateFile(folder: string): string {
  return join(folder, "state.db");
}

/** Whether an error came from the state file: the gate opens no other database. */
export function isStateError(error: unknown): boolean {
  return (error as { code?: unknown } | null)?.code === "ERR_SQLITE_ERROR";
}

/** What the file remembers about itself: its last archived record with the checkpoint, a backup's origin, its links' ports. */
type Note = "archived" | "checkpoint" | "backup" | "ports";

export class State {
  readonly #db: DatabaseSync;
  readonly #statements = new Map<string, StatementSync>();
  readonly #isStillThere: (thorough: boolean) => boolean;
  #impatientUntil = 0;

  /** Creates the folder and the file if need be, readable by their owner alone. */
  constructor(folder: string) {
    const path = stateFile(folder);
    try {
      Deno.mkdirSync(folder, { recursive: true, mode: 0o700 });
      this.#isStillThere = watchFile(folder, path);
      this.#db = new DatabaseSync(path, { timeout: LOCK_WAIT_MS });
      // Erased previews and purged rows must not linger in free pages.
      this.#db.exec("PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 8000000; PRAGMA cache_size = -500");
      // On macOS nothing less reaches the disk.
      this.#db.exec("PRAGMA fullfsync = ON");
      if (this.#version() < MIGRATIONS.length) this.transaction(() => this.#migrate());
      this.#useWal();
    } catch (error) {
      throw new Error(
        `Cannot use the state file ${path}: ${(error as Error).message}. Mend that or set \`state_dir\`.`,
      );
    }
  }

  get<T>(sql: string, ...params: SQLInputValue[]): T | undefined {
    return this.#prepare(sql).get(...params) as T | undefined;
  }

  all<T>(sql: string, ...params: SQLInputValue[]): T[] {
    return this.#prepare(sql).all(...params) as T[];
  }

  /** Returns the number of rows changed. */
  run(sql: string, ...params: SQLInputValue[]): number {
    return Number(this.#prepare(sql).run(...params).changes);
  }

  /** Returns false, and changes nothing, if a row with that key is there already. */
  insert(table: string, row: Record<string, SQLInputValue>): boolean {
    const columns = Object.keys(row);
    const sql = `INSERT INTO ${table} (${columns}) VALUES (${columns.map(() => "?")}) ON CONFLICT DO NOTHING`;
    return this.run(sql, ...Object.values(row)) === 1;
  }

  /** All or nothing, and on disk before it returns. Inside another transaction it is part of that one. */
  transaction<T>(work: () => T): T {
    if (this.#db.isTransaction) return work();
    this.#checkFile(true);
    this.#db.exec("PRAGMA synchronous = FULL");
    try {
      return this.quickTransaction(work);
    } finally {
      this.#db.exec("PRAGMA synchronous = NORMAL");
    }
  }

  /** Does not wait for the disk: it survives a crash of the process, but a power cut can take the latest ones. */
  quickTransaction<T>(work: () => T): T {
    if (this.#db.isTransaction) return work();
    this.#checkFile(false);
    this.#begin();
    try {
      const result = work();
      this.run("COMMIT");
      return result;
    } finally {
      if (this.#db.isTransaction) this.run("ROLLBACK");
    }
  }

  /** Values that are made with the file and never change. */
  setting(name: "secret" | "user"): string {
    return this.get<{ value: string }>("SELECT value FROM settings WHERE name = ?", name)!.value;
  }

  note(name: Note): string | undefined {
    return this.get<{ value: string }>("SELECT value FROM settings WHERE name = ?", name)?.value;
  }

  setNote(name: Note, value: string | undefined): void {
    if (value === undefined) this.run("DELETE FROM settings WHERE name = ?", name);
    else this.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value);
  }

  /** Writes about as much as a small change does with its records, and keeps none of it. Call this in a transaction. */
  tryWriting(): void {
    this.run("INSERT INTO settings VALUES ('probe', hex(randomblob(32768)))");
    this.run("DELETE FROM settings WHERE name = 'probe'");
  }

  /** Empties the write-ahead log, which would otherwise still hold what was just deleted. A long read can prevent that. */
  scrub(): boolean {
    return this.get<{ busy: number }>("PRAGMA wal_checkpoint(TRUNCATE)")!.busy === 0;
  }

  /** Copies the file as it is at one moment, while others go on writing. */
  async copyTo(path: string): Promise<void> {
    // Without a read that stays open, each write by another process would start the copy again.
    this.#db.exec("BEGIN; SELECT 1 FROM settings");
    await backup(this.#db, path).finally(() => this.#db.exec("COMMIT"));
  }

  /** Whether the file that is open is still the one at its path. */
  isInPlace(): boolean {
    return this.#isStillThere(true);
  }

  close(): void {
    this.#db.close();
  }

  #checkFile(thorough: boolean): void {
    if (this.#isStillThere(thorough)) return;
    const message = "the state folder was removed or moved while in use; the owner must restart the server";
    throw Object.assign(new Error(message), { code: "ERR_SQLITE_ERROR" });
  }

  /** Waiting blocks the whole process, so after one wait in vain the calls behind it are refused at once. */
  #begin(): void {
    const patient = performance.now() > this.#impatientUntil;
    if (!patient) this.#db.exec("PRAGMA busy_timeout = 0");
    try {
      this.run("BEGIN IMMEDIATE");
      this.#impatientUntil = 0;
    } catch (error) {
      if (patient) this.#impatientUntil = performance.now() + LOCK_WAIT_MS;
      throw error;
    } finally {
      if (!patient) this.#db.exec(`PRAGMA busy_timeout = ${LOCK_WAIT_MS}`);
    }
  }

  #prepare(sql: string): StatementSync {
    if (!this.#statements.has(sql)) this.#statements.set(sql, this.#db.prepare(sql));
    return this.#statements.get(sql)!;
  }

  #version(): number {
    const { id, version, objects } = this.get<{ id: number; version: number; objects: number }>(`
      SELECT application_id AS id, user_version AS version, (SELECT count(*) FROM sqlite_schema) AS objects
      FROM pragma_application_id, pragma_user_version`)!;
    if (objects > 0 && id !== STATE_APPLICATION_ID) throw new Error("it is another program's database");
    if (version > MIGRATIONS.length) {
      throw new Error(`it has format version ${version}, from a newer release, and needs an upgrade of this program`);
    }
    return version;
  }

  #migrate(): void {
    // Read again under the lock, because another process may have come first.
    for (const step of MIGRATIONS.slice(this.#version())) this.#db.exec(step);
    this.#db.exec(`PRAGMA application_id = ${STATE_APPLICATION_ID}; PRAGMA user_version = ${MIGRATIONS.length}`);
    this.insert("settings", { name: "secret", value: randomId("", 32) });
    this.insert("settings", { name: "user", value: randomId("owner_", 8) });
  }

  /** When two processes switch a new file at once, SQLite fails one of them without waiting. */
  #useWal(): void {
    for (const deadline = Date.now() + LOCK_WAIT_MS;;) {
      try {
        return this.#db.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
      } catch (error) {
        if (Date.now() > deadline || !/locked/.test((error as Error).message)) throw error;
      }
    }
  }
}
