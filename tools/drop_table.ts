import { effectOn } from "../auth/changes/summary.ts";
import { CONFIRMED, INTEGER, STRING, table } from "./schema/fields.ts";
import { defineTool } from "./tool.ts";

export const dropTable = defineTool({
  name: "drop_table",
  title: "Drop a table",
  description: "Drop a table with its rows, indexes and triggers, once the human confirms.",
  scope: "db:delete",
  input: { table },
  output: { dropped: STRING, rows_lost: INTEGER, ...CONFIRMED },
  action: (args) => ({
    proposal: { statements: [{ kind: "drop" as const, ...args }] },
    headline(effect) {
      const { table, deleted } = effectOn(effect, args.table);
      return { dropped: table, rows_lost: deleted };
    },
  }),
});
