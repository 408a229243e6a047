import { effectOn } from "../auth/changes/summary.ts";
import { CONFIRMED, INTEGER, params, table, where } from "./schema/fields.ts";
import { defineTool } from "./tool.ts";

export const deleteRows = defineTool({
  name: "delete_rows",
  title: "Delete rows",
  description:
    "Delete the matching rows of one table, once the human confirms. They are shown the true effect, cascades included.",
  scope: "db:delete",
  input: { table, where, params },
  output: { deleted: INTEGER, ...CONFIRMED },
  action: (args) => ({
    proposal: { statements: [{ kind: "delete" as const, ...args }] },
    headline: (effect) => ({ deleted: effectOn(effect, args.table).deleted }),
  }),
});
