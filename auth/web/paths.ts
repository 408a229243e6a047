import type { PartKind } from "../../db/database.ts";

/** The page of a change, by the id of its request or of its copy. */
export function changePath(id: string): string {
  return `/changes/${id}`;
}

/** The rows of one table of that change, by its position in the manifest. */
export function tablePath(
  change: string,
  at: number,
  only: { kind?: PartKind; column?: number; emptied?: boolean; page?: number },
): string {
  const given = Object.entries(only).filter(([, value]) => value !== undefined && value !== false);
  return `${change}/rows/${at}?${given.map((pair) => pair.join("=")).join("&")}`.replace(/\?$/, "");
}

/** One row, by its number among those of its kind, or one value of it. */
export function rowPath(
  change: string,
  { at, kind, number }: { at: number; kind: PartKind; number: number },
  column?: number,
): string {
  return `${change}/rows/${at}/${number}${column === undefined ? "" : `/${column}`}?kind=${kind}`;
}
