import { CONFIRMED_OUTPUT, destructive } from "./destructive.ts";
import { INTEGER, STRING, table } from "./schema/fields.ts";
import { defineTool } from "./tool.ts";

export const dropTable = defineTool({
  name: "drop_table",
  title: "Drop a table",
  description: "Drop a table with its rows, indexes and triggers, once the human confirms.",
  scope: "db:delete",
  input: { table },
  output: { dropped: STRING, rows_lost: INTEGER, ...CONFIRMED_OUTPUT },
  action: (args, bench) =>
    destructive({ kind: "drop", ...args }, bench, ({ table, deleted }) => ({ dropped: table, rows_lost: deleted })),
});
