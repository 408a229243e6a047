import { readHeader, readRows } from "../../change/parts.ts";
import type { Cell } from "../../change/parts.ts";
import type { KeptCopy } from "../../database.ts";
import { quoteName, quoteText } from "../sql_text.ts";
import { textOf } from "../values.ts";
import { inOrder } from "../change/definitions.ts";
import { type KeptLayout, readKept } from "../change/layout.ts";

const literalOf = (cell: Cell): string => quoteText(textOf(cell));

function* rowsOf({ was, columns, key, keyed }: KeptLayout, part: string): Generator<string> {
  const name = (i: number): string => quoteName(columns[i]!.before!);
  const stored = [...columns.keys()].filter((i) => columns[i]!.was?.generated === false);
  for (const { before, after } of readRows(part)) {
    if (!before) continue;
    if (!after) {
      const values = stored.map((i) => literalOf(before[i]!));
      yield `INSERT INTO ${was!.sql} (${stored.map(name)}) OVERRIDING SYSTEM VALUE VALUES (${values});`;
      continue;
    }
    // Only the cells that the change altered go back.
    const set = stored.filter((i) => before[i] !== after[i]).map((i) => `${name(i)} = ${literalOf(before[i]!)}`);
    const alike = key.map((i) => `${literalOf(after[i]!)}::${columns[i]!.was!.type}`);
    const found = keyed
      ? key.map((i) => `${name(i)} = ${literalOf(after[i]!)}`).join(" AND ")
      : `(tableoid, ctid) = (SELECT tableoid, ctid FROM ${was!.sql} WHERE ROW(${
        key.map(name)
      })::text = ROW(${alike})::text LIMIT 1)`;
    if (set.length > 0) yield `UPDATE ${was!.sql} SET ${set.join(", ")} WHERE ${found};`;
  }
}

/** The kept rows as a script for the owner to edit and run. It checks nothing, so it works whatever has changed. */
export function* exportSql(kept: KeptCopy): Generator<string> {
  const manifest = readKept(kept);
  const layouts: KeptLayout[] = manifest.tables;
  yield "-- Rows as they were before the change. Running this fires triggers, and leaves rows that the change added.";
  yield "-- Foreign keys stay on, so the statements may need another order.";
  yield "BEGIN;\nSET CONSTRAINTS ALL DEFERRED;";
  const dropped = inOrder(manifest.engine.postgres.flatMap(({ before, after }) => after ? [] : before!));
  for (const { make } of dropped.filter(({ rank }) => rank < 0)) yield `${make};`;
  for (const { was, is, columns } of layouts.filter(({ was }) => was)) {
    const lost = columns.filter((column) => !column.is).map((column) => column.was!.definition);
    if (!is) yield `CREATE TABLE ${was!.sql} (${lost.join(", ")});`;
    else for (const definition of lost) yield `ALTER TABLE ${was!.sql} ADD ${definition};`;
  }
  // Rows come back before the updates that may point at them again.
  for (const kind of ["deleted", "updated"]) {
    for (const part of kept.parts()) {
      const header = readHeader(part);
      if (header.kind === kind) yield* rowsOf(layouts[header.table]!, part);
    }
  }
  yield "SET CONSTRAINTS ALL IMMEDIATE;";
  for (const { make, resume } of dropped.filter(({ rank }) => rank >= 0)) {
    yield resume ? `${make};\n${resume};` : `${make};`;
  }
  yield "COMMIT;";
}
