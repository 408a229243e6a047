import type { Limits, Page, Query } from "../database.ts";
import { forbidden } from "../rejection.ts";
import { startPage } from "../reply.ts";
import { guardReads, READS_ONLY } from "./read_guard.ts";
import { parseStatement } from "./sql_text.ts";
import type { VisibleSchema } from "./visible_schema.ts";

export function runQuery(visible: VisibleSchema, request: Query, limits: Limits): Page {
  const { sql, params, offset } = request;
  const { connection } = visible;
  const query = parseStatement(sql, params);
  const { text, strict, words: [verb], values } = query;
  return guardReads(visible, query, undefined, () => {
    if (strict !== text) connection.prepare(strict);
    const columns = connection.prepare(text).columns().map(({ name }) => name);
    // VACUUM is the one statement that tells the authorizer nothing. Unlike every read, it has no columns.
    if (columns.length === 0) forbidden(READS_ONLY);
    const { page, add } = startPage(columns, request, limits);
    try {
      if (verb === "pragma" || verb === "explain") connection.eachDirectly(text, values, offset, add);
      else connection.each({ sql: text, width: columns.length, values, offset }, add);
    } catch (error) {
      // Only nesting needs the collation of every column, which may be one that the owner's application supplies.
      if (!(error as Error).message.startsWith("no such collation")) throw error;
      connection.eachDirectly(text, values, offset, add);
    }
    return page;
  });
}
