/** Reads the rows of a change for its pages, taking apart only the stored parts that hold what is wanted. */
import { setImmediate as letOthersRun } from "node:timers/promises";
import { type Manifest, nameOf, type PartKind, readManifest, readRows, type RowChange } from "../../../db/database.ts";
import type { Copies, Copy, StoredPart } from "../../store/copies.ts";

/** A table's rows are numbered through its kinds in this order. */
export const KINDS = ["updated", "deleted", "inserted", "skipped"] as const satisfies PartKind[];
export type Kind = typeof KINDS[number];
export type Table = Manifest["tables"][number];

/** `at` is its table's position in the manifest, and `number` its own among the rows of its kind. */
export type Row = RowChange & { at: number; kind: Kind; number: number };

export const countOf = (table: Table, kind: Kind): number => table[kind] ?? 0;
export const totalOf = (table: Table): number => KINDS.reduce((sum, kind) => sum + countOf(table, kind), 0);
/** The rows that a change in batches left out. */
export const countSkipped = (manifest: string): number =>
  readManifest(manifest).tables?.reduce((sum, table) => sum + countOf(table, "skipped"), 0) ?? 0;

export class Reviewed {
  readonly manifest: Manifest;
  /** These are the rows as they were committed, and no longer a rehearsal's. */
  readonly done: boolean;

  readonly id: string;
  readonly expiresAt: number;

  /** `path` is where its review is. `hide` is today's setting, of which the owner's own undo has recorded nothing. */
  constructor(private readonly copies: Copies, copy: Copy, readonly path: string, hide: string[] = []) {
    const manifest = readManifest(copy.manifest);
    // Only the SQLite engine can read a copy of format 1.
    this.manifest = manifest.version === 1 ? { ...manifest, tables: [], schema: [] } : manifest;
    [this.id, this.expiresAt, this.done] = [copy.id, copy.expiresAt, copy.status !== "proposed"];
    const hidden = new Set(hide.map((name) => name.toLowerCase().replace(/^public\.(?=.*\.)/, "")));
    for (const table of this.manifest.tables) {
      for (const column of table.columns) {
        column.hidden ||= hidden.has(`${nameOf(table)}.${nameOf(column)}`.toLowerCase());
      }
    }
  }

  /** Those that have rows to show, each with its position. */
  get tables(): [number, Table][] {
    return [...this.manifest.tables.entries()].filter(([, table]) => totalOf(table) > 0);
  }

  /** In order, without the numbers that no row has. */
  pick(at: number, kind: Kind, numbers: number[]): Row[] {
    return this.copies.partsOf(this.id, at, kind).flatMap((part) => {
      const wanted = new Set(numbers.filter((number) => number >= part.start && number < part.start + part.count));
      return wanted.size === 0 ? [] : rowsIn(part, part.read(), at, kind).filter(({ number }) => wanted.has(number));
    });
  }

  /** Counts through `kinds`, one after the other. */
  slice(at: number, kinds: readonly Kind[], offset: number, limit: number): Row[] {
    let start = 0;
    return kinds.flatMap((kind) => {
      const first = offset - start;
      start += countOf(this.manifest.tables[at]!, kind);
      return this.pick(at, kind, Array.from({ length: limit }, (_, i) => first + i));
    });
  }

  /** The rows of each part that `mayHold` one of interest. Calls go on in between. */
  async *scan(at: number, kind: Kind, mayHold: (text: string) => boolean, from: number = 0): AsyncGenerator<Row[]> {
    for (const part of this.copies.partsOf(this.id, at, kind)) {
      if (part.start + part.count <= from) continue;
      const text = part.read();
      if (mayHold(text)) yield rowsIn(part, text, at, kind);
      await letOthersRun();
    }
  }
}

function rowsIn({ start }: StoredPart, text: string, at: number, kind: Kind): Row[] {
  return readRows(text).map(({ before, after }, i) => ({ before, after, at, kind, number: start + i }));
}
