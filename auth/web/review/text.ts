/** Stored text as a person has to see it: ordinary writing as it is, and whatever cannot be seen made visible. */
import { INVISIBLE } from "../../text.ts";
import { type Content, Html, html } from "../html.ts";

const NAMES: Record<string, string> = { "\n": "↵", "\t": "⇥", "\r": "CR", "\0": "NUL", " ": "␣" };
const AT_INVISIBLE = new RegExp(`(${INVISIBLE.source})`, "u");
/** Ordinary in running text, and worth a label where it is part of an edit. */
const BLANK = /(?! )[\p{Zs}\u034f\u115f\u1160\u2800\u3164\uffa0]/u;
/** Cyrillic and Greek letters, and under them the Latin ones that they pass for. */
const TWINS = "аеорсухіјѕԁһАВЕКМНОРСТХІЈЅοινρΑΒΕΖΗΙΚΜΝΟΡΤΥΧ";
const LATIN = "aeopcyxijsdhABEKMHOPCTXIJSoivpABEZHIKMNOPTYX";

export const CUT = html`<span class="escape">…</span>`;

function label(character: string): Html {
  const name = NAMES[character] ?? `U+${character.codePointAt(0)!.toString(16).toUpperCase().padStart(4, "0")}`;
  return html`<span class="escape">${name}</span>`;
}

/** With `source`, line breaks and tabs are only layout, as in SQL. */
export function verbatim(text: string, source: boolean = false): Content {
  return text.split(AT_INVISIBLE).map((piece, i) => {
    if (i % 2 === 0) return piece;
    if (source && /^[\n\t\r]$/.test(piece)) return new Html(piece);
    return [label(piece), piece === "\n" && new Html("\n")];
  });
}

/** Equal for two texts that a reader would take for the same. */
function appearance(text: string): string {
  return text.normalize("NFKC").replace(/[\s\p{DI}\u2800]/gu, "").replace(/[\p{Pd}−]/gu, "-")
    .replace(/['‘’ʼ]+/g, "'").replace(/[“”]/g, '"')
    .replace(/[\u0370-\u052f]/g, (letter) => LATIN[TWINS.indexOf(letter)] ?? letter);
}

export function looksAlike(one: string, other: string): boolean {
  return appearance(one) === appearance(other);
}

/** One side of an edit. Where it looks like the `other` side, the characters that differ are named. */
export function revealed(text: string, other: string): Content {
  if (!looksAlike(text, other)) {
    return text.split(new RegExp(`(${BLANK.source})`, "u")).map((piece, i) => i % 2 ? label(piece) : verbatim(piece));
  }
  return [...text].map((character) => {
    if (/[\p{Z}\p{DI}\p{M}\u2800]/u.test(character)) return label(character);
    const isOdd = /[^\p{ASCII}\p{C}]/u.test(character) && !other.includes(character);
    return [verbatim(character), isOdd && label(character)];
  });
}

/** The nearest position at or before `at`, or at or after it, that splits no character as a reader sees it. */
export function boundary(text: string, at: number, side: "before" | "after"): number {
  if (at <= 0 || at >= text.length) return at <= 0 ? 0 : text.length;
  const from = Math.max(0, at - 64);
  const found = new Intl.Segmenter().segment(text.slice(from, at + 64)).containing(at - from);
  if (!found || found.index === at - from) return at;
  return from + found.index + (side === "after" ? found.segment.length : 0);
}

/** About `limit` characters of it, and a mark if there are more. */
export function shortened(text: string, limit: number, show: (text: string) => Content = verbatim): Content {
  return text.length <= limit ? show(text) : [show(text.slice(0, boundary(text, limit, "before"))), CUT];
}

export function countCharacters(text: string): number {
  return text.replace(/[\u{10000}-\u{10ffff}]/gu, " ").length;
}
