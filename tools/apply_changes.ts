import * as z from "zod";
import { CONFIRMED, list, params, sql } from "./schema/fields.ts";
import { defineTool } from "./tool.ts";

const MAX_STATEMENTS = 1000;

export const applyChanges = defineTool({
  name: "apply_changes",
  title: "Apply changes",
  description: "Run SQL statements as one transaction, under one confirmation and with one undo. Use it for " +
    "expressions (price * 1.1), upserts, work on several tables, and migrations: INSERT, UPDATE, DELETE, and with " +
    "db:schema CREATE, ALTER, DROP. Send the whole task in one call, with no BEGIN or COMMIT. Also needs db:read, db:write.",
  scope: "db:delete",
  input: {
    statements: list(z.strictObject({ sql, params }), MAX_STATEMENTS).describe("One SQL statement each"),
    reason: z.string().trim().min(1).max(2000).describe("Why, in a sentence for the human"),
  },
  output: CONFIRMED,
  action: ({ statements, reason }) => ({
    alsoNeeds: ["db:read" as const, "db:write" as const],
    proposal: { statements: statements.map((statement) => ({ kind: "sql" as const, ...statement })), reason },
  }),
});
