/** Finds a text in what the state file holds, however SQL, JSON or a summary has spelt it. */
import { Buffer } from "node:buffer";

/** Fewer letters and digits than this are in nearly every row. */
export const MIN_LETTERS = 4;
const CUT = "…";
/** As a copy keeps one, and as SQL writes one. */
const BLOB = /(?:"(?:blob|text)":"|x'|\\x)([\da-f]+)/gi;

export type Matcher = (stored: string) => boolean;

/** Evens out case, accents that are written apart, white space, and quotes that SQL has doubled. */
function fold(text: string): string {
  return text.toUpperCase().normalize().replace(/\s{2,}|[^\S ]/g, " ").replace(/(['"])\1+/g, "$1");
}

/** At any depth, since a cell can hold JSON and is itself kept as JSON. */
function unescaped(text: string): string {
  return text.replace(/\\+(?:u([\da-f]{4})|u\{([\da-f]{1,5})\}|([nrt]))?/gi, (_, unit, point, space) => {
    const code = unit ?? point;
    return code ? String.fromCodePoint(parseInt(code, 16)) : space ? " " : "";
  });
}

function isLongEnough(text: string): boolean {
  return (text.match(/[\p{L}\p{N}]/gu)?.length ?? 0) >= MIN_LETTERS;
}

/** Returns nothing if the text is too short. */
export function matcherFor(given: string): Matcher | undefined {
  const text = given.trim();
  const plain = fold(text);
  if (!isLongEnough(text.normalize())) return undefined;
  // Hex in old bytes can start in the middle of a byte, where it cannot be decoded.
  const hex = [text, text.toLowerCase()].map((form) => Buffer.from(form).toString("hex").toUpperCase());
  const forms = [...new Set([plain, fold(unescaped(text)), ...hex])].filter(isLongEnough);
  // A summary can be cut in the middle of the text.
  const starts = Array.from(plain, (_, i) => plain.slice(0, i) + CUT).filter(isLongEnough);
  const has = (folded: string): boolean =>
    forms.some((form) => folded.includes(form)) ||
    (folded.includes(CUT) && starts.some((start) => folded.includes(start)));
  return (stored) =>
    has(fold(stored)) || (stored.includes("\\") && has(fold(unescaped(stored)))) ||
    stored.matchAll(BLOB).some(([, digits]) => has(fold(Buffer.from(digits!, "hex").toString())));
}

/** Whether a string anywhere in a value matches. The names of its fields are the program's own, and do not count. */
export function holds(value: unknown, matches: Matcher): boolean {
  if (typeof value === "string") return matches(value);
  return typeof value === "object" && value !== null && Object.values(value).some((item) => holds(item, matches));
}
