/** Runs one statement outside a transaction, and clears up after a concurrent index build that did not finish. */
import type { Access } from "../../database.ts";
import type { Connection, Step } from "../connection.ts";
import { ownerSteps } from "../owner_role.ts";
import { checkRole } from "../role.ts";
import { LONG_SECONDS } from "./description.ts";
import { readSubject } from "./subject.ts";

/** These statements hold no lock that the application waits for, so they may wait for its transactions to end. */
const PATIENT: Step[] = [`SET statement_timeout = '${LONG_SECONDS}s'`, "SET lock_timeout = 0"].map((sql) => ({ sql }));

const TABLE = `
  SELECT c.oid, format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class c WHERE relkind IN ('r', 'm')
    AND c.oid = coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = to_regclass($1)), to_regclass($1))`;
const INDEXES = `
  SELECT c.oid::int8, relname AS name, format('%s.%I', relnamespace::regnamespace, relname) AS sql,
    indisvalid AS "isValid", coalesce(c.oid = to_regclass($2), false) AS "isNamed"
  FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = $1`;

interface Index {
  oid: number;
  name: string;
  sql: string;
  isValid: boolean;
  isNamed: boolean;
}

export class Alone {
  /** The table of a CREATE or DROP INDEX, and its indexes just before that. */
  #table?: { oid: string; sql: string; indexes: Index[] };
  #isSent = false;
  /** The index that it built. */
  built?: string;

  constructor(private readonly access: Access, private readonly step: Step, private readonly settings: Step[] = []) {}

  get isBuild(): boolean {
    return readSubject(this.step.sql)?.verb === "create index";
  }

  async run(connection: Connection): Promise<void> {
    const subject = readSubject(this.step.sql);
    if (subject && subject.verb !== "alter table") {
      await connection.run([...connection.begin("READ ONLY"), ...this.settings]);
      const [oid, sql] = (await connection.rows(TABLE, subject.name))[0] ?? [];
      if (oid) this.#table = { oid, sql: sql!, indexes: await connection.records<Index>(INDEXES, oid, subject.name) };
      await connection.execute("ROLLBACK");
      // What a build left when its process was killed. IF NOT EXISTS would take that for the index.
      const isLeftover = ({ name, isValid }: Index): boolean => name === subject.index && !isValid;
      if (this.#table?.indexes.some(isLeftover)) {
        await this.#drop(connection, (await this.#indexes(connection)).filter(isLeftover));
      }
    }
    await this.#send(connection, this.step, () => this.#isSent = true);
    if (this.isBuild && this.#table) this.built = this.#own(await this.#indexes(connection, false))[0]?.sql;
  }

  /** After `run` has failed. Returns whether the statement has had its effect all the same, as when it was too late to stop. */
  async clearUp(connection: Connection): Promise<boolean> {
    if (!this.#table || !this.#isSent) return false;
    const now = await this.#indexes(connection);
    if (this.isBuild) {
      const own = this.#own(now);
      await this.#drop(connection, own.filter(({ isValid }) => !isValid));
      this.built = own.find(({ isValid }) => isValid)?.sql;
      return this.built !== undefined;
    }
    // A drop that has got as far as marking its index invalid can only go on.
    const named = this.#table.indexes.find(({ isNamed }) => isNamed);
    const left = now.filter(({ oid }) => oid === named?.oid);
    if (!named || left.some(({ isValid }) => isValid)) return false;
    await this.#drop(connection, left);
    return true;
  }

  takeBack(connection: Connection): Promise<void> {
    return this.#drop(connection, this.built ? [{ sql: this.built }] : []);
  }

  /** The indexes that the build made. One that has no name cannot be told from another's valid one, if there are two. */
  #own(now: Index[]): Index[] {
    const { index } = readSubject(this.step.sql)!;
    const fresh = now.filter(({ oid }) => !this.#table!.indexes.some((old) => old.oid === oid));
    return fresh.filter(({ name, isValid }) => fresh.length === 1 && !index || name === index || !(index || isValid));
  }

  /**
   * The ALTER is rolled back. It is there for its lock, which LOCK cannot take on a materialized view, and which waits for
   * a build that is still under way, such as the one that was just hung up on.
   */
  async #indexes(connection: Connection, waits: boolean = true): Promise<Index[]> {
    const { oid, sql } = this.#table!;
    const lock = [...PATIENT, ...ownerSteps(this.access, [{ sql: `ALTER TABLE ${sql} RESET (fillfactor)` }])];
    await connection.run([...connection.begin(""), ...waits ? lock : []]);
    const indexes = await connection.records<Index>(INDEXES, oid, null);
    await connection.execute("ROLLBACK");
    return indexes;
  }

  async #drop(connection: Connection, indexes: { sql: string }[]): Promise<void> {
    for (const { sql } of indexes) await this.#send(connection, { sql: `DROP INDEX CONCURRENTLY IF EXISTS ${sql}` });
  }

  /** The settings and the role have to outlast the COMMIT. A pooler keeps the session, since all is sent at once. */
  async #send(connection: Connection, step: Step, onStart?: () => void): Promise<void> {
    await connection.run(connection.begin(""));
    await checkRole(connection, this.access);
    const settings = [...connection.settings, ...PATIENT, ...this.settings]
      .map((step) => ({ ...step, sql: step.sql.replace(/^SET LOCAL /i, "SET ") }));
    onStart?.();
    await connection.runAndReset([...settings, ...ownerSteps(this.access, [], true), { sql: "COMMIT" }, step]);
  }
}
