import type { KeptCopy } from "../../database.ts";
import { quoteName } from "../sql_text.ts";
import { readKept, readTuples } from "./kept_copy.ts";

/** The kept rows as a script for the owner to edit and run. It checks nothing, so it works whatever has changed. */
export function* exportSql(kept: KeptCopy): Generator<string> {
  const copy = readKept(kept.manifest);
  const dropped = copy.schema.filter(({ after }) => after === undefined);
  yield "-- Rows as they were before the change. Running this fires triggers, and leaves rows that the change added.";
  yield "PRAGMA foreign_keys = OFF;\nBEGIN;";
  for (const { type, beforeSql } of dropped) if (type === "table") yield `${beforeSql};`;
  for (const part of kept.parts()) {
    const { table, kind, before, after } = readTuples(copy, part);
    if (before === undefined) continue;
    const layout = copy.tables[table]!;
    const name = quoteName(layout.before!);
    const columns = layout.columns.flatMap((column, i) =>
      column.before === undefined ? [] : { ...column, name: quoteName(column.before), i }
    );
    const cell = (row: string, i: number): string => `${row}.column${i + 1}`;
    if (kind === "deleted") {
      const value = ({ name: column, implicit, i }: (typeof columns)[number]): string =>
        implicit ? `iif(${cell("v", i)} IN (SELECT ${column} FROM ${name}), NULL, ${cell("v", i)})` : cell("v", i);
      yield `INSERT OR ABORT INTO ${name} (${columns.map(({ name }) => name)}) SELECT ${
        columns.map(value)
      } FROM (VALUES ${before}) AS v;`;
      continue;
    }
    // Only the cells that the change altered go back. Format 1 does not say which those are.
    const numbered = (rows: string): string => `(SELECT row_number() OVER () AS n, * FROM (VALUES ${rows}))`;
    const set = columns.filter(({ implicit, i }) => !implicit || layout.key.includes(i))
      .map(({ name, i }) =>
        `${name} = ${after ? `iif(${cell("v", i)} IS ${cell("w", i)}, t.${name}, ${cell("v", i)})` : cell("v", i)}`
      );
    const found = layout.key.map((i) => `t.${quoteName(layout.columns[i]!.before!)} = ${cell(after ? "w" : "v", i)}`);
    const from = after ? `${numbered(before)} AS v JOIN ${numbered(after)} AS w USING (n)` : `(VALUES ${before}) AS v`;
    yield `UPDATE ${name} AS t SET ${set} FROM ${from} WHERE ${found.join(" AND ")};`;
  }
  for (const { type, beforeSql } of dropped) if (type !== "table") yield `${beforeSql};`;
  yield "COMMIT;";
}
