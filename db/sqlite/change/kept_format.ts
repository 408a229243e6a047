/** The copy that undoes one change: a manifest and any number of parts. Users store these, so they are versioned. */
import type { Shape } from "./shape.ts";

export const KEPT_VERSION = 1;

export interface Manifest {
  version: number;
  tables: Shape[];
  /** A dropped table's definition, then those of its indexes and triggers. */
  dropped?: { table: string; definitions: string[] };
  /** The definitions of the other tables' triggers. */
  triggers: string[];
  /** How many foreign keys in the rows that the call matched pointed at nothing already. */
  orphans: number;
  /** Full-text indexes over the tables. */
  rebuild: string[];
  /** AUTOINCREMENT counters that the change moved, as decimal text. Null where there was none. */
  sequences: { table: string; before: string | null; after: string | null }[];
}

export interface Part {
  table: string;
  /** Rows as they were before being removed or overwritten, or as the change left them. */
  kind: "removed" | "overwritten" | "written";
  /** SQL row literals, `(1,'a'),(2,'b')`, in the order of the shape's columns. */
  rows: string;
}
