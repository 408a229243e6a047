/** A view that `trusted` names may read what is hidden. So its name must go on meaning the view that the owner wrote. */
import type { Access } from "./database.ts";
import { forbidden, quoted } from "./rejection.ts";

/** Whether the name at `at` starts a CTE: `name [(columns)] AS [NOT] [MATERIALIZED] (`. */
export function startsCte(words: string[], at: number): boolean {
  const as = words[at + 1] === "(" ? words.indexOf(")", at) + 1 : at + 1;
  return words[as] === "as" && /^(\(|not|materialized)$/.test(words[as + 1] ?? "");
}

/**
 * Refuses a statement that uses a trusted name for anything but reading. `words` are its tokens. Names are without their
 * quotes, but for one that would then pass for a bracket or a dot.
 */
export function checkTrustedNames(words: string[], { trusted = [] }: Access): void {
  if (trusted.length === 0) return;
  const folded = words.map((word) => word.toLowerCase());
  const names = trusted.map((name) => name.toLowerCase()).flatMap((name) => [name, name.slice(name.indexOf(".") + 1)]);
  const changesSchema = /^(create|alter|drop)$/.test(folded[0] ?? "");
  for (const [at, word] of folded.entries()) {
    if (!names.includes(word) || folded[at + 1] === ".") continue;
    const start = folded[at - 1] === "." ? at - 2 : at;
    const lead = folded.slice(Math.max(0, start - 3), start).join(" ");
    const isWritten = /\b(update|into|delete from)( only)?$/.test(lead);
    if (startsCte(folded, at) || isWritten || (changesSchema && !/\b(from|join)$/.test(lead))) {
      forbidden(`${quoted(words[at]!)} is the owner's, and can only be read. For anything new, choose another name.`);
    }
  }
}
