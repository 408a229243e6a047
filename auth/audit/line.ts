/** One line of an export, checked by itself. */
import { AUDIT_VERSION, type AuditRecord, hashOf } from "./record.ts";

export interface Line {
  record: AuditRecord;
  /** On the first line after an archive. */
  checkpoint?: unknown;
  /** On the last line of an archive. */
  continued?: true;
}

function countStrings(json: string): number {
  return json.replace(/\\./g, "").split('"').length;
}

/** JSON keeps the last of two equal keys, so the first could show a reader something that the hash does not cover. */
function repeatsKey(text: string, parsed: unknown): boolean {
  const again = JSON.stringify(parsed);
  return again !== text && countStrings(again) !== countStrings(text);
}

/** Returns what is wrong with the line, if it holds no sound record. */
export function readLine(text: string): Line | string {
  let parsed: AuditRecord & Omit<Line, "record">;
  try {
    parsed = JSON.parse(text);
  } catch {
    return "it is not JSON; an export is UTF-8 text with one record on each line";
  }
  if (!Number.isInteger(parsed?.v) || parsed.v < 1) return "it is not an audit record";
  if (parsed.v > AUDIT_VERSION) return `it has format version ${parsed.v}, from a newer release; upgrade to check it`;
  const { checkpoint, continued, ...record } = parsed;
  if (record.hash !== hashOf(record)) return "its hash does not match its content, so it was edited";
  if (continued !== undefined && continued !== true) return "it is not an audit record";
  return repeatsKey(text, parsed) ? "it states a field twice" : { record, checkpoint, continued };
}
