/** A copy notes the rows that its old foreign keys pointed at, so that an undo can see whether they are still the same. */
import { hash } from "node:crypto";
import type { Layout } from "./manifest.ts";
import { type Cell, readCells } from "./parts.ts";

const KEPT_LENGTH = 60;

/** A long value is kept as its start and a hash, which is enough to show it and to notice any edit. */
export function abridge(cell: Cell): Cell {
  if (cell.length <= 2 * KEPT_LENGTH) return cell;
  const start = cell.startsWith('"') ? JSON.parse(cell).slice(0, KEPT_LENGTH).toWellFormed() : "";
  return JSON.stringify(`${start}… ${hash("sha256", cell, "base64").slice(0, 12)}`);
}

export function abridgeParents({ columns, key }: Layout, rows: string): string {
  return readCells(rows).map((cell, i) => key.includes(i % columns.length) ? cell : abridge(cell)).join();
}

/** Format 2 kept the first 60 characters or bytes of each value, and on PostgreSQL kept them as text. */
export function isAsKept(kept: Cell, now: Cell, version: number): boolean {
  if (kept === now || version > 2) return kept === now || kept === abridge(now);
  const start = kept.replace(/"\}?$/, "");
  return (start.length > KEPT_LENGTH && now.startsWith(start)) || kept === `"${now}"`;
}
