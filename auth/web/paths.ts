import type { PartKind } from "../../db/database.ts";

/** The page of a change, by the id of its request or of its copy. */
export function changePath(id: string): string {
  return `/changes/${id}`;
}

/** One row of that change: its table's position in the manifest, and its own among the rows of its kind. */
export function rowPath(change: string, { at, kind, number }: { at: number; kind: PartKind; number: number }): string {
  return `${change}/rows/${at}/${number}?kind=${kind}`;
}
