/**
 * A rehearsal holds the file's one write lock, and an index or a dropped column works through a whole table. So if the
 * table is big and no row would change, the rehearsal runs on an empty copy of the schema, and the file is only read.
 */
import { BIG_ROWS, notRehearsedOn } from "../../change/statements.ts";
import type { Changed, Statement } from "../../database.ts";
import { Connection } from "../connection.ts";
import type { Table } from "../schema.ts";
import { fold, plainWords, quoteName } from "../sql_text.ts";
import { VisibleSchema } from "../visible_schema.ts";
import { inMain } from "./shape.ts";

const WRITES_NO_ROW = /^(create (unique )?index|drop index|alter table) /;
const WORKS_THROUGH = /^create |^alter table .* drop /s;

function bigTablesIn({ connection, schema }: VisibleSchema, statements: Statement[]): Table[] {
  const words = statements.map((statement) => statement.kind === "sql" ? plainWords(statement.sql) : []);
  if (!words.every((statement) => WRITES_NO_ROW.test(statement.join(" ")))) return [];
  const named = new Set(words.filter((statement) => WORKS_THROUGH.test(statement.join(" "))).flat());
  return schema.tables.filter(({ name, kind }) =>
    kind === "table" && named.has(fold(name)) &&
    connection.first(`SELECT 1 FROM ${inMain(name)} LIMIT 1 OFFSET ${BIG_ROWS}`)
  );
}

/** Returns nothing if the change needs an ordinary rehearsal, which is also what reports its errors. */
export function describe(
  visible: VisibleSchema,
  statements: Statement[],
  rehearse: (empty: VisibleSchema) => Changed,
): Changed | undefined {
  const { connection, schema, access } = visible;
  const big = bigTablesIn(visible, statements);
  if (big.length === 0) return undefined;
  const empty = new Connection(":memory:", 0);
  let changed: Changed;
  try {
    changed = empty.transaction("rehearse", () => {
      for (const { name, sql } of schema.definitions) if (!schema.find(name)?.owner) empty.prepare(sql).run();
      return rehearse(new VisibleSchema(empty, access));
    });
  } catch {
    return undefined;
  } finally {
    empty.close();
  }
  const losesValues = changed.manifest.tables.some(({ before: table, columns }) =>
    columns.some(({ before, after }) =>
      table !== undefined && before !== undefined && after === undefined &&
      connection.first(`SELECT 1 FROM ${inMain(table)} WHERE ${quoteName(before)} NOTNULL`)
    )
  );
  return losesValues ? undefined : {
    ...changed,
    effect: { ...changed.effect, unrehearsed: "described" },
    warnings: [
      notRehearsedOn(big.map(({ name }) => name)),
      "No other program can write to the database while it runs.",
      ...changed.warnings,
    ],
  };
}
