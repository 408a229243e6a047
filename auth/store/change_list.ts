/** The changes that wrote, or may have: those whose rows are kept, and those of which only the request is left. */
import type { TableEffect } from "../../db/database.ts";
import { MAY_HAVE_WRITTEN } from "./confirmations.ts";
import { KEPT } from "./copies.ts";
import { anywhere, exactly, inJson } from "./glob.ts";
import type { State } from "./state.ts";

/** What a change must have done to be listed. */
const KINDS = {
  deleted: `counts GLOB '*"deleted":[1-9]*'`,
  updated: `counts GLOB '*"updated":[1-9]*'`,
  inserted: `counts GLOB '*"inserted":[1-9]*'`,
  schema: `instr(counts, '"schema":[{') OR instr(counts, '"dropped":[{')`,
  undo: "undoes NOTNULL",
  lasting: "keptUntil ISNULL",
};

export type ChangeKind = keyof typeof KINDS;
export const CHANGE_KINDS = Object.keys(KINDS) as ChangeKind[];

export interface ChangeFilter {
  kind?: ChangeKind;
  table?: string;
  /** A grant's id, or a part of a name. */
  agent?: string;
  /** A part of the name of a source or a database. */
  source?: string;
  /** An id, or a part of the summary. */
  text?: string;
  since?: Date;
  until?: Date;
}

export interface ListedChange {
  /** That of its copy, or of its request if it has none. */
  id: string;
  at: number;
  agent: string;
  connection: string | null;
  database: string;
  source: string;
  summary: string;
  undoes: string | null;
  keptUntil: number | null;
  tables: TableEffect[];
}

/** A manifest and an effect count rows alike, and name a table in different fields. */
type Counted = Partial<TableEffect> & { before?: string; after?: string; parentOf?: unknown };

const WITH_ROWS = `
  SELECT id, createdAt AS at, agent, connection, database, source, summary, undoes, expiresAt AS keptUntil,
    manifest AS counts FROM copies INDEXED BY copies_by_time WHERE ${KEPT}1`;
const WITHOUT_ROWS = `
  SELECT c.id, coalesce(c.endedAt, c.createdAt) AS at, agent, connection, database, source, summary, NULL AS undoes,
    NULL AS keptUntil, coalesce(result -> 'effect', plan -> 'effect', '{}') AS counts
  FROM confirmations AS c INDEXED BY confirmations_without_rows CROSS JOIN grants AS g ON g.id = connection
  WHERE (preview ISNULL OR c.copy ISNULL) AND ${MAY_HAVE_WRITTEN}
    AND NOT EXISTS (SELECT 1 FROM open_commits WHERE confirmation = c.id AND keeps AND c.copy ISNULL)
    AND NOT EXISTS (SELECT 1 FROM copies WHERE id = c.copy AND ${KEPT}1)`;

function tablesIn(counts: string): TableEffect[] {
  return (JSON.parse(counts).tables as Counted[] ?? []).filter(({ parentOf }) => !parentOf)
    .map(({ table, before, after, deleted = 0, updated = 0, inserted = 0 }) => (
      { table: (table ?? after ?? before)!, deleted, updated, inserted }
    ));
}

/** Newest first. */
export function listChanges(state: State, filter: ChangeFilter, offset: number, limit: number): ListedChange[] {
  const { kind, table, agent, source, text, since, until } = filter;
  const filtered = (changes: string): string =>
    `SELECT * FROM (${changes}) WHERE at >= ?2 AND at < ?3 AND (${kind ? KINDS[kind] : 1})
       AND (?4 ISNULL OR connection = ?4 OR lower(agent) GLOB ?5)
       AND (?6 ISNULL OR lower(iif(source = '', database, source)) GLOB ?6)
       AND (?7 ISNULL OR id = ?7 OR lower(summary) GLOB ?8)
       AND (?9 ISNULL OR (lower(counts) GLOB ?9 AND EXISTS (
         SELECT 1 FROM json_each(counts, '$.tables') WHERE value -> 'parentOf' ISNULL
           AND lower(coalesce(value ->> 'table', value ->> 'after', value ->> 'before')) GLOB ?10
         UNION ALL SELECT 1 FROM json_each(counts, '$.schema')
           WHERE lower(coalesce(value ->> 'table', value ->> 'name', value ->> 'after', value ->> 'before')) GLOB ?10)))`;
  // SQLite merges the two halves as it reads them from their indexes, so a page costs no more than its rows.
  return state.all<Omit<ListedChange, "tables"> & { counts: string }>(
    `${filtered(WITH_ROWS)} UNION ALL ${filtered(WITHOUT_ROWS)} ORDER BY at DESC LIMIT ?11 OFFSET ?12`,
    ...[Date.now(), since?.getTime() ?? 0, until?.getTime() ?? Infinity],
    ...[agent || null, anywhere(agent), anywhere(source), text || null, anywhere(text)],
    ...[inJson(table), exactly(table ?? ""), BigInt(limit), BigInt(offset)],
  ).map(({ counts, ...change }) => ({ ...change, tables: tablesIn(counts) }));
}
