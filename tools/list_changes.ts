import { OBJECTS, offset } from "./schema/fields.ts";
import { defineTool } from "./tool.ts";

export const listChanges = defineTool({
  name: "list_changes",
  title: "List changes",
  description: "List the recent changes that can be undone, newest first, each with its undo_id.",
  scope: "db:read",
  input: { offset },
  output: { changes: OBJECTS },
  action: ({ offset }) => ({ summary: "List the changes", run: (permit) => permit.changes(offset) }),
});
