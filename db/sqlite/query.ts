import type { Limits, Page, Query } from "../database.ts";
import { forbidden } from "../rejection.ts";
import { startPage } from "../reply.ts";
import type { Judge } from "./connection.ts";
import { guardReads, readJudge, READS_ONLY } from "./read_guard.ts";
import { parseStatement } from "./sql_text.ts";
import type { VisibleSchema } from "./visible_schema.ts";

export function runQuery(visible: VisibleSchema, request: Query, limits: Limits): Page {
  const { sql, params, offset } = request;
  const { connection } = visible;
  const query = parseStatement(sql, params);
  const { text, strict, words: [verb], values } = query;
  const guarded = <T>(work: () => T): T => guardReads(visible, query, undefined, work);
  const columns = guarded(() => {
    if (strict !== text) connection.prepare(strict);
    return connection.prepare(text).columns().map(({ name }) => name);
  });
  // VACUUM is the one statement that tells the authorizer nothing. Unlike every read, it has no columns.
  if (columns.length === 0) forbidden(READS_ONLY);
  const { page, add } = startPage(columns, request, limits);
  const select = { sql: text, width: columns.length, values, offset };
  try {
    guarded(() => {
      if (verb === "pragma" || verb === "explain") connection.eachDirectly(text, values, offset, add);
      else connection.each(select, add);
    });
  } catch (error) {
    // Only nesting needs the collation of every column, which may be one that the owner's application supplies.
    if (!(error as Error).message.startsWith("no such collation")) throw error;
    const judge = readJudge(visible, query);
    // All but the statement's own reads is about the temporary table.
    const own: Judge = (operation) => operation.database === "main" ? judge(operation) : undefined;
    connection.judged(own, () => connection.eachCopied(select, limits.maxRows + 1, add));
  }
  return page;
}
