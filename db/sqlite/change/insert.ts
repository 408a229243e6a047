import { constants } from "node:sqlite";
import type { Effect, Jobs, Value } from "../process/protocol.ts";
import { writeSetOf } from "./write_set.ts";
import { Rejection } from "../../rejection.ts";
import { storageOf } from "../schema.ts";
import { quoteName } from "../sql_text.ts";
import { HOLDS_NO_ROWS } from "./statement.ts";
import { fromJson, toJsonWithin } from "../values.ts";
import type { VisibleSchema } from "../visible_schema.ts";

const MAX_KEY_BYTES = 2000;

type Insertion = { inserted: number; id: Value | Record<string, Value> };

export function insertRow(view: VisibleSchema, job: Jobs["insert"]): { result: Insertion; effect: Effect } {
  const { connection, schema, hidden } = view;
  const table = view.writableTable(job.table, job.mayRead);
  if (storageOf(table) === "index") throw new Rejection("not_permitted", HOLDS_NO_ROWS);
  const columns = view.writableColumns(table, Object.keys(job.data), job.mayRead);
  const into = `INTO main.${quoteName(table.name)} ` +
    (columns.length ? `(${columns.map(quoteName)}) VALUES (${columns.map(() => "?")})` : "DEFAULT VALUES");

  const reach = writeSetOf(view, `INSERT ${into}`);
  if ([...reach.written.values()].some((actions) => actions.has(constants.SQLITE_DELETE))) {
    throw new Rejection(
      "not_permitted",
      "Inserting there can delete rows, which db:write never does. Ask the owner to add the row.",
    );
  }
  // OR ABORT overrules every conflict rule, in triggers too. That would break a harmless OR IGNORE, so use it only
  // where there is a REPLACE to overrule.
  const insert = `INSERT ${reach.replaces ? "OR ABORT " : ""}${into}`;
  const key = schema.primaryKey(table);
  const returning = table.withoutRowid ? ` RETURNING ${key.map(quoteName)}` : "";
  const returned = connection.first(insert + returning, ...Object.values(job.data).map(fromJson)) ?? [];
  const [changes, rowid] = connection.first<[bigint, bigint]>("SELECT changes(), last_insert_rowid()")!;
  if (changes === 0n) {
    throw new Rejection(
      "sql_error",
      "A conflict rule or trigger of the table skipped this row. Check for a duplicate key.",
    );
  }

  const parts = (table.withoutRowid ? returned : [rowid]).map((value) => toJsonWithin(value, MAX_KEY_BYTES));
  const id = parts.length === 1 ? parts[0]! : Object.fromEntries(key.map((name, i) => [name, parts[i]!]));
  const others = [...reach.written.keys()].filter((other) => other !== table).map(({ name }) => name);
  return {
    result: { inserted: 1, id: key.some((name) => hidden.hasColumn(table.name, name)) ? null : id },
    effect: {
      tables: [{ table: table.name, deleted: 0, updated: 0, inserted: 1 }],
      uncounted: others.length ? others : undefined,
    },
  };
}
