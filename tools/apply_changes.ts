import * as z from "zod";
import { CONFIRMED, count, flag, list, params, script, sql } from "./schema/fields.ts";
import { defineTool } from "./tool.ts";

const MAX_STATEMENTS = 1000;
const MAX_BATCH_ROWS = 100_000;

export const applyChanges = defineTool({
  name: "apply_changes",
  title: "Apply changes",
  description: "Run SQL statements as one transaction, under one confirmation and with one undo. Use it for " +
    "expressions (price * 1.1), upserts, work on several tables, and migrations: INSERT, UPDATE, DELETE, and with " +
    "db:schema CREATE, ALTER, DROP. With db:admin, any other SQL runs unrehearsed. " +
    "Send the whole task in one call. Also needs db:read, db:write.",
  scope: "db:delete",
  input: {
    statements: z.preprocess(
      (given) => Array.isArray(given) && given.length === 0 ? undefined : given,
      list(z.strictObject({ sql, params }), MAX_STATEMENTS).optional(),
    ).optional().describe("One SQL statement each, with no BEGIN or COMMIT"),
    script,
    reason: z.string().trim().min(1).max(2000).describe("Why, in a sentence for the human"),
    dry_run: flag.describe("Only return the effect and sample rows. Nobody is asked"),
    batch_rows: count.refine((rows) => (rows ?? 0) <= MAX_BATCH_ROWS, `It is over ${MAX_BATCH_ROWS}`)
      .describe("For one large UPDATE or DELETE: commit about this many rows at a time, such as 5000"),
  },
  output: { effect: CONFIRMED.effect },
  check({ statements, script }) {
    if (statements && script) return "It takes statements or script, not both.";
    return statements ?? script !== undefined ? undefined : "statements: It is missing or empty, and so is script.";
  },
  action: ({ statements, script, reason, dry_run: dryRun, batch_rows: batchRows }) => ({
    alsoNeeds: ["db:read" as const, "db:write" as const],
    proposal: {
      statements: (statements ?? []).map((statement) => ({ kind: "sql" as const, ...statement })),
      reason,
      batchRows,
    },
    script: statements ? undefined : script,
    dryRun,
  }),
});
