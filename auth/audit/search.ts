/** Finding records, for `audit` and the console. A record that is damaged is named, and stops nothing. */
import * as z from "zod";
import { anywhere, exactly, inJson } from "../store/glob.ts";
import type { State } from "../store/state.ts";
import { ERASED } from "./erasure.ts";
import type { AuditRecord } from "./record.ts";

/** How many records one query looks through, so that a search can stop between two. */
const WINDOW = 20_000;
export const ACTIVITY_RECORDS = 100_000;
const ROWS_AT_ONCE = 200;
/** A shorter text would be found by chance in ids and hashes. */
const MIN_ID_LENGTH = 8;
/** These refusals are the usual way to a grant or a change. */
export const STEPS = ["authorization_required", "confirmation_required", "confirmation_pending", "in_progress"];

/** Case never matters. */
export interface Filter {
  /** A grant's id or an agent's name. If no agent has that name, a part of one. */
  agent?: string;
  /** A tool, or an event that is no call. */
  tool?: string;
  table?: string;
  /** A refusal code, "allowed", or "refused" for every code. */
  verdict?: string;
  /** A source. If none has that name, a part of the name of one or of a database. */
  source?: string;
  since?: Date;
  until?: Date;
  /** Looked for in the values of the record. */
  text?: string;
}

export type Found = AuditRecord | { seq: number; damaged: true };

const text = z.string().optional();
const objects = z.array(z.looseObject({ type: z.string(), name: z.string() })).optional();
const count = z.number();
const readable = z.looseObject({
  time: z.iso.datetime(),
  event: z.string(),
  ...{ agent: text, connection: text, database: text, source: text, tool: text, summary: text, sql: text },
  ...{ verdict: text, outcome: text, by: text, granted_by: text, undo_id: text },
  confirmed_by: z.array(z.string()).optional(),
  skipped: count.optional(),
  effect: z.looseObject({
    tables: z.array(z.looseObject({ table: z.string(), deleted: count, updated: count, inserted: count })),
    uncounted: z.array(z.string()).optional(),
    ...{ dropped: objects, broken: objects, schema: objects },
  }).optional(),
});

/** A read names its tables in its SQL only, so a table is looked for as a whole word. */
function concerns(record: AuditRecord, table: string): boolean {
  const { tables = [], schema = [] } = record.effect ?? {};
  const names = [...tables.map(({ table }) => table), ...schema.map(({ name }) => name)];
  const word = new RegExp(`(?<![\\p{L}\\p{N}_])${RegExp.escape(table)}(?![\\p{L}\\p{N}_])`, "iu");
  return names.some((name) => name.toLowerCase() === table.toLowerCase()) ||
    (record.tool !== undefined && word.test(`${record.summary} ${record.sql ?? ""}`));
}

function valuesOf(value: unknown): string[] {
  return typeof value === "string"
    ? [value]
    : typeof value === "object" && value
    ? Object.values(value).flatMap(valuesOf)
    : [];
}

function mentions(record: AuditRecord, text: string): boolean {
  const { agent, source, database, event, tool, summary, sql, effect, verdict, outcome, scope } = record;
  const people = [record.by, record.granted_by, record.confirmed_by, record.for, record.person];
  const words = [agent, source ?? database, event, tool, summary, sql, effect, verdict, outcome, scope, people];
  const wanted = new RegExp(RegExp.escape(text.normalize()), "iu");
  return valuesOf(text.length < MIN_ID_LENGTH ? words : record).some((value) => wanted.test(value));
}

/** A whole name finds only its own records, though it may be a part of other names. */
function patternOf(state: State, column: "agent" | "source", name: string | undefined): string | null {
  const isWhole = name && state.get(`SELECT 1 FROM grants WHERE lower(${column}) GLOB ?`, exactly(name));
  return isWhole ? exactly(name) : anywhere(name);
}

function read(seq: number, line: string | null): Found {
  const { data } = readable.safeParse(line && JSON.parse(line));
  if (!data) return { seq, damaged: true };
  const record = { ...data as unknown as AuditRecord, seq };
  for (const field of ["agent", "tool", "summary", "sql"] as const) if (record.erased?.[field]) record[field] = ERASED;
  return record;
}

export function recordAt(state: State, seq: number): Found | undefined {
  const sql = "SELECT iif(json_valid(record), record) AS line FROM audit WHERE seq = ?";
  const row = state.get<{ line: string | null }>(sql, seq);
  return row && read(seq, row.line);
}

/**
 * Newest first, from before `before`. An intent is listed only if no later record says how it ended. `next` is where
 * to go on from, if `limit` or the `deadline` came before the first record.
 */
export function search(
  state: State,
  filter: Filter,
  limit: number,
  before: number,
  deadline: number = Infinity,
): { found: Found[]; next?: number } {
  const { agent, tool, table, verdict, source, since, until, text } = filter;
  const params = [
    // Looking for a text in a line costs far less than taking the line apart, so that comes first.
    ...[inJson(text), inJson(table), inJson(agent), agent, patternOf(state, "agent", agent)],
    ...[tool && exactly(tool), verdict, patternOf(state, "source", source), since?.toISOString(), until?.toISOString()],
  ].map((value) => value || null);
  const found: Found[] = [];
  const first = state.get<{ seq: number | null }>("SELECT min(seq) AS seq FROM audit")!.seq ?? 1;
  while (before > first && performance.now() < deadline) {
    const floor = Math.max(0, before - WINDOW);
    const rows = state.all<{ seq: number; line: string | null }>(
      `SELECT seq, iif(json_valid(record), record) AS line FROM audit AS a WHERE seq < ?1 AND seq >= ?2
       AND (?3 ISNULL OR lower(record) GLOB ?3) AND (?4 ISNULL OR lower(record) GLOB ?4)
       AND (?5 ISNULL OR lower(record) GLOB ?5)
       AND iif(NOT json_valid(record), 1,
         (?6 ISNULL OR record ->> 'connection' = ?6 OR lower(record ->> 'agent') GLOB ?7)
         AND (?8 ISNULL OR record ->> 'tool' GLOB ?8 OR record ->> 'event' GLOB ?8)
         AND (?9 ISNULL OR record ->> 'verdict' = ?9 OR (?9 = 'refused' AND record ->> 'verdict' <> 'allowed'))
         AND (?10 ISNULL OR lower(coalesce(record ->> 'source', record ->> 'database')) GLOB ?10)
         AND (?11 ISNULL OR record ->> 'time' >= ?11) AND (?12 ISNULL OR record ->> 'time' < ?12)
         AND (record ->> 'event' IS NOT 'intent' OR NOT EXISTS (
           SELECT 1 FROM audit WHERE instr(record, '"intent":') AND json_valid(record) AND record ->> 'intent' = +a.seq)))
       ORDER BY seq DESC LIMIT ${ROWS_AT_ONCE}`,
      ...[before, floor, ...params],
    );
    for (const { seq, line } of rows) {
      const record = read(seq, line);
      const isWanted = "damaged" in record ||
        ((!table || concerns(record, table)) && (!text || mentions(record, text)));
      if (isWanted && found.push(record) === limit) return { found, next: seq > first ? seq : undefined };
    }
    before = rows.length === ROWS_AT_ONCE ? rows.at(-1)!.seq : floor;
  }
  return { found, next: before > first ? before : undefined };
}

/** Calls by the hour, such as `2026-01-31T09` in UTC, among the latest records. */
export function activity(
  state: State,
  since: Date,
): { hour: string; allowed: number; asked: number; refused: number }[] {
  const isStep = STEPS.map((code) => `instr(record, '"verdict":"${code}"')`).join(" OR ");
  return state.all(
    `SELECT hour, sum(allowed) AS allowed, sum(asked) AS asked, sum(NOT (allowed OR asked)) AS refused FROM (
       SELECT substr(record, instr(record, '"time":"') + 8, 13) AS hour, instr(record, '"verdict":"allowed"') > 0 AS allowed,
         ${isStep} AS asked
       FROM audit WHERE seq > (SELECT max(seq) FROM audit) - ${ACTIVITY_RECORDS} AND instr(record, '"event":"call"') LIMIT -1 OFFSET 0
     ) WHERE hour >= ? AND hour GLOB '[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]T[0-9][0-9]' GROUP BY hour`,
    since.toISOString().slice(0, 13),
  );
}
