import * as z from "zod";
import { CONFIRMED } from "./schema/fields.ts";
import { defineTool } from "./tool.ts";

export const undo = defineTool({
  name: "undo",
  title: "Undo a change",
  description: "Reverse one insert, update, delete or migration, once the human confirms. " +
    "It refuses rather than overwrite later work. Also needs db:read, db:write.",
  scope: "db:delete",
  input: { undo_id: z.string().trim().max(120).describe("From the change's result, or list_changes") },
  output: CONFIRMED,
  action: ({ undo_id }) => ({ alsoNeeds: ["db:read" as const, "db:write" as const], proposal: { undoId: undo_id } }),
});
