/**
 * Privileges decide what SQL may read and write. But every role may also call built-in functions that act outside its
 * transaction: change a setting, signal a session, write to the log, or run SQL from a string. Those are refused by
 * name, anywhere in the text, so that nothing depends on telling strings and comments from code.
 */
import type { Access } from "../database.ts";
import { forbidden } from "../rejection.ts";
import type { Connection } from "./connection.ts";
import { restricts } from "./hidden.ts";

export const READS_ONLY = "run_query only reads: one SELECT, VALUES, TABLE, EXPLAIN or SHOW. " +
  "To change data use insert_row, update_rows, delete_rows or apply_changes.";
export const OUT_OF_REACH = "That names something that does not exist or that the owner keeps from agents. " +
  "Use the tables of list_tables and the columns of describe_table, by name and not with *.";

/** Only a volatile function can have an effect, so one that a later release adds is refused without being listed. */
const ACTING = `
  SELECT DISTINCT proname FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace
    AND (provolatile = 'v' OR proname ~ '_to_xml|^pg_stat_get_(backend_)?activity$')
    AND prorettype <> 'trigger'::regtype AND NOT 'internal'::regtype = ANY (proargtypes)`;
const HARMLESS = [
  /^(random(_normal)?|gen_random_uuid|uuidv\d|array_(sample|shuffle)|clock_timestamp|timeofday)$/,
  /^((next|curr|last)val|pg_sleep\w*|pg_\w+_size|pg_partition_\w+|pg_is_in_recovery)$/,
];
/** These show the SQL of other callers, who share the role. */
const OTHER_CALLERS = ["pg_stat_activity", "pg_stat_statements"];
/** The catalogs hold the names, definitions and sizes of what is hidden. */
const CATALOG = /^(pg_(?!sleep|typeof$)|information_schema$)/;

export class Guard {
  private constructor(private readonly refused: Set<string>) {}

  static async load(connection: Connection): Promise<Guard> {
    const acting = (await connection.rows(ACTING)).map(([name]) => name!).filter((name) =>
      !HARMLESS.some((pattern) => pattern.test(name))
    );
    return new Guard(new Set([...acting, ...OTHER_CALLERS]));
  }

  check(sql: string, access: Access): void {
    if (/u&"/i.test(sql)) forbidden('A name written as U&"…" is not accepted. Write its characters as they are.');
    for (const name of namesIn(sql)) {
      if (this.refused.has(name)) {
        forbidden(`${name} reaches beyond this call, so it is not allowed. If it is only text, pass it in params.`);
      }
      if (restricts(access) && CATALOG.test(name)) forbidden(OUT_OF_REACH);
    }
  }
}

export function namesIn(sql: string): Set<string> {
  return new Set(sql.toLowerCase().match(/[a-z_][a-z\d_]*/g));
}
