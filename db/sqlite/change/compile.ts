/** From one statement of a change to SQL that has been judged and may run. */
import { constants } from "node:sqlite";
import { isFromScript } from "../../change/script.ts";
import {
  BEYOND_REACH,
  checkLiterals,
  notInAChange,
  ONLY_CHANGES,
  requireScope,
  type Words,
} from "../../change/statements.ts";
import type { Statement } from "../../database.ts";
import { forbidden, quoted } from "../../rejection.ts";
import { fromJson, type Stored } from "../../values.ts";
import type { Judge } from "../connection.ts";
import { isInternal } from "../hidden.ts";
import { guardReads, OUT_OF_REACH, readJudge } from "../read_guard.ts";
import { storageOf, type Table } from "../schema.ts";
import { type AgentSql, fold, parsePredicate, parseStatement, plainWords, quoteName } from "../sql_text.ts";
import { IS_STORAGE, type VisibleSchema } from "../visible_schema.ts";
import { inMain } from "./shape.ts";
import { WRITES, type WriteSet, writeSetOf } from "./write_set.ts";

export interface Compiled {
  sql: string;
  values: Stored[];
  words: Words;
  writeSet: WriteSet;
  /** Set if it changes the schema, with the table or view that it alters or drops. */
  schema?: { altered?: Table; dropped?: Table };
  reindexes?: boolean;
  setsCounters?: boolean;
  warnings?: string[];
}

export const HOLDS_NO_ROWS = "That virtual table holds no rows of its own. Change the table that it is built from.";

const SETS_COUNTERS = /^(insert|replace|update|delete) (or \w+ )?(into |from )?(main \. )?sqlite_sequence\b/;

const TEMPORARY: number[] = [
  constants.SQLITE_CREATE_TEMP_INDEX,
  constants.SQLITE_CREATE_TEMP_TABLE,
  constants.SQLITE_CREATE_TEMP_TRIGGER,
  constants.SQLITE_CREATE_TEMP_VIEW,
];
const DROPS: number[] = [constants.SQLITE_DROP_TABLE, constants.SQLITE_DROP_VTABLE, constants.SQLITE_DROP_VIEW];
const ON_A_TABLE: number[] = [
  constants.SQLITE_ALTER_TABLE,
  constants.SQLITE_CREATE_INDEX,
  constants.SQLITE_DROP_INDEX,
  constants.SQLITE_CREATE_TRIGGER,
  constants.SQLITE_DROP_TRIGGER,
];

/** Foreign key checks read and write with no trigger to blame, so the authorizer alone cannot tell them from the SQL. */
function rowsJudge(visible: VisibleSchema, sql: AgentSql): Judge {
  const { hidden, schema } = visible;
  const reads = readJudge(visible, sql);
  const keys = hidden.any && !hidden.appearsIn(sql.text) ? schema.foreignKeys : [];
  const isKeyCheck = (table: string, column: string | null): boolean =>
    keys.some((key) =>
      (key.table === table && (!column || key.columns.includes(column))) ||
      (key.parent === table && (!column || key.parentColumns.includes(column)))
    );
  return (operation) => {
    const { action, subject, database, via } = operation;
    if (database === "temp") return ONLY_CHANGES;
    if (action === constants.SQLITE_READ && via === null && isKeyCheck(subject, operation.detail)) return undefined;
    if (!WRITES.includes(action)) return reads(operation);
    if (hidden.hasTable(subject) && sql.names.has(fold(subject))) return OUT_OF_REACH;
    return isInternal(subject) || schema.find(subject)?.owner ? IS_STORAGE : undefined;
  };
}

function compileRows(visible: VisibleSchema, sql: AgentSql, created: string[], isScript: boolean): Compiled {
  const { hidden, schema } = visible;
  const words = plainWords(sql.text);
  const writeSet = writeSetOf(visible, sql.strict, rowsJudge(visible, sql));
  const [target, writes] = [...writeSet.written].find(([, { direct }]) => direct) ?? [];
  if (!target && writeSet.triggers.length === 0) forbidden(ONLY_CHANGES);
  const after = words.slice(words.indexOf(fold(target?.name ?? ""), words.indexOf("into")) + 1);
  const listed = after[0] === "(" ? after.slice(1, after.indexOf(")")) : undefined;
  // SQLite does not report the columns that an INSERT fills.
  if (hidden.hasColumnAmong(sql.names)) forbidden(OUT_OF_REACH);
  if (target && writes!.inserts && words.includes("into") && !listed && hidden.hasAnyOf(target.name)) {
    forbidden(OUT_OF_REACH);
  }
  const isUpkeep = isScript && !hidden.any && target?.kind === "virtual" && listed?.join() === fold(target.name) &&
    /^\( \S+ \) values \( '(rebuild|optimize|integrity-check)' \)$/.test(after.join(" "));
  if (target?.kind === "virtual" && !created.includes(target.name) && !isUpkeep) {
    const controls = schema.columns(target).filter((column) => column.hidden === 1 && fold(column.name) !== "docid");
    if (storageOf(target) !== "rows") forbidden(HOLDS_NO_ROWS);
    if (controls.some(({ name }) => listed?.includes(fold(name)))) {
      forbidden("A change holds no commands to a search table.");
    }
  }
  return { sql: sql.strict, values: sql.values, words, writeSet, reindexes: isUpkeep && storageOf(target) === "index" };
}

/** A script may say where the ids of an AUTOINCREMENT table go on. */
function compileCounters(visible: VisibleSchema, sql: AgentSql): Compiled {
  requireScope(visible.access, "db:schema");
  const others = rowsJudge(visible, sql);
  const judge: Judge = (operation) => operation.subject === "sqlite_sequence" ? undefined : others(operation);
  const writeSet = writeSetOf(visible, sql.strict, judge);
  return { sql: sql.strict, values: sql.values, words: plainWords(sql.text), writeSet, setsCounters: true };
}

function compileSchema(visible: VisibleSchema, sql: AgentSql): Compiled {
  const { connection, hidden, schema } = visible;
  requireScope(visible.access, "db:schema");
  // A view or trigger is not compiled until it is used, so its text is all there is to judge.
  if (hidden.appearsIn(sql.text) || (hidden.any && [...sql.names].some(isInternal))) forbidden(OUT_OF_REACH);
  const reads = readJudge(visible, sql);
  const touched: Compiled["schema"] = {};
  const writeSet = writeSetOf(visible, sql.text, (operation) => {
    const { action, subject, detail, database } = operation;
    if (TEMPORARY.includes(action) || (action === constants.SQLITE_INSERT && database === "temp")) return ONLY_CHANGES;
    const table = schema.find(DROPS.includes(action) ? subject : ON_A_TABLE.includes(action) ? detail ?? "" : "");
    if (table && hidden.hasTable(table.name)) return OUT_OF_REACH;
    if (table?.owner) return IS_STORAGE;
    if (DROPS.includes(action)) touched.dropped ??= table;
    if (action === constants.SQLITE_ALTER_TABLE) touched.altered = table;
    const isQuery = action === constants.SQLITE_READ && sql.words[0] === "create" && !isInternal(subject);
    return isQuery || action === constants.SQLITE_FUNCTION ? reads(operation) : undefined;
  });
  // The text is stored as it was written. This only finds a mistyped "name" that would pass for a string.
  if (sql.strict !== sql.text) connection.prepare(sql.strict);
  return { sql: sql.text, values: sql.values, words: plainWords(sql.text), writeSet, schema: touched };
}

function compileDescribed(visible: VisibleSchema, statement: Exclude<Statement, { kind: "sql" }>): Compiled {
  const table = visible.writableTable(statement.table);
  const name = inMain(table.name);
  const compiled = (sql: string, values: Stored[]): Compiled => ({
    sql,
    values,
    words: plainWords(sql),
    writeSet: writeSetOf(visible, sql),
  });
  if (statement.kind === "drop") return { ...compiled(`DROP TABLE ${name}`, []), schema: { dropped: table } };
  if (storageOf(table) !== "rows") forbidden(HOLDS_NO_ROWS);
  const predicate = parsePredicate(statement.where, statement.params);
  const { values } = predicate;
  const where = `WHERE (${predicate.strict})`;
  // Judged on its own, because in the real statement its reads cannot be told from those of foreign key checks.
  guardReads(
    visible,
    predicate,
    visible.mayRead ? undefined : table,
    () => visible.connection.prepare(`SELECT 1 FROM ${name} ${where}`),
  );
  if (statement.kind === "delete") return compiled(`DELETE FROM ${name} ${where}`, values);
  const set = visible.writableColumns(table, Object.keys(statement.set))
    .map((column, i) => `${quoteName(column)} = ?${values.length + i + 1}`);
  const columns = visible.columns(table).map(({ name, type }) => ({
    name,
    numeric: /INT|REAL|FLOA|DOUB|NUM|DEC/i.test(type),
  }));
  return {
    warnings: checkLiterals(statement.set, columns),
    ...compiled(`UPDATE ${name} SET ${set} ${where}`, [
      ...values,
      ...Object.values(statement.set).map((value) => fromJson(value)),
    ]),
  };
}

function compileSql(visible: VisibleSchema, sql: AgentSql, statement: Statement, created: string[]): Compiled {
  const [verb, isScript] = [sql.words[0]!, isFromScript(statement)];
  const head = plainWords(sql.text).slice(0, 8).join(" ");
  if (isScript && !visible.hidden.any && SETS_COUNTERS.test(head)) return compileCounters(visible, sql);
  const isQuery = isScript && /^(select|with)$/.test(verb) &&
    !sql.words.some((word) => /^(into|update|delete)$/.test(word));
  if (/^(insert|replace|update|delete|with)$/.test(verb) && !isQuery) {
    return compileRows(visible, sql, created, isScript);
  }
  if (/^(create|alter|drop)$/.test(verb)) return compileSchema(visible, sql);
  if (!isQuery) throw notInAChange(verb, statement);
  const writeSet = writeSetOf(visible, sql.strict, readJudge(visible, sql));
  return { sql: sql.strict, values: [], words: plainWords(sql.text), writeSet };
}

/** SQLite takes a "name" that no column has for text. Real files rely on that, so a script gets a warning for it. */
function compileGiven(visible: VisibleSchema, statement: Statement & { kind: "sql" }, created: string[]): Compiled {
  for (const scope of ["db:read", "db:write"]) requireScope(visible.access, scope);
  const sql = parseStatement(statement.sql, statement.params);
  try {
    return compileSql(visible, sql, statement, created);
  } catch (error) {
    const name = /^no such column: (.*)/s.exec((error as Error).message)?.[1];
    if (!isFromScript(statement) || name === undefined || sql.strict === sql.text) throw error;
    const warning = `Line ${statement.line}: there is no column ${quoted(name)}, so SQLite takes that for text.`;
    return { ...compileSql(visible, { ...sql, strict: sql.text }, statement, created), warnings: [warning] };
  }
}

/** `created` names the tables that earlier statements of the change have made. */
export function compile(visible: VisibleSchema, statement: Statement, created: string[]): Compiled {
  const compiled = statement.kind === "sql"
    ? compileGiven(visible, statement, created)
    : compileDescribed(visible, statement);
  const { dropped } = compiled.schema ?? {};
  if (dropped && visible.hidden.hasAnyOf(dropped.name)) forbidden(BEYOND_REACH);
  return compiled;
}
