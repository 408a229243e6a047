import { offset, params, sql, STRING } from "./schema/fields.ts";
import { endWith } from "../auth/summary.ts";
import { defineTool } from "./tool.ts";

export const runQuery = defineTool({
  name: "run_query",
  title: "Run a query",
  description: "Run one read-only SQLite statement. Rows are arrays. If truncated, repeat with offset=next_offset, " +
    'or aggregate. Values that JSON cannot carry are tagged, in and out: {"integer":"9007199254740993"}, ' +
    '{"real":"1e300"}, {"blob":"base64"}.',
  scope: "db:read",
  input: { sql, params, offset },
  output: {
    columns: { type: "array", items: STRING },
    rows: { type: "array", items: { type: "array", items: {} } },
    truncated: { type: "boolean" },
  },
  action: (args, bench) => ({
    summary: endWith("Read:", args.sql),
    sql: args.sql,
    run: (permit) => bench.run({ op: "query", ...args }, permit),
  }),
});
