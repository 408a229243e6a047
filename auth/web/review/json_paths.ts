/** What differs between two JSON documents, by path. Values stay as they are written, so that no number is rounded. */
import { diffArrays } from "diff";

const [MAX_LENGTH, MAX_DEPTH] = [1_000_000, 40];
/** Past this, two arrays are compared position by position. */
const MAX_EDITED_ITEMS = 200;
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g;

export interface PathChange {
  path: string;
  before?: string;
  after?: string;
}

type Members = ReadonlyMap<string | number, Node>;

/** `text` is all of the value, in one layout. An empty array or object has no `members`. */
interface Node {
  text: string;
  members?: Members;
}

const NO_MEMBERS: Members = new Map();

function isDocument(text: string): boolean {
  try {
    return text.length <= MAX_LENGTH && /^\s*[[{]/.test(text) && Boolean(JSON.parse(text));
  } catch {
    return false;
  }
}

function stepTo(key: string | number): string {
  return typeof key === "string" && /^"[\p{L}_][\p{L}\p{M}\p{N}_]*"$/u.test(key) ? `.${key.slice(1, -1)}` : `[${key}]`;
}

/** Returns nothing if it is too deep, or if an object has a key twice, since a path would then name two values. */
function nodeOf(token: string, rest: Iterator<string>, depth: number): Node | undefined {
  if (token !== "{" && token !== "[") return { text: /^[[{]/.test(token) ? token.replace(/\s/g, "") : token };
  if (depth === MAX_DEPTH) return undefined;
  const [members, seen, texts] = [new Map<string | number, Node>(), new Set<string>(), [] as string[]];
  const next = (): string => rest.next().value;
  let end: string;
  do {
    const key = token === "[" ? members.size : next();
    if (typeof key === "string") {
      if (seen.has(JSON.parse(key))) return undefined;
      seen.add(JSON.parse(key));
      next();
    }
    const node = nodeOf(next(), rest, depth + 1);
    if (!node) return undefined;
    members.set(key, node);
    texts.push(typeof key === "string" ? `${key}: ${node.text}` : node.text);
  } while ((end = next()) === ",");
  return { text: `${token}${texts.join(", ")}${end}`, members };
}

function parse(text: string): Node | undefined {
  if (!isDocument(text)) return undefined;
  const tokens = text.match(TOKEN)!.values();
  return nodeOf(tokens.next().value!, tokens, 0);
}

/** The positions, before and after, of the items that differ. An item that has only moved along is not among them. */
function* pairsOf(before: string[], after: string[]): Generator<[number | undefined, number | undefined]> {
  const pieces = diffArrays(before, after, { maxEditLength: MAX_EDITED_ITEMS }) ??
    [{ count: before.length, removed: true, added: false }, { count: after.length, removed: false, added: true }];
  let [a, b, gone, come] = [0, 0, 0, 0];
  for (const { count, added, removed } of [...pieces, { count: 0, added: false, removed: false }]) {
    if (removed) gone += count;
    else if (added) come += count;
    else {
      for (let i = 0; i < Math.max(gone, come); i++) yield [i < gone ? a + i : undefined, i < come ? b + i : undefined];
      [a, b, gone, come] = [a + gone + count, b + come + count, 0, 0];
    }
  }
}

function* differences(path: string, old: Node | undefined, now: Node | undefined): Generator<PathChange> {
  if (old?.text === now?.text) return;
  const isAlike = old && now && old.text[0] === now.text[0] && (old.members || now.members);
  if (!isAlike) return yield { path, before: old?.text, after: now?.text };
  const [before, after] = [old.members ?? NO_MEMBERS, now.members ?? NO_MEMBERS];
  const textsOf = (members: Members): string[] => [...members.values()].map(({ text }) => text);
  const pairs = old.text[0] === "["
    ? pairsOf(textsOf(before), textsOf(after))
    : [...new Set([...after.keys(), ...before.keys()])].map((key) => [key, key]);
  for (const [from, to] of pairs) yield* differences(path + stepTo((to ?? from)!), before.get(from!), after.get(to!));
}

/** Empty unless both are JSON documents that differ in more than their layout. */
export function changedPaths(before: string, after: string): PathChange[] {
  const [old, now] = [parse(before), parse(after)];
  return old && now ? [...differences("$", old, now)] : [];
}
