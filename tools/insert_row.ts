import { summarizeInsertion } from "../auth/changes/summary.ts";
import { INTEGER, row, table } from "./schema/fields.ts";
import { defineTool } from "./tool.ts";

export const insertRow = defineTool({
  name: "insert_row",
  title: "Insert a row",
  description: "Add one row and return its key. It never replaces a row. For several rows use insert_rows.",
  scope: "db:write",
  input: { table, data: row },
  output: { inserted: INTEGER },
  action: ({ table, data }) => {
    const insertion = { table, columns: Object.keys(data), rows: [Object.values(data)] };
    return {
      summary: summarizeInsertion(insertion),
      async run(permit) {
        const reply = await permit.insert(insertion);
        if (!reply.ok) return reply;
        const { inserted, id, keys: [key], undo_id } = reply.value;
        return { ok: true, value: { inserted, id, key, undo_id } };
      },
    };
  },
});
