import type { State } from "../store/state.ts";
import { AUDIT_VERSION, type AuditRecord, type Entry, GENESIS, hashOf, type Head, serialize } from "./record.ts";

/** How many records in a row may come from callers with no live grant. */
const MAX_STRANGERS = 100;
const PAGE = 1000;

export interface Filter {
  agent?: string;
  tool?: string;
  /** A refusal code, "allowed", or "refused" for every code. */
  verdict?: string;
  since?: Date;
  until?: Date;
  /** Looked for anywhere in the record. */
  text?: string;
}

export interface Hour {
  /** Such as `2026-01-31T09`, in UTC. */
  hour: string;
  allowed: number;
  refused: number;
}

/** The hash chain in the state file. The write lock orders the records of all processes. */
export class AuditLog {
  constructor(private readonly state: State) {}

  /** Returns the record's `seq`. To have it on disk at once, call this inside `State.transaction`. */
  append(entry: Entry): number {
    return this.state.quickTransaction(() => this.#write(entry, this.#last(), 0));
  }

  /** For what anyone can cause. Past a run of these they are only counted, and the next record states the count. */
  appendForStranger(entry: Entry): void {
    this.state.quickTransaction(() => {
      const last = this.#last();
      if (last.strangers < MAX_STRANGERS) this.#write(entry, last, last.strangers + 1);
      else this.state.run("UPDATE audit SET strangers = strangers + 1 WHERE seq = ?", last.seq);
    });
  }

  head(): Head {
    const { seq, hash } = this.#last();
    return { seq, hash };
  }

  /** The chain up to its present head, as stored. It is read a page at a time, so a slow reader holds no lock. */
  *lines(): Generator<string> {
    const end = this.#last().seq;
    for (let after = -Infinity; after < end;) {
      const page = this.state.all<{ seq: number; record: string }>(
        `SELECT seq, record FROM audit WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ${PAGE}`,
        after,
        end,
      );
      for (const { record } of page) yield record;
      after = page.at(-1)?.seq ?? end;
    }
  }

  /** Newest first. An intent is listed only if no later record says how it ended. */
  search({ agent, tool, verdict, since, until, text }: Filter, limit: number): AuditRecord[] {
    return this.state.all<{ record: string }>(
      `SELECT record FROM audit AS a
       WHERE (?6 IS NULL OR instr(lower(record), lower(?6)))
         AND (?1 IS NULL OR ?1 COLLATE NOCASE IN (record ->> 'agent', record ->> 'connection'))
         AND (?2 IS NULL OR record ->> 'tool' = ?2)
         AND (?3 IS NULL OR record ->> 'verdict' = ?3 OR (?3 = 'refused' AND record ->> 'verdict' <> 'allowed'))
         AND (?4 IS NULL OR record ->> 'time' >= ?4) AND (?5 IS NULL OR record ->> 'time' < ?5)
         AND (record ->> 'event' <> 'intent' OR NOT EXISTS (SELECT 1 FROM audit WHERE record ->> 'intent' = +a.seq))
       ORDER BY seq DESC LIMIT ?7`,
      ...[agent, tool, verdict, since?.toISOString(), until?.toISOString()].map((value) => value ?? null),
      text ? JSON.stringify(text).slice(1, -1) : null,
      limit,
    ).map(({ record }) => JSON.parse(record));
  }

  /** Calls by the hour, among the latest 100,000 records. */
  activity(since: Date): Hour[] {
    return this.state.all(
      `SELECT substr(record ->> 'time', 1, 13) AS hour,
         sum(record ->> 'verdict' = 'allowed') AS allowed, sum(record ->> 'verdict' <> 'allowed') AS refused
       FROM (SELECT record FROM audit ORDER BY seq DESC LIMIT 100000)
       WHERE record ->> 'event' = 'call' AND record ->> 'time' >= ? GROUP BY hour`,
      since.toISOString(),
    );
  }

  #last(): Head & { strangers: number } {
    return this.state.get("SELECT seq, record ->> 'hash' AS hash, strangers FROM audit ORDER BY seq DESC LIMIT 1") ??
      { ...GENESIS, strangers: 0 };
  }

  #write(entry: Entry, last: Head & { strangers: number }, strangers: number): number {
    const seq = last.seq + 1;
    const skipped = last.strangers > MAX_STRANGERS ? last.strangers - MAX_STRANGERS : undefined;
    const record = { v: AUDIT_VERSION, seq, time: new Date().toISOString(), ...entry, skipped, prev: last.hash };
    this.state.run(
      "INSERT INTO audit VALUES (?, ?, ?)",
      seq,
      serialize({ ...record, hash: hashOf(record) }),
      strangers,
    );
    return seq;
  }
}
