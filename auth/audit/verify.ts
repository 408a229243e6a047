/** Checks a chain from its first record or from a checkpoint, as a stream. It needs the records and nothing else. */
import { digestOf } from "../digest.ts";
import { Approvals } from "./approvals.ts";
import { CHECKPOINT, type Checkpoint, type IsOver } from "./checkpoint.ts";
import { readLine } from "./line.ts";
import { type AuditRecord, GENESIS, type Head, MAX_HEAD_DISTANCE } from "./record.ts";

const SLOTS = MAX_HEAD_DISTANCE + 1;

export interface Expectations {
  /** The hash of a head that was saved earlier. */
  head?: string;
  /** If any are given, no other passkey may be enrolled. */
  passkeys?: string[];
  /** Whether it may be an archive, which can end before the records that account for its checkpoint and its erasures. */
  mayContinue?: boolean;
}

export interface Intact extends ReturnType<Approvals["tally"]> {
  ok: true;
  head: Head;
  /** How many records come before the first that was read. */
  archived: number;
  /** How many records have had text erased, and for how many of those only the rest of the chain can account. */
  erased: number;
  unaccounted: number;
}

export type Finding = Intact | { ok: false; problem: string };

type Batches = Iterable<string[]> | AsyncIterable<string[]>;

export class Verifier {
  readonly #recent = [GENESIS.hash];
  readonly #approvals: Approvals;
  /** By `seq`, what a later record has yet to account for: erased fields, and the digests of checkpoints. */
  readonly #erasures = new Map<number, string[]>();
  readonly #checkpoints = new Map<number, string>();
  #head = GENESIS;
  #archived = 0;
  #erased = 0;
  #continued = false;
  #savedHeadSeen: boolean;

  constructor(private readonly expected: Expectations = {}) {
    this.#approvals = new Approvals((head) => this.#isRecent(head), expected.passkeys ?? []);
    this.#savedHeadSeen = expected.head === undefined || expected.head === GENESIS.hash;
  }

  async read(batches: Batches): Promise<Finding> {
    for await (const lines of batches) {
      for (const text of lines) {
        if (!text.trim()) continue;
        const record = this.#next(text.trim());
        let problem = typeof record === "string" ? record : this.#account(record) ?? this.#approvals.check(record);
        if (typeof problem === "object") problem = await problem;
        if (typeof record === "string" || problem) {
          return { ok: false, problem: `Record ${this.#head.seq + 1} is bad: ${problem}.` };
        }
        this.#advance({ seq: record.seq, hash: record.hash });
      }
    }
    const problem = this.#checkEnd();
    if (problem) return { ok: false, problem };
    const counts = { archived: this.#archived, erased: this.#erased, unaccounted: this.#erasures.size };
    return { ok: true, head: this.#head, ...counts, ...this.#approvals.tally() };
  }

  /** What the records after those that were read need in place of them. */
  checkpoint(heads: Head[], isOver: IsOver): Checkpoint {
    return { head: this.#head, heads, ...this.#approvals.standing(isOver) };
  }

  #isRecent({ seq, hash }: Head): boolean {
    return seq <= this.#head.seq && this.#recent[seq % SLOTS] === hash;
  }

  #advance(head: Head): void {
    this.#head = head;
    this.#recent[head.seq % SLOTS] = head.hash;
    this.#savedHeadSeen ||= head.hash === this.expected.head;
  }

  /** Returns the record that follows the head, or what is wrong with the line. */
  #next(text: string): AuditRecord | string {
    const line = readLine(text);
    if (typeof line === "string") return line;
    const { record, checkpoint, continued } = line;
    const problem = checkpoint !== undefined && this.#meet(checkpoint);
    if (problem) return problem;
    this.#continued = continued === true;
    if (record.seq !== this.#head.seq + 1) {
      return `record ${record.seq} stands in its place, so it was removed or moved`;
    }
    if (record.prev === this.#head.hash) return record;
    return "it does not follow the record before it, so one of the two was replaced";
  }

  /** At the start a checkpoint is taken at its word. Anywhere else it is compared with the records that it stands for. */
  #meet(given: unknown): string | undefined {
    const checkpoint = CHECKPOINT.safeParse(given).data;
    if (!checkpoint) return "its checkpoint cannot be read";
    const { head, heads, grants } = checkpoint;
    const digest = digestOf(checkpoint);
    this.#checkpoints.set(head.seq, digest);
    if (this.#head === GENESIS) {
      for (const earlier of [...heads, head]) this.#advance(earlier);
      this.#archived = head.seq;
      return this.#approvals.resume(checkpoint);
    }
    if (head.seq !== this.#head.seq) return `the part that goes on from record ${head.seq} stands in its place`;
    const carried = new Set(grants.map(({ connection }) => connection));
    const own = this.checkpoint(
      heads.filter((earlier) => this.#isRecent(earlier)),
      ({ connection }) => !carried.has(connection),
    );
    return digestOf(own) === digest ? undefined : "its checkpoint is not what the records before it say";
  }

  #account({ seq, event, erased, forgot, archived, digest }: AuditRecord): string | undefined {
    if (erased) {
      this.#erasures.set(seq, Object.keys(erased));
      this.#erased++;
    }
    for (const [field, records] of event === "forget" ? Object.entries(forgot ?? {}) : []) {
      for (const earlier of [records].flat()) {
        const left = this.#erasures.get(earlier)?.filter((other) => other !== field);
        if (left?.length) this.#erasures.set(earlier, left);
        else this.#erasures.delete(earlier);
      }
    }
    if (event !== "archive" || !archived || !this.#checkpoints.has(archived.seq)) return;
    if (this.#checkpoints.get(archived.seq) !== digest) return "it made another checkpoint than the one before it";
    this.#checkpoints.delete(archived.seq);
  }

  #checkEnd(): string | undefined {
    const { passkeys, mayContinue } = this.expected;
    const [[erased], [checkpoint]] = mayContinue && this.#continued
      ? [[], []]
      : [this.#erasures.keys(), this.#checkpoints.keys()];
    if (erased !== undefined) return `Record ${erased} is bad: its text was erased, and no \`forget\` record says so.`;
    if (checkpoint !== undefined) {
      return `Record ${checkpoint + 1} is bad: it follows a checkpoint, and no \`archive\` record says so.`;
    }
    if (passkeys && this.#approvals.tally().passkeys.length === 0) {
      return "None of the pinned passkeys is in this chain, so it is another one.";
    }
    if (this.#savedHeadSeen) return undefined;
    const archived = this.#archived > 0 ? `, unless it is one of the ${this.#archived} that were archived` : "";
    return `The saved head is not in this chain, which ends at record ${this.#head.seq}: it was truncated or rewritten${archived}.`;
  }
}

export function verifyChain(batches: Batches, expected?: Expectations): Promise<Finding> {
  return new Verifier(expected).read(batches);
}
