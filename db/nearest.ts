function editDistance(a: string, b: string): number {
  let twoAbove: number[] = [];
  let above = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const swapped = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? twoAbove[j - 2]! + 1 : Infinity;
      row[j] = Math.min(above[j]! + 1, row[j - 1]! + 1, above[j - 1]! + Number(a[i - 1] !== b[j - 1]), swapped);
    }
    [twoAbove, above] = [above, row];
  }
  return above[b.length]!;
}

/** The candidate that `wrong` was most likely meant to be, if any is close. */
function nearest(wrong: string, candidates: Iterable<string>): string | undefined {
  const plain = (name: string): string => name.slice(0, 100).toLowerCase().replace(/[\s_-]/g, "");
  const target = plain(wrong);
  let best: { name: string; distance: number } | undefined;
  for (const name of candidates) {
    const candidate = plain(name);
    const contains = target.length > 1 && candidate.length > 1 &&
      (candidate.includes(target) || target.includes(candidate));
    const edits = editDistance(target, candidate);
    const distance = contains ? Math.min(edits, 2 + edits / 100) : edits;
    const close = contains || edits <= Math.max(1, target.length / 3);
    if (close && distance < (best?.distance ?? Infinity)) best = { name, distance };
  }
  return best?.name;
}

/** A sentence to append to an error, or nothing. */
export function didYouMean(wrong: string, candidates: Iterable<string>): string {
  const name = nearest(wrong, candidates);
  return name === undefined ? "" : ` Did you mean ${JSON.stringify(name)}?`;
}
