/** Stored text as a person has to see it: ordinary writing as it is, and whatever cannot be seen made visible. */
import { counted, INVISIBLE } from "../../text.ts";
import { type Content, Html, html } from "../html.ts";

const INLINE_LENGTH = 400;
const CONTEXT_LENGTH = 60;
const NAMES: Record<string, string> = { "\n": "↵", "\t": "⇥", "\r": "CR", "\0": "NUL" };

/** With `source`, line breaks and tabs are only layout, as in SQL. */
export function verbatim(text: string, source: boolean = false): Content {
  return text.split(new RegExp(`(${INVISIBLE.source})`, "u")).map((piece, i) => {
    if (i % 2 === 0) return piece;
    if (source && /^[\n\t\r]$/.test(piece)) return new Html(piece);
    const name = NAMES[piece] ?? `U+${piece.codePointAt(0)!.toString(16).toUpperCase().padStart(4, "0")}`;
    return html`<span class="escape">${name}</span>${piece === "\n" && new Html("\n")}`;
  });
}

/** The nearest position at or before `at`, or at or after it, that splits no character as a reader sees it. */
function boundary(text: string, at: number, side: "before" | "after"): number {
  const from = Math.max(0, at - 64);
  const found = new Intl.Segmenter().segment(text.slice(from, at + 64)).containing(at - from);
  if (!found || found.index === at - from) return at;
  return from + found.index + (side === "after" ? found.segment.length : 0);
}

/** The lengths of what two texts share at their start and at their end. */
function shared(a: string, b: string): [number, number] {
  let [start, end] = [0, 0];
  while (start < a.length && a[start] === b[start]) start++;
  start = Math.min(boundary(a, start, "before"), boundary(b, start, "before"));
  while (end < Math.min(a.length, b.length) - start && a.at(-1 - end) === b.at(-1 - end)) end++;
  return [start, Math.min(...[a, b].map((text) => text.length - boundary(text, text.length - end, "after")))];
}

/**
 * Marks the part in which `text` differs from `other`. With a `link`, a long text is cut to that part, and the link
 * opens it in full.
 */
export function showText(text: string, other: string | undefined, link?: string): Content {
  const [start, end] = other === undefined ? [0, 0] : shared(text, other);
  const isCut = link !== undefined && text.length > INLINE_LENGTH;
  const from = isCut ? boundary(text, Math.max(0, start - CONTEXT_LENGTH), "before") : 0;
  const to = isCut ? boundary(text, Math.min(text.length, from + INLINE_LENGTH / 2), "before") : text.length;
  const stop = Math.max(start, Math.min(to, text.length - end));
  const middle = verbatim(text.slice(start, stop));
  const cut = html`<span class="escape">…</span>`;
  return [
    from > 0 && cut,
    verbatim(text.slice(from, start)),
    other === undefined ? middle : html`<mark>${middle}</mark>`,
    verbatim(text.slice(stop, to)),
    to < text.length && cut,
    isCut && html`
      <a href="${link}">Open in full (${counted(text.length, "character")})</a>
    `,
  ];
}
