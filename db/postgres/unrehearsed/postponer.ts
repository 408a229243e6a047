/**
 * Nothing that is not yet approved may stall the application. A schema statement that would work through a big table
 * is left for the commit, and once a big table is locked every further statement has to be brief.
 */
import { Unrehearsable } from "../../rejection.ts";
import type { Relation } from "../catalog.ts";
import { changesMoreThan } from "../change/preflight.ts";
import { ScriptSettings } from "../change/script_settings.ts";
import { ServerError, type Step } from "../connection.ts";
import { isRefusal } from "../errors.ts";
import { wordsOf } from "../sql_text.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { FEW_ROWS, isBig, sizeOfTable } from "./size.ts";
import { NO_WORK, StandIn, type Trial } from "./stand_in.ts";
import { readSubject, type Subject } from "./subject.ts";

const BRIEF = new ScriptSettings();
BRIEF.note({ name: "statement_timeout", sql: "SET LOCAL statement_timeout = '1s'" });
const [TIMED_OUT, NOT_ALLOWED] = ["57014", "42501"];
/** A missing column, index, constraint or key, or a column of another type. */
const MAY_NEED_EARLIER = /^42(703|704|830|P10|804)$/;
/** It reads the whole table, but holds no lock that the application waits for. */
const ONLY_VALIDATES = /^alter table [^,]* validate constraint [^,]*$/;

/** to_regclass would fail for a schema that only `owner_role` may use. */
const FIND = `
  SELECT c.oid FROM parse_ident($1, false) AS parts, pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relname = parts[cardinality(parts)]::name
    AND CASE cardinality(parts) WHEN 1 THEN pg_table_is_visible(c.oid) ELSE nspname = parts[1]::name END`;

export interface Postponed extends Trial {
  table: Relation;
  sql: string;
}

/** Gives the steps that run a statement with the right role. */
type AsRole = (step: Step) => Step[] | Promise<Step[]>;

export function holdsTooLong(table: string): Unrehearsable {
  return new Unrehearsable(
    `It would keep the big table ${table} locked while it works on rows. Send the schema change on its own, and then ` +
      "change the rows with batch_rows.",
  );
}

/** A temporary table cannot refer to a real one, and a role may be unable to make one. A miss costs a second. */
function seemsSlow({ verb }: Subject, words: string): boolean {
  return verb === "create index" || (/ foreign key /.test(words) && !/ not valid( ;)?$/.test(words));
}

export class Postponer {
  /** A big table that the application can no longer use. */
  #locked?: string;

  /** Without `postponed`, the change is approved and everything runs. */
  constructor(
    private readonly visible: VisibleSchema,
    private readonly postponed: Postponed[] | undefined,
    private readonly settings: ScriptSettings = new ScriptSettings(),
  ) {}

  get hasPostponed(): boolean {
    return !!this.postponed?.length;
  }

  async run(step: Step, asRole: AsRole): Promise<void> {
    const { connection } = this.visible;
    const steps = this.settings.around(await asRole(step));
    if (!this.postponed) return await connection.run(steps);
    const subject = readSubject(step.sql);
    const table = subject && await this.#findBig(subject);
    const postpone = (trial: Partial<Trial>): void =>
      void this.postponed!.push({ ...NO_WORK, ...trial, table: table!, sql: step.sql });
    if (table) {
      const [trial, words] = [await this.#try(table, subject, asRole), wordsOf(step.sql).join(" ")];
      if (trial ? trial.scans || trial.rewrites : seemsSlow(subject, words)) return postpone(trial ?? {});
      if (!ONLY_VALIDATES.test(words)) this.#locked = table.name;
    }
    try {
      if (this.#locked === undefined) return await connection.run(steps);
      await connection.run([{ sql: "SAVEPOINT brief" }]);
      if (await changesMoreThan(FEW_ROWS, connection, step, (count) => BRIEF.around(this.settings.around([count])))) {
        throw holdsTooLong(this.#locked);
      }
      await connection.run([...BRIEF.around(steps), { sql: "RELEASE brief" }]);
    } catch (error) {
      if (!(error instanceof ServerError)) throw error;
      if (error.code !== TIMED_OUT || this.#locked === undefined) throw this.#explain(error);
      if (!table) throw holdsTooLong(this.#locked);
      await connection.execute("ROLLBACK TO brief");
      postpone({ rewrites: true });
    }
  }

  #explain(error: ServerError): Error {
    if (!this.hasPostponed || !MAY_NEED_EARLIER.test(error.code ?? "")) return error;
    return new Unrehearsable(
      "It fails, perhaps for lack of an earlier statement that was not rehearsed because the table " +
        `${this.postponed![0]!.table.name} is big. Send the statements before this one on their own first.`,
    );
  }

  async #findBig({ name }: Subject): Promise<Relation | undefined> {
    const { connection, catalog, hidden } = this.visible;
    let table: Relation | undefined;
    const onRow: Step["onRow"] = ([oid]) => table = catalog.get(Number(oid));
    await connection.run(this.settings.around([{ sql: FIND, values: [name], onRow }]));
    return table?.kind === "table" && !hidden.hasTable(table) && isBig(await sizeOfTable(connection, table.oid))
      ? table
      : undefined;
  }

  /** Returns nothing if the stand-in cannot take the statement. The real table may, or gives the better error. */
  async #try(table: Relation, subject: Subject, asRole: AsRole): Promise<Trial | undefined> {
    const { connection, access } = this.visible;
    await connection.execute("SAVEPOINT stand_in");
    let trial: Trial | undefined;
    try {
      const standIn = await StandIn.of(connection, access, table.oid);
      const stepsFor = async (name: string): Promise<Step[]> =>
        this.settings.around(await asRole({ sql: subject.about(name) }));
      trial = await standIn?.try(stepsFor) ?? NO_WORK;
    } catch (error) {
      if (!isRefusal(error)) throw error;
      if (subject.verb === "create index" && error.code !== NOT_ALLOWED) throw this.#explain(error);
    }
    await connection.execute("ROLLBACK TO stand_in");
    return trial;
  }
}
