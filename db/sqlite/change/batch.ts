/** One UPDATE or DELETE, a few rows at a time. */
import { NEEDS_A_KEY, notForBatches, readRowStatement, type RowStatement } from "../../change/batch_sql.ts";
import { type Cell, readCells } from "../../change/parts.ts";
import type { KeyRange, Statement } from "../../database.ts";
import { invalid } from "../../rejection.ts";
import { guardReads } from "../read_guard.ts";
import { type AgentSql, parseStatement, quoteName, tokenize } from "../sql_text.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { cellOf, literalOf, rowOf } from "./cells.ts";
import { shapeOf } from "./shape.ts";

type Parsed = RowStatement & { sql: AgentSql; key: string[] };

function parse(visible: VisibleSchema, statement: Statement): Parsed {
  const sql = statement.kind === "sql" ? parseStatement(statement.sql, statement.params) : notForBatches();
  const parts = readRowStatement(sql.strict, tokenize(sql.strict)) ?? notForBatches();
  const table = visible.writableTable(parts.table);
  const key = visible.schema.primaryKey(table);
  if (key.length === 0 || key.some((name) => visible.hidden.hasColumn(table.name, name))) invalid(NEEDS_A_KEY);
  const { keyCollations } = shapeOf(visible.connection, visible.schema, table);
  return { ...parts, sql, key: key.map((name, i) => `${parts.alias}.${quoteName(name)}${keyCollations[i] ?? ""}`) };
}

export function restrict(visible: VisibleSchema, statement: Statement, keys: Cell[][]): Statement {
  const { key, restrictedTo } = parse(visible, statement);
  const tuples = keys.map((cells) => key.length > 1 ? `(${cells.map(literalOf)})` : literalOf(cells[0]!));
  return { ...statement, sql: restrictedTo(`(${key}) IN (${key.length > 1 ? "VALUES " : ""}${tuples})`) } as Statement;
}

export function nextKeys(
  visible: VisibleSchema,
  { statement, after, limit }: KeyRange,
): Cell[][] {
  const { sql, key, candidates } = parse(visible, statement);
  const onward = after ? `AND (${key}) > (${after.map(literalOf)})` : "";
  const select = `SELECT ${rowOf(key.map((cell) => cellOf(cell, true, false)))} FROM ${candidates} ${onward}
    ORDER BY ${key} LIMIT ${limit}`;
  // SQLite takes no value past the last parameter that it finds, and this leaves out those of the SET.
  const used = tokenize(select).reduce(
    (last, { text }) => Math.max(last, text[0] === "?" ? Number(text.slice(1)) : 0),
    0,
  );
  const keys: Cell[][] = [];
  guardReads(visible, sql, undefined, () => {
    visible.connection.each<[string]>(
      { sql: select, width: 1, values: sql.values.slice(0, used) },
      ([row]) => void keys.push(readCells(row)),
    );
  });
  return keys.some((cells) => cells.includes("null")) ? invalid(NEEDS_A_KEY) : keys;
}
