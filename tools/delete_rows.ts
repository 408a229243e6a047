import { CONFIRMED_OUTPUT, destructive } from "./destructive.ts";
import { INTEGER, params, table, where } from "./schema/fields.ts";
import { defineTool } from "./tool.ts";

export const deleteRows = defineTool({
  name: "delete_rows",
  title: "Delete rows",
  description: "Delete the matching rows, once the human confirms. They are shown the true effect, cascades included.",
  scope: "db:delete",
  input: { table, where, params },
  output: { deleted: INTEGER, ...CONFIRMED_OUTPUT },
  action: (args, bench) => destructive({ kind: "delete", ...args }, bench, ({ deleted }) => ({ deleted })),
});
