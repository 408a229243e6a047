import { endWith } from "../auth/changes/summary.ts";
import { count, offset, params, sql, STRING } from "./schema/fields.ts";
import { defineTool } from "./tool.ts";

export const runQuery = defineTool({
  name: "run_query",
  title: "Run a query",
  description: "Run one read-only SQL statement. Rows are arrays. If truncated, repeat with offset=next_offset, " +
    'or aggregate. Values that JSON cannot carry are tagged, in and out: {"integer":"9007199254740993"}, ' +
    '{"real":"1e300"}, {"blob":"base64"}.',
  scope: "db:read",
  input: {
    sql,
    params,
    offset,
    limit: count.describe("At most this many rows"),
    cell_bytes: count.describe("Cut longer values to this size"),
  },
  output: {
    columns: { type: "array", items: STRING },
    rows: { type: "array", items: { type: "array", items: {} } },
    truncated: { type: "boolean" },
  },
  action: (query) => ({ summary: endWith("Read:", query.sql), sql: query.sql, run: (permit) => permit.query(query) }),
});
