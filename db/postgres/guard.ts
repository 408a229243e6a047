/**
 * Privileges decide what SQL may read and write. But every role may also call built-in functions that act outside its
 * transaction: change a setting, signal a session, write to the log, or run SQL from a string. Those are refused by
 * name. A name in a string or a comment is only text, unless the SQL can be read in two ways or could run that text.
 */
import type { Access } from "../database.ts";
import { forbidden } from "../rejection.ts";
import { checkTrustedNames } from "../trusted.ts";
import { type Connection, RESET, type Text } from "./connection.ts";
import { restricts } from "./hidden.ts";
import { OWNER_SCHEMA } from "./owner_role.ts";
import type { Token } from "../change/batch_sql.ts";
import { hasOneReading, tokenize } from "./sql_text.ts";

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
/** The catalogs that hold passwords or stored values. pg_read_all_data opens them to a role. */
const SECRET_CATALOGS = [
  /^pg_(authid|shadow|user_mappings?|subscription|statistic(_ext_data)?|largeobject|hba_file_rules|toast\w*)$/,
  /^(_pg_user_mappings|user_mapping_options)$/,
];
/** The extensions' functions that run SQL from a string. */
const RUNS_SQL = /^(crosstab\d?|connectby|xpath_table)$/;
const OWNERS_FUNCTIONS = `
  SELECT DISTINCT proname FROM pg_proc p JOIN pg_language l ON l.oid = prolang
  WHERE p.oid >= 16384 AND (lanname NOT IN ('c', 'internal') OR prosrc ~ '^(crosstab|connectby|xpath_table)')`;
const READS_ALL = `
  SELECT FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER')
    AND has_any_column_privilege(oid, 'pg_catalog.pg_authid', 'SELECT')`;
/** These show the SQL of other callers, who share the role. */
const STATISTICS = /^pg_stat_(activity|statements(_info)?)$/;
/** The catalogs hold the names, definitions and sizes of what is hidden. */
const CATALOG = /^(pg_(?!sleep|typeof$)|information_schema$)/;

const isText = ({ text }: Token): boolean => /^([eE]?'|\$[^$]*\$)/.test(text);
/** To a role that can read every catalog, these would show the passwords. */
const isDetour = (name: string): boolean => name === "pg_stats" || RUNS_SQL.test(name);

export class Guard {
  /** What the server's release fixes. Nothing is checked until it is known. */
  #builtIn?: Set<string>;
  /** The functions that are not built in, and might run an argument as SQL. */
  #mayRunText = new Set<string>();
  #readsAll = true;

  /** Whether `check` would go by something that may have changed since the last `load`. That is rare for a read. */
  needsLoading(sql: string, access: Access): boolean {
    return !this.#builtIn || [...namesIn(sql)].some((name) => isDetour(name) || this.#whyRefused(name, access));
  }

  /** A transaction of its own, in one round trip. */
  async load(connection: Connection): Promise<void> {
    const [builtIn, functions] = [new Set([OWNER_SCHEMA]), new Set<string>()];
    let readsAll = false;
    const onActing = ([name]: Text[]): unknown =>
      HARMLESS.some((harmless) => harmless.test(name!)) || builtIn.add(name!);
    const isFirst = !this.#builtIn;
    await connection.run([
      ...connection.begin("READ ONLY"),
      ...isFirst ? [{ sql: ACTING, onRow: onActing }] : [],
      { sql: OWNERS_FUNCTIONS, onRow: ([name]) => functions.add(name!.toLowerCase()) },
      { sql: READS_ALL, onRow: () => readsAll = true },
      ...RESET,
    ]);
    if (isFirst) this.#builtIn = builtIn;
    [this.#mayRunText, this.#readsAll] = [functions, readsAll];
  }

  check(sql: string, access: Access): void {
    const tokens = tokenize(sql);
    const mayRunText = tokens.some(({ word }) => this.#mayRunText.has(word.toLowerCase()));
    const code = hasOneReading(sql) && !mayRunText
      ? tokens.map((token) => isText(token) ? "''" : token.text).join(" ")
      : sql;
    if (/u ?& ?"/i.test(code) && /u&"/i.test(sql)) {
      forbidden('A name written as U&"…" is not accepted. Write its characters as they are.');
    }
    const names = namesIn(code);
    for (const name of names) {
      const reason = this.#whyRefused(name, access);
      if (reason) forbidden(code === sql ? `${reason} If it is only text, pass it in params.` : reason);
    }
    // An update of this view calls set_config.
    if (names.has("pg_settings") && (names.has("update") || names.has("create"))) {
      forbidden("pg_settings can only be read, since a setting reaches beyond this call.");
    }
    checkTrustedNames(tokens.map(({ word, text }) => /^[().]$/.test(word) ? text : word), access);
  }

  #whyRefused(name: string, access: Access): string | undefined {
    if (STATISTICS.test(name)) {
      if (access.statistics) return undefined;
      return `${name} shows other callers' SQL. The owner can allow it with \`statistics: true\`.`;
    }
    if (
      this.#builtIn!.has(name) || SECRET_CATALOGS.some((secret) => secret.test(name)) ||
      (this.#readsAll && isDetour(name))
    ) {
      return `${name} reaches beyond this call or its tables, so it is not allowed.`;
    }
    return restricts(access) && CATALOG.test(name) ? OUT_OF_REACH : undefined;
  }
}

export function namesIn(sql: string): Set<string> {
  return new Set(sql.toLowerCase().match(/[a-z_][a-z\d_]*/g));
}
