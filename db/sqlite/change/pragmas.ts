/** The statements of a migration that change no row and no table. They are honoured or passed over, never run as given. */
import { isFromScript } from "../../change/script.ts";
import type { Statement } from "../../database.ts";
import { forbidden, invalid } from "../../rejection.ts";
import { plainWords } from "../sql_text.ts";
import { HEADER_FIELDS } from "./header.ts";
import { handOvers } from "./rebuild.ts";

export interface Directive {
  /** Set for defer_foreign_keys and legacy_alter_table, which hold for the statements that follow. */
  name?: string;
  isOn?: boolean;
  warning?: string;
  /** The number for a field of the header, such as user_version. */
  value?: number;
}

const SWITCHES = /^(defer_foreign_keys|foreign_keys|legacy_alter_table)$/;
/** These only report, or tune the connection that runs them. */
const PASSED_OVER = [
  /^((foreign_key|integrity|quick)_check|table_x?info|(index|foreign_key)_list|user_version|application_id)$/,
  /^(busy_timeout|cache_size|mmap_size|synchronous|temp_store|analysis_limit|locking_mode|secure_delete|trusted_schema)$/,
];
/** These last, but no transaction can hold them or no undo take them back. */
const UPKEEP =
  /^(vacuum|analyze|reindex|pragma (optimize|journal_mode|wal_checkpoint|(auto|incremental)_vacuum|page_size|encoding))$/;

const verbOf = (statement: Statement): string =>
  statement.kind === "sql" ? plainWords(statement.sql).find((word) => word !== ";") ?? "" : "";

function readSwitch(statement: Statement): Directive & { name: string } | undefined {
  if (statement.kind !== "sql" || !/\bpragma\b/i.test(statement.sql) || verbOf(statement) !== "pragma") {
    return undefined;
  }
  const [, name = "", ...rest] = plainWords(statement.sql)
    .filter((word, i, words) => !/^[;.]$/.test(word) && words[i + 1] !== ".");
  const value = /^[=(]'?(-?\w+)'?\)?$/.exec(rest.join(""))?.[1] ?? "";
  if (HEADER_FIELDS.includes(name) && rest.length > 0) return { name, value: Number(value || NaN) };
  return { name, isOn: /^(on|1|true|yes)$/.test(value) || (/^(off|0|false|no)$/.test(value) ? false : undefined) };
}

/** For a rebuild, and for a migration that asks for it. The change is then refused if it leaves an orphan. */
export function turnsKeysOff(statements: Statement[]): boolean {
  const asks = statements.map(readSwitch).some((pragma) => pragma?.name === "foreign_keys" && pragma.isOn === false);
  const isMigration = (statement: Statement): boolean =>
    isFromScript(statement) || /^(create|alter|drop)$/.test(verbOf(statement));
  return (asks && statements.some(isMigration)) || handOvers(statements).size > 0;
}

/** Returns nothing for a statement that has to be compiled. */
export function readDirective(statement: Statement, keysAreOff: boolean): Directive | undefined {
  const pragma = readSwitch(statement);
  if (isFromScript(statement)) {
    const what = pragma ? `pragma ${pragma.name}` : verbOf(statement);
    if (UPKEEP.test(what)) return { warning: `${what.toUpperCase()} is left out. The owner can run it afterwards.` };
    if (pragma?.value !== undefined) {
      return pragma.value === (pragma.value | 0) ? pragma : invalid(`${pragma.name} takes a 32-bit whole number.`);
    }
    if (PASSED_OVER.some((names) => names.test(pragma?.name ?? ""))) return {};
  }
  if (!pragma) return undefined;
  const { name, isOn } = pragma;
  if (name === "foreign_keys" && isOn === false && !keysAreOff) {
    forbidden("Foreign keys can be off only in a script or beside a change of the schema. Leave this PRAGMA out.");
  }
  if (name === "foreign_key_check" || (SWITCHES.test(name) && isOn !== undefined)) return pragma;
  forbidden(
    isFromScript(statement)
      ? `PRAGMA ${name.slice(0, 60)} is not allowed in a script. Leave it out, or ask the owner to run it.`
      : `PRAGMA ${name.slice(0, 60)} is not allowed in a change, which holds no PRAGMA but foreign_keys, ` +
        "defer_foreign_keys, foreign_key_check and legacy_alter_table. Leave this one out.",
  );
}
