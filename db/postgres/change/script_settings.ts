/**
 * The SET lines that migration tools write. Those that bear on what a statement means hold for the script's own
 * statements, and never for the server's queries between them. The rest are passed over, so that its limits stay.
 */
import type { Step } from "../connection.ts";
import { quoteText, tokenize } from "../sql_text.ts";

const HONOURED = /^(search_path|timezone|check_function_bodies|xmloption)$/;
const PASSED_OVER = [
  /^((statement|lock|transaction|idle_in_transaction_session)_timeout|client_min_messages|application_name)$/,
  /^((maintenance_)?work_mem|max_parallel_\w+|enable_\w+|jit|synchronous_commit|row_security|escape_string_warning)$/,
];
/** These may be set only to what they are already. */
const FIXED: Record<string, RegExp> = {
  client_encoding: /^'?(utf-?8|unicode)'?$/i,
  standard_conforming_strings: /^'?(on|true)'?$/i,
  default_tablespace: /^''$/,
  default_table_access_method: /^["']?heap["']?$/i,
  default_with_oids: /^'?(off|false)'?$/i,
};
const SET = /^set (?:local |session )?(?:time zone|(\w+) (?:=|to)) (.+)$/is;
/** How pg_dump empties the search path. */
const SET_CONFIG = /^select (?:pg_catalog \. )?set_config \( '(search_path)' , ('[^']*') , (?:true|false) \)$/is;
const SAVED = "demo_database_mcp.saved_";

export interface Setting {
  /** Nothing if the line is passed over. */
  name?: string;
  /** The statement that makes it, or nothing for a return to the default. */
  sql?: string;
}

/** Returns nothing unless it is a setting that a script may hold. */
export function readSetting(sql: string): Setting | undefined {
  const tokens = tokenize(sql);
  if (!/^(set|reset|select)$/.test(tokens[0]?.word ?? "")) return undefined;
  const text = tokens.map(({ text }) => text).join(" ");
  const [found, given = "timezone", value = "default"] = SET.exec(text) ?? SET_CONFIG.exec(text) ??
    /^reset (\w+)$/i.exec(text) ?? [];
  const [name, isDefault] = [given.toLowerCase(), /^default$/i.test(value)];
  if (!found) return undefined;
  if (Object.hasOwn(FIXED, name)) return isDefault || FIXED[name]!.test(value) ? {} : undefined;
  if (!HONOURED.test(name)) return PASSED_OVER.some((names) => names.test(name)) ? {} : undefined;
  if (isDefault) return { name };
  const isCall = tokens[0]!.word === "select";
  const rest = sql.slice(tokens[/^(local|session)$/.test(tokens[1]!.word) ? 2 : 1]!.start);
  return { name, sql: isCall ? `SELECT pg_catalog.set_config('${name}', ${value}, true)` : `SET LOCAL ${rest}` };
}

export class ScriptSettings {
  readonly #made = new Map<string, string>();

  note({ name, sql }: Setting): void {
    if (name && sql) this.#made.set(name, sql);
    else if (name) this.#made.delete(name);
  }

  /** The steps that run these under the script's settings, and then put the server's own back. */
  around(steps: Step[]): Step[] {
    const copy = (from: string, to: string): Step => ({
      sql: `SELECT pg_catalog.set_config(${quoteText(to)}, pg_catalog.current_setting(${quoteText(from)}), true)`,
    });
    return [
      ...[...this.#made].flatMap(([name, sql]) => [copy(name, SAVED + name), { sql }]),
      ...steps,
      ...[...this.#made.keys()].map((name) => copy(SAVED + name, name)),
    ];
  }
}
