import { sha256 } from "../digest.ts";
import type { State } from "../store/state.ts";
import { AUDIT_VERSION, type Entry, GENESIS, type Head, seal } from "./record.ts";

/** How many records in a row may come from callers with no live grant. */
const MAX_STRANGERS = 100;
const PAGE = 2000;

type Last = Head & { strangers: number };

/** The hash chain in the state file. The write lock orders the records of all processes. */
export class AuditLog {
  constructor(private readonly state: State) {}

  /** Returns the record's `seq`. To have it on disk at once, call this inside `State.transaction`. */
  append(entry: Entry): number {
    return this.state.quickTransaction(() => this.#write(entry, this.#last(), 0));
  }

  /** For what anyone can cause. Past a run of these they are only counted, and the next record states the count. */
  appendAnonymous(entry: Entry): void {
    this.state.quickTransaction(() => {
      const last = this.#last();
      if (last.strangers < MAX_STRANGERS) this.#write(entry, last, last.strangers + 1);
      else this.state.run("UPDATE audit SET strangers = strangers + 1 WHERE seq = ?", last.seq);
    });
  }

  /** What was appended as that record. */
  entryAt(seq: number): Entry {
    const { record } = this.state.get<{ record: string }>("SELECT record FROM audit WHERE seq = ?", seq)!;
    return {
      ...JSON.parse(record),
      ...{ v: undefined, seq: undefined, time: undefined, skipped: undefined, prev: undefined, hash: undefined },
    };
  }

  head(): Head {
    const { seq, hash } = this.#last();
    return { seq, hash };
  }

  /** Whether a head that was seen earlier is still in the chain. */
  holds({ seq, hash }: Head): boolean {
    return seq === 0 ||
      this.state.get("SELECT 1 FROM audit WHERE seq = ? AND instr(record, ?)", seq, `"hash":"${hash}"}`) !== undefined;
  }

  /** Calls that have been counted since the last record, and not recorded. */
  skipped(): number {
    return Math.max(0, this.#last().strangers - MAX_STRANGERS);
  }

  /** The chain up to its present head, as stored. It is read a page at a time, so a slow reader holds no lock. */
  *pages(): Generator<string[]> {
    const end = this.#last().seq;
    for (let after = -Infinity; after < end;) {
      const { last, text } = this.state.get<{ last: number | null; text: string | null }>(
        `SELECT max(seq) AS last, group_concat(record, char(10)) AS text
         FROM (SELECT seq, record FROM audit WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ${PAGE})`,
        after,
        end,
      )!;
      yield text?.split("\n") ?? [];
      after = last ?? end;
    }
  }

  /** A damaged last record does not stop the chain. The verifier names it. */
  #last(): Last {
    const sql = "SELECT seq, substr(record, -66) AS ending, strangers FROM audit ORDER BY seq DESC LIMIT 1";
    const { seq, ending, strangers } = this.state.get<Last & { ending: string }>(sql) ??
      { seq: 0, ending: `${GENESIS.hash}"}`, strangers: 0 };
    return { seq, strangers, hash: /^[0-9a-f]{64}"\}$/.test(ending) ? ending.slice(0, 64) : sha256(ending) };
  }

  #write(entry: Entry, last: Last, strangers: number): number {
    const seq = last.seq + 1;
    const skipped = last.strangers > MAX_STRANGERS ? last.strangers - MAX_STRANGERS : undefined;
    const record = seal({ v: AUDIT_VERSION, seq, time: new Date().toISOString(), ...entry, skipped, prev: last.hash });
    this.state.run("INSERT INTO audit VALUES (?, ?, ?)", seq, record, strangers);
    return seq;
  }
}
