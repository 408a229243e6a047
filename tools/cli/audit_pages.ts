/** Audit records a page at a time, so that a command's memory does not grow with the chain. */
import { collectEvery } from "../../db/runtime/heap.ts";
import { lineSplitter } from "../../db/runtime/lines.ts";

export function* inLittleMemory<Page extends string[] | { lines: string[] }>(pages: Iterable<Page>): Generator<Page> {
  const worked = collectEvery(50_000);
  for (const page of pages) {
    yield page;
    worked(Array.isArray(page) ? page.length : page.lines.length);
  }
}

/** The lines of these files, one file after the other. */
export function* pagesOf(paths: string[]): Generator<string[]> {
  const buffer = new Uint8Array(1 << 20);
  for (const path of paths) {
    using file = Deno.openSync(path);
    const lines: string[] = [];
    const push = lineSplitter((line) => lines.push(line));
    for (let size; (size = file.readSync(buffer)) !== null; yield lines.splice(0)) push(buffer.subarray(0, size));
    push(Uint8Array.of(10));
    yield lines;
  }
}
