import { sha256 } from "../digest.ts";
import type { State } from "../store/state.ts";
import { annotate } from "./checkpoint.ts";
import { salted } from "./erasure.ts";
import { AUDIT_VERSION, type Entry, GENESIS, type Head, seal } from "./record.ts";

/** How many records in a row may come from callers with no live grant. */
const MAX_ANONYMOUS = 100;
const PAGE = 2000;

/** `anonymous` is how many such records have come in a row. Its column is called `strangers`. */
type Last = Head & { anonymous: number };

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
      if (last.anonymous < MAX_ANONYMOUS) this.#write(entry, last, last.anonymous + 1);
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

  /** The last record that was moved to an archive. */
  archived(): Head {
    const head = this.state.note("archived");
    return head ? JSON.parse(head) : GENESIS;
  }

  /** Whether a head that was seen earlier is still in the chain. One that has been archived cannot be told from any other. */
  holds({ seq, hash }: Head): boolean {
    const archived = this.archived();
    if (seq <= archived.seq) return seq < archived.seq || hash === archived.hash;
    const sql = "SELECT 1 FROM audit WHERE seq = ? AND instr(record, ?)";
    return this.state.get(sql, seq, `"hash":"${hash}"}`) !== undefined;
  }

  /** Calls that have been counted since the last record, and not recorded. */
  skipped(): number {
    return Math.max(0, this.#last().anonymous - MAX_ANONYMOUS);
  }

  /** The chain as it is exported. If it has an archive, its first line has the checkpoint. */
  *pages(): Generator<string[]> {
    let checkpoint = this.state.note("checkpoint");
    for (const { lines } of this.pagesAfter(checkpoint ? JSON.parse(checkpoint).head.seq : -Infinity)) {
      yield checkpoint ? lines.with(0, annotate(lines[0]!, "checkpoint", checkpoint)) : lines;
      checkpoint = undefined;
    }
  }

  /**
   * The records after one, as stored. They are read a page at a time, so a slow reader holds no lock. It reads on until
   * it has caught up, so that no erased record comes without the `forget` that accounts for it.
   */
  *pagesAfter(after: number): Generator<{ lines: string[]; last: number }> {
    for (let count = PAGE; count === PAGE;) {
      const page = this.state.get<{ first: number; last: number; count: number; text: string }>(
        `SELECT min(seq) AS first, max(seq) AS last, count(*) AS count, group_concat(record, char(10)) AS text
         FROM (SELECT seq, record FROM audit WHERE seq > ? ORDER BY seq LIMIT ${PAGE})`,
        after,
      )!;
      if ((count = page.count) === 0) return;
      const next = Math.max(after, 0) + 1;
      if (page.first > next && this.archived().seq >= next) {
        throw new Error(
          `The records up to ${this.archived().seq} have been moved to an archive, and are not here now.`,
        );
      }
      yield { lines: page.text.split("\n"), last: after = page.last };
    }
  }

  /** A damaged last record does not stop the chain. The verifier names it. */
  #last(): Last {
    const sql =
      "SELECT seq, substr(record, -66) AS ending, strangers AS anonymous FROM audit ORDER BY seq DESC LIMIT 1";
    const { seq, ending, anonymous } = this.state.get<Last & { ending: string }>(sql) ??
      { seq: 0, ending: `${GENESIS.hash}"}`, anonymous: 0 };
    return { seq, anonymous, hash: /^[0-9a-f]{64}"\}$/.test(ending) ? ending.slice(0, 64) : sha256(ending) };
  }

  #write(entry: Entry, last: Last, anonymous: number): number {
    const seq = last.seq + 1;
    const skipped = last.anonymous > MAX_ANONYMOUS ? last.anonymous - MAX_ANONYMOUS : undefined;
    const time = new Date().toISOString();
    // An entry may have been copied from an earlier record.
    const record = seal({ ...salted(entry), v: AUDIT_VERSION, seq, time, skipped, erased: undefined, prev: last.hash });
    this.state.run("INSERT INTO audit VALUES (?, ?, ?)", seq, record, anonymous);
    return seq;
  }
}
