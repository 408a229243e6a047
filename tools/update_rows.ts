import { CONFIRMED_OUTPUT, destructive } from "./destructive.ts";
import { INTEGER, params, row, table, where } from "./schema/fields.ts";
import { defineTool } from "./tool.ts";

export const updateRows = defineTool({
  name: "update_rows",
  title: "Update rows",
  description: "Set columns of the matching rows to plain values, once the human confirms. Also needs db:write.",
  scope: "db:delete",
  input: { table, set: row.refine((set) => Object.keys(set).length > 0, "Name at least one column."), where, params },
  output: { updated: INTEGER, ...CONFIRMED_OUTPUT },
  action: (args, bench) => ({
    alsoNeeds: "db:write" as const,
    ...destructive({ kind: "update", ...args }, bench, ({ updated }) => ({ updated })),
  }),
});
