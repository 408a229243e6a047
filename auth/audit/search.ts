/** Finding records, for `audit` and the console. A record that is damaged is named, and stops nothing. */
import * as z from "zod";
import type { State } from "../store/state.ts";
import { ERASED } from "./erasure.ts";
import type { AuditRecord } from "./record.ts";

/** How many records one query looks through, so that a search can stop between two. */
const WINDOW = 50_000;
export const ACTIVITY_RECORDS = 100_000;
const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3600_000, d: 86_400_000 };

export interface Filter {
  /** A name, or a grant's id. */
  agent?: string;
  tool?: string;
  table?: string;
  /** A refusal code, "allowed", or "refused" for every code. */
  verdict?: string;
  source?: string;
  since?: Date;
  until?: Date;
  /** Looked for anywhere in the record. */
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

export function parseTime(given: string | undefined): Date | undefined {
  if (!given) return undefined;
  const [, amount, unit] = /^(\d{1,6})([smhd])$/.exec(given) ?? [];
  if (unit) return new Date(Date.now() - Number(amount) * UNIT_MS[unit]!);
  const [, day, clock = "00:00", zone = "Z"] = /^(\d{4}-\d\d-\d\d)(?:[T ]([\d:.]+))?(Z|[-+][\d:]+)?$/.exec(given) ?? [];
  const time = new Date(`${day}T${clock}${zone}`);
  if (day && !Number.isNaN(time.getTime())) return time;
  throw new Error(`${JSON.stringify(given)} is not a time. Write 2026-01-31, 2026-01-31T09:00, or an age such as 2h.`);
}

/** A read names its tables in its SQL only, so a table is looked for as a whole word. */
function concerns(record: AuditRecord, table: string): boolean {
  const { tables = [], schema = [] } = record.effect ?? {};
  const names = [...tables.map(({ table }) => table), ...schema.map(({ name }) => name)];
  const word = new RegExp(`(?<![\\p{L}\\p{N}_])${RegExp.escape(table)}(?![\\p{L}\\p{N}_])`, "iu");
  return names.some((name) => name.toLowerCase() === table.toLowerCase()) ||
    (record.tool !== undefined && word.test(`${record.summary} ${record.sql ?? ""}`));
}

function read(seq: number, line: string | null): Found {
  const { data } = readable.safeParse(line && JSON.parse(line));
  if (!data) return { seq, damaged: true };
  const record = { ...data as unknown as AuditRecord, seq };
  for (const field of ["agent", "tool", "summary", "sql"] as const) if (record.erased?.[field]) record[field] = ERASED;
  return record;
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
  const within = (value: string | undefined): string | null => value ? JSON.stringify(value).slice(1, -1) : null;
  const found: Found[] = [];
  const first = state.get<{ seq: number | null }>("SELECT min(seq) AS seq FROM audit")!.seq ?? 1;
  while (before > first && found.length < limit && performance.now() < deadline) {
    const floor = Math.max(0, before - WINDOW);
    const rows = state.all<{ seq: number; line: string | null }>(
      `SELECT seq, iif(json_valid(record), record) AS line FROM audit AS a WHERE seq < ?1 AND seq >= ?2
       AND (?3 IS NULL OR instr(lower(record), lower(?3))) AND (?4 IS NULL OR instr(lower(record), lower(?4)))
       AND iif(NOT json_valid(record), 1,
         (?5 IS NULL OR ?5 COLLATE NOCASE IN (record ->> 'agent', record ->> 'connection'))
         AND (?6 IS NULL OR record ->> 'tool' = ?6)
         AND (?7 IS NULL OR record ->> 'verdict' = ?7 OR (?7 = 'refused' AND record ->> 'verdict' <> 'allowed'))
         AND (?8 IS NULL OR record ->> 'source' = ?8)
         AND (?9 IS NULL OR record ->> 'time' >= ?9) AND (?10 IS NULL OR record ->> 'time' < ?10)
         AND (record ->> 'event' IS NOT 'intent' OR NOT EXISTS (
           SELECT 1 FROM audit WHERE instr(record, '"intent":') AND json_valid(record) AND record ->> 'intent' = +a.seq)))
       ORDER BY seq DESC LIMIT ?11`,
      ...[before, floor, within(text), within(table)],
      ...[agent, tool, verdict, source, since?.toISOString(), until?.toISOString()].map((value) => value || null),
      BigInt(limit - found.length),
    );
    before = rows.length === limit - found.length ? rows.at(-1)!.seq : floor;
    for (const { seq, line } of rows) {
      const record = read(seq, line);
      if (!table || "damaged" in record || concerns(record, table)) found.push(record);
    }
  }
  return { found, next: before > first ? before : undefined };
}

/** Calls by the hour, such as `2026-01-31T09` in UTC, among the latest records. */
export function activity(state: State, since: Date): { hour: string; allowed: number; refused: number }[] {
  return state.all(
    `SELECT hour, sum(allowed) AS allowed, sum(NOT allowed) AS refused FROM (
       SELECT substr(record, instr(record, '"time":"') + 8, 13) AS hour, instr(record, '"verdict":"allowed"') > 0 AS allowed
       FROM audit WHERE seq > (SELECT max(seq) FROM audit) - ${ACTIVITY_RECORDS} AND instr(record, '"event":"call"') LIMIT -1 OFFSET 0
     ) WHERE hour >= ? AND hour GLOB '[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]T[0-9][0-9]' GROUP BY hour`,
    since.toISOString().slice(0, 13),
  );
}
