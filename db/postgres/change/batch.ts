/** One UPDATE or DELETE, a few rows at a time. */
import { NEEDS_A_KEY, notForBatches, readRowStatement, type RowStatement } from "../../change/batch_sql.ts";
import type { Cell } from "../../change/parts.ts";
import type { KeyRange, Statement } from "../../database.ts";
import { invalid } from "../../rejection.ts";
import type { Text } from "../connection.ts";
import type { Guard } from "../guard.ts";
import { parseStatement, quoteName, withUsedValues } from "../sql_text.ts";
import { textOf } from "../values.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { arrayOf, hasKeyIn } from "./conditions.ts";
import { readable, reading } from "./rows.ts";

type Parsed = RowStatement & { values: Text[]; key: string[]; types: string[] };

async function parse(visible: VisibleSchema, statement: Statement): Promise<Parsed> {
  const { text, tokens, values } = statement.kind === "sql"
    ? parseStatement(statement.sql, statement.params)
    : notForBatches();
  const parts = readRowStatement(text, tokens) ?? notForBatches();
  const table = await visible.writableTable(parts.schema ? `${parts.schema}.${parts.table}` : parts.table);
  const key = table.key.map((name) => readable(table).find((column) => column.name === name) ?? invalid(NEEDS_A_KEY));
  if (key.length === 0) invalid(NEEDS_A_KEY);
  const names = key.map(({ name }) => `${parts.alias}.${quoteName(name)}`);
  return { ...parts, values, key: names, types: key.map(({ type }) => type) };
}

export async function restrict(visible: VisibleSchema, statement: Statement, keys: Cell[][]): Promise<Statement> {
  const { key, types, values, restrictedTo } = await parse(visible, statement);
  const arrays = key.map((_, i) => arrayOf(keys.map((cells) => cells[i]!)));
  return { kind: "sql", sql: restrictedTo(hasKeyIn(key, types, values.length + 1)), params: [...values, ...arrays] };
}

export async function nextKeys(
  visible: VisibleSchema,
  range: KeyRange,
  guard: Guard,
): Promise<Cell[][]> {
  const { statement, after, limit } = range;
  if (statement.kind === "sql") guard.check(statement.sql, visible.access);
  const { key, types, values, candidates } = await parse(visible, statement);
  const onward = after ? `AND (${key}) > (${types.map((type, i) => `$${values.length + i + 1}::${type}`)})` : "";
  const select = withUsedValues(
    `SELECT ${key} FROM ${candidates} ${onward} ORDER BY ${key} LIMIT ${limit}`,
    [...values, ...after?.map(textOf) ?? []],
  );
  const keys: Cell[][] = [];
  await visible.connection.run([reading(select.sql, select.values, 0, (_, cells) => keys.push(cells))]);
  return keys;
}
