/** Checks a chain from its first record, in constant memory. It needs the records and nothing else. */
import { sha256 } from "../digest.ts";
import { Approvals } from "./approvals.ts";
import { AUDIT_VERSION, type AuditRecord, GENESIS, hashOf, type Head, MAX_HEAD_DISTANCE } from "./record.ts";

export interface Expectations {
  /** The hash of a head that was saved earlier. */
  head?: string;
  /** If any are given, no other passkey may be enrolled. */
  passkeys?: string[];
}

export type Finding =
  | { ok: true; head: Head; passkeys: { fingerprint: string; active: boolean }[]; signed: number; unsigned: number }
  | { ok: false; problem: string };

function countStrings(json: string): number {
  return json.replace(/\\./g, "").split('"').length;
}

function isSorted(value: unknown, last?: string): boolean {
  if (typeof value !== "object" || value === null) return true;
  if (Array.isArray(value)) return value.every((item) => isSorted(item));
  let previous = "";
  for (const key in value) {
    if (key !== last && (key < previous || !isSorted((value as Record<string, unknown>)[key]))) return false;
    previous = key;
  }
  return true;
}

/** Most lines are canonical already, but for the hash at their end, and so can be hashed as they stand. */
function isSealed(line: string, record: AuditRecord): boolean {
  const end = line.length - `,"hash":"${GENESIS.hash}"}`.length;
  return sha256(`${line.slice(0, end)}}`) === record.hash && line.startsWith(',"hash":', end) &&
    isSorted(record, "hash") && JSON.stringify(record) === line;
}

/** Returns the record that follows `head`, or what is wrong with the line. */
function readLink(line: string, head: Head): AuditRecord | string {
  let record: AuditRecord;
  try {
    record = JSON.parse(line);
  } catch {
    return "it is not JSON; an export is UTF-8 text with one record on each line";
  }
  if (!Number.isInteger(record?.v) || record.v < 1) return "it is not an audit record";
  if (record.v > AUDIT_VERSION) return `it has format version ${record.v}, from a newer release; upgrade to check it`;
  if (record.seq !== head.seq + 1) return `record ${record.seq} stands in its place, so it was removed or moved`;
  const sealed = isSealed(line, record);
  if (!sealed && record.hash !== hashOf(record)) return "its hash does not match its content, so it was edited";
  if (record.prev !== head.hash) return "it does not follow the record before it, so one of the two was replaced";
  // JSON keeps the last of two equal keys, so the first could show a reader something that the hash does not cover.
  return sealed || countStrings(line) === countStrings(JSON.stringify(record)) ? record : "it states a field twice";
}

export async function verifyChain(
  batches: Iterable<string[]> | AsyncIterable<string[]>,
  expected: Expectations = {},
): Promise<Finding> {
  const recent = [GENESIS.hash];
  const slots = MAX_HEAD_DISTANCE + 1;
  let head = GENESIS;
  let savedHeadSeen = expected.head === undefined || expected.head === GENESIS.hash;
  const isRecent = ({ seq, hash }: Head): boolean => seq <= head.seq && recent[seq % slots] === hash;
  const approvals = new Approvals(isRecent, expected.passkeys ?? []);

  for await (const lines of batches) {
    for (const text of lines) {
      const line = text.trim();
      if (!line) continue;
      const record = readLink(line, head);
      let problem = typeof record === "string" ? record : approvals.check(record);
      if (typeof problem === "object") problem = await problem;
      if (typeof record === "string" || problem) {
        return { ok: false, problem: `Record ${head.seq + 1} is bad: ${problem}.` };
      }
      head = { seq: record.seq, hash: record.hash };
      recent[head.seq % slots] = head.hash;
      savedHeadSeen ||= head.hash === expected.head;
    }
  }
  const tally = approvals.tally();
  if (expected.passkeys && tally.passkeys.length === 0) {
    return { ok: false, problem: "None of the pinned passkeys is in this chain, so it is another one." };
  }
  if (savedHeadSeen) return { ok: true, head, ...tally };
  return {
    ok: false,
    problem: `The saved head is not in this chain, which ends at record ${head.seq}: it was truncated or rewritten.`,
  };
}
