import * as z from "zod";
import { summarizeInsertion } from "../auth/changes/summary.ts";
import { INTEGER, list, OBJECTS, table, values } from "./schema/fields.ts";
import { defineTool } from "./tool.ts";

const MAX_ROWS = 10_000;

export const insertRows = defineTool({
  name: "insert_rows",
  title: "Insert rows",
  description: "Add up to 10,000 rows to one table, all or none, with no confirmation. It never replaces a row.",
  scope: "db:write",
  input: {
    table,
    columns: list(z.string(), 2000),
    rows: list(values, MAX_ROWS).describe("Each row is an array, in the order of columns"),
  },
  output: { inserted: INTEGER, keys: OBJECTS },
  action: (insertion) => ({
    summary: summarizeInsertion(insertion),
    async run(permit) {
      const reply = await permit.insert(insertion);
      if (!reply.ok) return reply;
      const { inserted, keys, undo_id } = reply.value;
      return { ok: true, value: { inserted, keys, truncated: keys.length < inserted || undefined, undo_id } };
    },
  }),
});
