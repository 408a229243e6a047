/** The rows of one batch. */
import {
  joinRows,
  type KeptCopy,
  type Manifest,
  readHeader,
  readManifest,
  readRows,
  type Recorded,
  recordedOf,
  ROW_KINDS,
  type RowChange,
  type RowKind,
  sizeOf,
  writePart,
} from "../../db/database.ts";
import { refuse } from "../refusal.ts";
import { Refused } from "./commit.ts";

type Table = Manifest["tables"][number];

export interface BatchRows {
  manifest: Manifest;
  parts: string[];
}

/** A batch is held in memory whole. Past the first length it is split, and past the second it cannot run. */
export const [SPLIT_LENGTH, MAX_LENGTH] = [8_000_000, 100_000_000];
export const TOO_LARGE = refuse(
  "not_permitted",
  "One batch comes to over 100 MB with the rows that its cascades and triggers reach. Change those rows first.",
);

/** Returns a `keep` that adds to `parts`, and rolls the batch back once they are too long. */
export function collectInto(parts: string[], maxLength: number): (part: string) => void {
  let length = 0;
  return (part) => {
    if ((length += part.length) > maxLength) throw new Refused(TOO_LARGE);
    parts.push(part);
  };
}

export function load(batch: KeptCopy): BatchRows {
  return { manifest: readManifest(batch.manifest), parts: [...batch.parts()] };
}

/** Takes each part apart once, however often it is read. */
export function parsed({ manifest, parts }: BatchRows): Recorded {
  const [{ rows }, known] = [recordedOf(manifest, parts), new Map<string, RowChange[]>()];
  return { manifest, rows: (at, kind) => known.getOrInsertComputed(`${at} ${kind}`, () => [...rows(at, kind)]) };
}

/** The table that the statement names, if it changes rows there. Progress is counted in its rows. */
export function ownTable({ tables }: Manifest): Table | undefined {
  return tables.find((table) => table.direct && sizeOf(table) > 0);
}

export function countOwn(manifest: Manifest): number {
  const table = ownTable(manifest);
  return table ? sizeOf(table) : 0;
}

/** The rows that it updates or deletes in one table. */
export function rowsIn({ manifest, rows }: Recorded, table: Table): RowChange[] {
  const at = manifest.tables.findIndex(({ after, parentOf }) => after === table.after && !parentOf);
  return at === -1 ? [] : [...rows(at, "deleted"), ...rows(at, "updated")];
}

/** `edit` gets the rows of one part at a time, with their table as it was counted before. */
export function rewrite(
  { manifest, parts }: BatchRows,
  edit: (table: Table, rows: RowChange[]) => RowChange[],
): BatchRows {
  const tables = manifest.tables.map((table) => ({ ...table, deleted: 0, updated: 0, inserted: 0 }));
  const edited = parts.flatMap((part) => {
    const { table, kind: was } = readHeader(part);
    if (!ROW_KINDS.includes(was as RowKind)) return part;
    const rows = edit(manifest.tables[table]!, readRows(part));
    if (rows.length === 0) return [];
    const kind = !rows[0]!.after ? "deleted" : rows[0]!.before ? "updated" : "inserted";
    tables[table]![kind] += rows.length;
    return writePart({ table, kind, count: rows.length }, joinRows(rows));
  });
  return { manifest: { ...manifest, tables }, parts: edited };
}
