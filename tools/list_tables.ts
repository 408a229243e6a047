import { INTEGER, OBJECTS, offset } from "./schema/fields.ts";
import { defineTool } from "./tool.ts";

export const listTables = defineTool({
  name: "list_tables",
  title: "List tables",
  description: "List tables and views with row counts. at_least marks a count that was not finished.",
  scope: "db:read",
  input: { offset },
  output: { tables: OBJECTS, total: INTEGER },
  action: ({ offset }) => ({ summary: "List the tables", run: (permit) => permit.list(offset) }),
});
