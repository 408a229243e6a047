/** A read is one round trip: a read-only transaction, one page from a cursor, a rollback and a reset of the session. */
import type { Limits, Page, Query } from "../database.ts";
import { forbidden } from "../rejection.ts";
import { startPage } from "../reply.ts";
import { jsonBytes } from "../values.ts";
import { type Connection, RESET, type Step } from "./connection.ts";
import { READS_ONLY } from "./guard.ts";
import { MAY_HIDE_ROWS, probeRowSecurity } from "./row_security.ts";
import { parseStatement } from "./sql_text.ts";
import { toStored } from "./values.ts";

/** Past this much that the page has no room for, a new connection is cheaper than the rest of the rows. */
const MAX_SURPLUS = 1_000_000;
const ENOUGH = Symbol("enough");

/** No rows, or what an aggregate makes of none. */
function looksEmpty({ rows }: Page): boolean {
  return rows.length < 2 && rows.flat().every((value) => value === null || value === 0 || value === false);
}

/** `begin` starts the transaction, and is empty if the caller has done so. */
export async function runQuery(connection: Connection, begin: Step[], query: Query, limits: Limits): Promise<Page> {
  const { text, values, words, tokens } = parseStatement(query.sql, query.params);
  const verb = words.find((word) => word !== "(") ?? "";
  if (!/^(select|with|values|table|explain|show)$/.test(verb)) forbidden(READS_ONLY);
  // A cursor cannot hold these. Their rows are few.
  const isUtility = verb === "explain" || verb === "show";
  if (verb === "explain" && words.some((word) => /^(create|into|refresh|declare|execute)$/.test(word))) {
    forbidden(READS_ONLY);
  }

  let reply: ReturnType<typeof startPage> | undefined;
  let skipped = isUtility ? query.offset : 0, surplus = 0;
  const reader: Omit<Step, "sql"> = {
    onFields: (fields) => reply = startPage(fields.map(({ name }) => name), query, limits),
    onRow(row, fields) {
      if (skipped-- > 0) return;
      if (!reply!.page.truncated) reply!.add(row.map((cell, i) => toStored(cell, fields[i]!.dataTypeID)));
      else if ((surplus += row.reduce((sum, cell) => sum + (cell?.length ?? 0), 0)) > MAX_SURPLUS) throw ENOUGH;
    },
  };
  const steps: Step[] = isUtility ? [{ sql: text, values, ...reader }] : [
    { sql: `DECLARE page NO SCROLL CURSOR FOR ${text}`, values },
    ...query.offset > 0 ? [{ sql: `MOVE ${Math.min(query.offset, 2 ** 31 - 1)} IN page` }] : [],
    { sql: `FETCH ${Math.min(query.limit ?? Infinity, limits.maxRows) + 1} FROM page`, ...reader },
  ];
  let hasPolicies = false;
  try {
    await connection.run([...begin, ...steps, ...probeRowSecurity(tokens, () => hasPolicies = true), ...RESET]);
  } catch (error) {
    if (error !== ENOUGH) throw error;
  }
  const page = reply?.page ?? forbidden(READS_ONLY);
  if (!hasPolicies || !looksEmpty(page)) return page;
  const noted = { ...page, note: MAY_HIDE_ROWS };
  return jsonBytes(noted) <= limits.maxBytes ? noted : page;
}
