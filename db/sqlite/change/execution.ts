/** The work of one change, statement by statement. */
import { constants } from "node:sqlite";
import { BEYOND_REACH, requireScope } from "../../change/statements.ts";
import { Rejection } from "../../rejection.ts";
import type { Judge } from "../connection.ts";
import { judgePragma } from "../read_guard.ts";
import { Schema, type Table } from "../schema.ts";
import { wordsOf } from "../sql_text.ts";
import { VisibleSchema } from "../visible_schema.ts";
import type { Chance } from "./chance.ts";
import { ChangeLog } from "./change_log.ts";
import type { TableDiff } from "./diff.ts";
import { Baseline } from "./findings.ts";
import { abandoned, type Dangling, parentless } from "./integrity.ts";
import type { Compiled } from "./compile.ts";
import type { Directive } from "./pragmas.ts";

/** A function such as pragma_optimize() runs its PRAGMA only when the statement does. */
const whileRunning: Judge = ({ action, subject, detail }) =>
  action === constants.SQLITE_PRAGMA ? judgePragma(subject, detail) : undefined;

export function explainDangling(visible: VisibleSchema, dangling: Dangling[], advice: string = ""): Rejection {
  const known = new Set(visible.mayRead ? visible.foreignKeys : []);
  const told = dangling.filter(({ key }) => known.has(key)).slice(0, 10).map(({ key, count }) =>
    `${key.table}(${key.columns}) refers to ${key.parent}, and ${count} of its rows would point at nothing`
  );
  const cause = told.length > 0 ? `: ${told.join("; ")}` : "; the details are beyond this grant";
  return new Rejection("sql_error", `FOREIGN KEY constraint failed${cause}. Nothing was changed.${advice}`);
}

export class Execution {
  readonly baseline: Baseline;
  readonly log: ChangeLog;
  readonly concealed = new Set<string>();
  readonly warnings: string[] = [];
  /** The schema as the next statement may see it. */
  visible: VisibleSchema;
  defers = false;
  ignores = false;
  /** Whether it rebuilt a search index, which is work though no row changes. */
  reindexes = false;
  /** Whether a rename leaves what refers to the table as it is. */
  renamesAlone = false;

  constructor(private readonly start: VisibleSchema, readonly chance: Chance) {
    this.visible = start;
    this.baseline = new Baseline(start);
    this.log = new ChangeLog(start.connection, start.schema);
  }

  obey({ name, isOn = false, warning, value }: Directive): void {
    if (value !== undefined) {
      requireScope(this.start.access, "db:schema");
      this.baseline.beforeSchemaChange();
      this.start.connection.exec(`PRAGMA main.${name} = ${value}`);
    }
    if (warning) this.warnings.push(warning);
    if (name === "legacy_alter_table") this.renamesAlone = isOn;
    if (name !== "defer_foreign_keys" || !isOn) return;
    this.start.connection.exec("PRAGMA defer_foreign_keys = ON");
    this.defers = true;
  }

  /** `work` runs the statement, once or for many rows. */
  execute(
    { sql, values, words, writeSet, schema, reindexes = false, setsCounters = false, warnings = [] }: Compiled,
    work: () => void,
  ): void {
    const { log, start } = this;
    const restructured = schema?.dropped ?? schema?.altered;
    if (schema) this.baseline.beforeSchemaChange(schema.dropped);
    if (restructured) {
      writeSet.written.delete(restructured);
      log.restructure(restructured, words.includes("drop"));
    }
    log.watch({ ...writeSet, isCompared: words.length > 0 });
    const reached = [...writeSet.written.keys(), ...writeSet.triggers, ...writeSet.views].map(({ sql }) => sql);
    this.chance.note([sql, ...reached, ...values.filter((value) => value === "now")]);
    for (const name of writeSet.concealed) this.concealed.add(name);
    this.warnings.push(...warnings);
    this.reindexes ||= reindexes;
    this.baseline.setsCounters ||= setsCounters;
    this.ignores ||= writeSet.ignores || words.includes("nothing");
    try {
      start.connection.judged(whileRunning, work);
    } catch (error) {
      throw (error as Error).message.startsWith("FOREIGN KEY") ? this.#blame(work, !!schema) ?? error : error;
    }
    if (schema) this.#follow(schema.altered);
  }

  dangling(diffs: TableDiff[]): Dangling[] {
    const { connection, schema } = this.visible;
    const found = [...abandoned(connection, schema, diffs), ...parentless(connection, schema, diffs)];
    return [...new Map(found.map((item) => [item.key, item])).values()];
  }

  /** SQLite checks a deferred foreign key only at COMMIT, which a rehearsal never reaches and which names no key. */
  checkDeferred(diffs: TableDiff[]): void {
    const { schema } = this.visible;
    if (!this.defers && !schema.tables.some(({ sql }) => /deferred/i.test(sql) && wordsOf(sql).includes("deferred"))) {
      return;
    }
    const dangling = this.dangling(diffs);
    if (dangling.length > 0) throw explainDangling(this.visible, dangling);
  }

  /** SQLite does not say which key failed. Let the statement through with the checks put off, and look. */
  #blame(work: () => void, changesSchema: boolean): Rejection | undefined {
    const { connection } = this.start;
    if (!connection.inTransaction) return undefined;
    try {
      connection.exec("PRAGMA defer_foreign_keys = ON");
      connection.judged(whileRunning, work);
      if (changesSchema) this.#follow(undefined);
      const dangling = this.dangling(this.log.diffs("none"));
      return dangling.length > 0 ? explainDangling(this.visible, dangling) : undefined;
    } catch {
      return undefined; // It has another fault as well, so SQLite's own word on the first has to do.
    }
  }

  #follow(altered: Table | undefined): void {
    const { connection, access } = this.start;
    const schema = new Schema(connection);
    this.log.follow(schema, altered);
    // In the middle of a rebuild, a table stands under a name that `only` does not know.
    const made = schema.tables.filter(({ name }) => !this.start.schema.find(name)).map(({ name }) => name);
    const only = access.only && [...access.only.filter((name) => schema.find(name)), ...made];
    this.visible = seenAs({ ...access, only }, this.start, schema);
  }
}

export function seenAs(access: VisibleSchema["access"], { connection }: VisibleSchema, schema: Schema): VisibleSchema {
  try {
    return new VisibleSchema(connection, access, schema);
  } catch (error) {
    // Something that `hide` or `only` names is no longer there.
    throw error instanceof Rejection ? new Rejection("not_permitted", BEYOND_REACH) : error;
  }
}
