import { effectOn } from "../auth/changes/summary.ts";
import { CONFIRMED, INTEGER, params, row, table, where } from "./schema/fields.ts";
import { defineTool } from "./tool.ts";

export const updateRows = defineTool({
  name: "update_rows",
  title: "Update rows",
  description: "Set columns of the matching rows to literal values, once the human confirms. " +
    "For expressions, or different values for different rows, use apply_changes. Also needs db:write.",
  scope: "db:delete",
  input: { table, set: row.refine((set) => Object.keys(set).length > 0, "Name at least one column."), where, params },
  output: { updated: INTEGER, ...CONFIRMED },
  action: (args) => ({
    alsoNeeds: ["db:write" as const],
    proposal: { statements: [{ kind: "update" as const, ...args }] },
    headline: (effect) => ({ updated: effectOn(effect, args.table).updated }),
  }),
});
