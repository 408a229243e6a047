/** Text from an agent or a database, made fit to show to a person. */

/** Characters that move the cursor, reverse the reading order or take no space. */
export const UNSEEN = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;
/** The same, but for the joiners and tags that emoji and many scripts are spelt with. */
export const INVISIBLE =
  /(?!(?<=[^ -\u024f\p{C}\p{Z}])[\u200c\u200d](?=[^ -\u024f\p{C}\p{Z}]))(?!(?<=\u{1f3f4}[\u{e0061}-\u{e007a}]{0,6})[\u{e0061}-\u{e007a}\u{e007f}])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

/** A person's name, as `enroll`, `approvers` and the grant page take it. */
export const PERSON = /^[\p{L}\p{N}][\p{L}\p{N}._@-]{0,59}$/u;

const CREDENTIAL = /(ag_at|ag_ct|aa_test|aa_live|ddm_[a-z]+)_[\w.~+/=-]{8,}/g;
const SHORT_ESCAPES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

export function printable(text: string): string {
  return text.replace(INVISIBLE, (c) => SHORT_ESCAPES[c] ?? `\\u{${c.codePointAt(0)!.toString(16)}}`);
}

/** An agent may put its token anywhere, even into SQL. */
export function redact(text: string): string {
  return text.replace(CREDENTIAL, "$1_[removed]");
}

/** Printable, free of credentials, and at most `limit` long. A cut is marked. */
export function brief(text: string, limit: number): string {
  const shown = printable(redact(text.slice(0, limit + 4096))).trim();
  const whole = shown.length <= limit && text.length <= limit + 4096;
  return whole ? shown : shown.slice(0, limit - 1).replace(/\p{Cs}$/u, "") + "…";
}

export function counted(count: number, noun: string, plural: string = `${noun}s`): string {
  return `${String(count).replace(/\B(?=(\d{3})+$)/g, ",")} ${count === 1 ? noun : plural}`;
}

export function utc(time: number | string): string {
  return `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
}
