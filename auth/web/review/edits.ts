/** Where two texts differ. */
import { diffArrays } from "diff";
import { boundary } from "./text.ts";

/** Past either of these, or past the deadline, everything from the first difference to the last is one edit. */
const [MAX_LENGTH, MAX_EDITED_WORDS] = [4_000_000, 2000];
/** Comparing texts this short takes no time worth counting. */
const SHORT = 800;
/** Edits with no more than this between them read better as one. */
const GAP = 2;

const CHARACTER = /\p{RI}{2}|[^](?:[\p{M}\p{Emoji_Modifier}\u{e0020}-\u{e007f}]|\u200d\p{Emoji}){0,30}/u;
const WORD = /[\p{L}\p{N}\p{M}_\u200c\u200d]/u.source;
/** A run too long for a word, such as a hash or Chinese, is compared character by character. */
const TOKEN = new RegExp(`(?<!${WORD})${WORD}{1,24}(?!${WORD})|${CHARACTER.source}`, "gu");

export type Range = [from: number, to: number];
export type Edit = Record<"before" | "after", Range>;

export interface Edits {
  edits: Edit[];
  /** The one edit may hold text that has not changed. */
  isRough: boolean;
}

function outermost(a: string, b: string): Edit {
  let [start, end] = [0, 0];
  while (start < a.length && a[start] === b[start]) start++;
  start = Math.min(boundary(a, start, "before"), boundary(b, start, "before"));
  while (end < Math.min(a.length, b.length) - start && a.at(-1 - end) === b.at(-1 - end)) end++;
  end = Math.min(...[a, b].map((text) => text.length - boundary(text, text.length - end, "after")));
  return { before: [start, a.length - end], after: [start, b.length - end] };
}

/** `deadline` is by `performance.now`. */
export function findEdits(before: string, after: string, deadline: number): Edits {
  const length = before.length + after.length;
  const timeout = length <= SHORT ? Infinity : deadline - performance.now();
  const pieces = length <= MAX_LENGTH && timeout > 0 &&
    diffArrays(before.match(TOKEN) ?? [], after.match(TOKEN) ?? [], { maxEditLength: MAX_EDITED_WORDS, timeout });
  if (!pieces) return { edits: [outermost(before, after)], isRough: true };
  const edits: Edit[] = [];
  let [a, b] = [0, 0];
  for (const { value, added, removed } of pieces) {
    const size = value.reduce((sum, token) => sum + token.length, 0);
    const isEdit = added || removed;
    if (isEdit && a - (edits.at(-1)?.before[1] ?? -Infinity) > GAP) edits.push({ before: [a, a], after: [b, b] });
    [a, b] = [added ? a : a + size, removed ? b : b + size];
    if (isEdit) [edits.at(-1)!.before[1], edits.at(-1)!.after[1]] = [a, b];
  }
  return { edits, isRough: false };
}
