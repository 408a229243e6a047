import { INTEGER, row, table } from "./schema/fields.ts";
import { endWith, nameOf } from "../auth/summary.ts";
import { defineTool } from "./tool.ts";

export const insertRow = defineTool({
  name: "insert_row",
  title: "Insert a row",
  description: "Add one row and return its id. It never replaces a row.",
  scope: "db:write",
  input: { table, data: row },
  output: { inserted: INTEGER },
  action: (args, bench) => ({
    summary: endWith(
      `Insert 1 row into ${nameOf(args.table)} with`,
      Object.keys(args.data).map(nameOf).join(", ") || "defaults",
    ),
    run: (permit) => bench.run({ op: "insert", ...args, mayRead: permit.mayRead }, permit),
  }),
});
