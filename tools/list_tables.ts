import * as z from "zod";
import { endWith } from "../auth/changes/summary.ts";
import { INTEGER, OBJECTS, offset } from "./schema/fields.ts";
import { defineTool } from "./tool.ts";

export const listTables = defineTool({
  name: "list_tables",
  title: "List tables",
  description: "List tables and views with row counts. at_least marks a count that was not finished.",
  scope: "db:read",
  input: { offset, search: z.string().max(200).optional().describe("Text in a table or column name. Adds columns") },
  output: { tables: OBJECTS, total: INTEGER },
  action: ({ offset, search }) => ({
    summary: search ? endWith("Search the tables for:", search) : "List the tables",
    run: (permit) => permit.list(offset, search),
  }),
});
