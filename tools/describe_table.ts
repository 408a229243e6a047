import { showName } from "../auth/changes/summary.ts";
import { OBJECTS, table } from "./schema/fields.ts";
import { defineTool } from "./tool.ts";

export const describeTable = defineTool({
  name: "describe_table",
  title: "Describe a table",
  description: "Show a table's or view's columns, keys, foreign keys both ways, indexes and triggers.",
  scope: "db:read",
  input: { table },
  output: { columns: OBJECTS },
  action: ({ table }) => ({ summary: `Describe ${showName(table)}`, run: (permit) => permit.describe(table) }),
});
