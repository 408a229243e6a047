/** What differs between two JSON documents, by path. Values stay as they are written, so that no number is rounded. */

const [MAX_LENGTH, MAX_DEPTH] = [1_000_000, 40];
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g;

export interface PathChange {
  path: string;
  before?: string;
  after?: string;
}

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

/** Returns nothing if an object has a key twice, since a path would then name two values. */
function leavesOf(text: string): Map<string, string> | undefined {
  const leaves = new Map<string, string>();
  const open: { key: string | number; seen: Set<string> }[] = [];
  let previous = "";
  for (const token of text.match(TOKEN)!) {
    const inner = open.at(-1);
    if (token === "{" || token === "[") open.push({ key: token === "[" ? 0 : "", seen: new Set() });
    else if (token === "}" || token === "]") open.pop();
    else if (token === ",") inner!.key = typeof inner!.key === "number" ? inner!.key + 1 : "";
    else if (inner?.key === "" && previous !== ":") {
      if (inner.seen.has(JSON.parse(token))) return undefined;
      inner.seen.add(JSON.parse(inner.key = token));
    } else if (token !== ":") leaves.set(`$${open.map(({ key }) => stepTo(key)).join("")}`, token);
    if (open.length > MAX_DEPTH) return undefined;
    previous = token;
  }
  return leaves;
}

/** Empty unless both are JSON documents that differ in more than their layout. */
export function changedPaths(before: string, after: string): PathChange[] {
  const [old, now] = isDocument(before) && isDocument(after) ? [leavesOf(before), leavesOf(after)] : [];
  if (!old || !now) return [];
  return [...new Set([...now.keys(), ...old.keys()])].filter((path) => old.get(path) !== now.get(path))
    .map((path) => ({ path, before: old.get(path), after: now.get(path) }));
}
