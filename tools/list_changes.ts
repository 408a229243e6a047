import { refuse } from "../auth/refusal.ts";
import { flag, offset, row, table } from "./schema/fields.ts";
import { defineTool } from "./tool.ts";

const UNCLEAR = refuse("invalid_arguments", "Give table together with key, or requests, or neither.");

export const listChanges = defineTool({
  name: "list_changes",
  title: "List changes",
  description: "List the recent changes that can be undone, newest first, each with its undo_id.",
  scope: "db:read",
  input: {
    offset,
    requests: flag.describe("List your own requests instead, with their state and the human's note"),
    table: table.optional(),
    key: row.optional().describe("With table: only changes to this row"),
  },
  output: {},
  action: ({ offset, requests, table, key }) => ({
    summary: requests ? "List the requests" : "List the changes",
    async run(permit) {
      if (!table !== !key || (requests && table)) return UNCLEAR;
      return await (requests ? permit.requests(offset) : permit.changes(offset, key && { table: table!, key }));
    },
  }),
});
