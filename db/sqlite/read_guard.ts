/** What an agent's own SQL may do: read, and only what its grant reaches. */
import { constants } from "node:sqlite";
import type { Judge } from "./connection.ts";
import { isInternal } from "./hidden.ts";
import { Rejection } from "../rejection.ts";
import { checkTrustedNames } from "../trusted.ts";
import type { Table } from "./schema.ts";
import { type AgentSql, fold, unquote } from "./sql_text.ts";
import type { VisibleSchema } from "./visible_schema.ts";

/** Pragmas whose argument names what to look at, and ones that only report as long as they are given none. */
const INSPECTING =
  /^(table_x?info|table_list|index_list|index_x?info|foreign_key_(list|check)|(integrity|quick)_check)$/i;
const REPORTING =
  /^((user|schema|data)_version|application_id|page_(size|count)|freelist_count|encoding|journal_mode|auto_vacuum|foreign_keys|compile_options|(function|collation|module|pragma)_list)$/i;
/** FTS asks for these in the middle of a search. */
const NEEDED_BY_FTS = /^(data_version|page_size)$/i;

export const READS_ONLY = "This SQL may only read. To change data use insert_rows or apply_changes.";
const OTHER_PRAGMA = "Only a PRAGMA that describes the database may run, and none may be set. Try describe_table.";
export const OUT_OF_REACH = "The SQL names something that is not there, or that the owner keeps from agents. " +
  "Name only what list_tables and describe_table show, and list columns instead of using *.";
const OWN_TABLE_ONLY =
  "Without db:read, a predicate may read its own table only. Use plain values, or ask for db:read.";

export function judgePragma(name: string, argument: string | null): string | undefined {
  return INSPECTING.test(name) || (REPORTING.test(name) && argument === null) ? undefined : OTHER_PRAGMA;
}

/** Judges the reads in an agent's SQL, and refuses all else. With `onlyTable`, no other table may be read. */
export function readJudge(visible: VisibleSchema, sql: AgentSql, onlyTable?: Table): Judge {
  const { hidden, schema } = visible;
  const narrowed = hidden.any || onlyTable !== undefined;
  // SQLite does not tell the authorizer about the columns that these read.
  const unreported = narrowed &&
    sql.words.find((word, i, words) =>
      word === "natural" || (word === "using" && words[i + 1] === "(") ||
      (word === "indexed" && words[i + 1] === "by") ||
      (word === "explain" && i === 0)
    );
  if (unreported) {
    const advice =
      "is not available while part of the database is out of reach. Leave it out, and write joins with ON.";
    throw new Rejection("not_permitted", `${unreported.toUpperCase()} ${advice}`);
  }

  checkTrustedNames(sql.words.map((word) => /^[().]$/.test(unquote(word)) ? word : unquote(word)), visible.access);

  return (operation) => {
    const { action, subject, detail, via } = operation;
    const isTrusted = hidden.isTrustedRead(operation, sql.names);
    if (via !== null && !isTrusted && hidden.forbidsReading(via, null, sql.names)) return OUT_OF_REACH;
    switch (action) {
      case constants.SQLITE_SELECT:
      case constants.SQLITE_RECURSIVE:
        return undefined;
      case constants.SQLITE_FUNCTION:
        return /^(load_extension|fts3_tokenizer|optimize)$/i.test(detail ?? "") ? READS_ONLY : undefined;
      case constants.SQLITE_PRAGMA:
        return judgePragma(subject, detail) ?? (narrowed && !NEEDED_BY_FTS.test(subject) ? OUT_OF_REACH : undefined);
      case constants.SQLITE_READ:
        if (!narrowed) return undefined;
        if (!isTrusted && hidden.forbidsReading(subject, detail, sql.names)) return OUT_OF_REACH;
        return onlyTable && fold(subject) !== fold(onlyTable.name) && (schema.find(subject) || isInternal(subject))
          ? OWN_TABLE_ONLY
          : undefined;
      default:
        return READS_ONLY;
    }
  };
}

/** Runs `work`, which prepares `sql`, under `readJudge`. */
export function guardReads<T>(visible: VisibleSchema, sql: AgentSql, onlyTable: Table | undefined, work: () => T): T {
  return visible.connection.judged(readJudge(visible, sql, onlyTable), work);
}
