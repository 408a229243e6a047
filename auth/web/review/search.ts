/** Finds rows among those of a change: by a value, or by the column that changes in them. */
import { type Cell, plainText } from "../../../db/database.ts";
import { KINDS, type Reviewed, type Row } from "./reviewed.ts";

export const MAX_QUERY_LENGTH = 200;
export const MAX_FOUND = 50;

export interface Found {
  /** The rows that have the text as their key, or as a part of it. */
  byKey: Row[];
  byValue: Row[];
  hasMore: boolean;
}

/** A stored part spells some characters with escapes, so it is sifted by the longest stretch that has none. */
function sievesFor(query: string): Record<"anywhere" | "whole", RegExp> {
  const plain = query.split(/["\\\p{C}\p{Zl}\p{Zp}]/u).reduce((a, b) => b.length > a.length ? b : a);
  const pattern = RegExp.escape(plain);
  return {
    anywhere: new RegExp(pattern, "i"),
    whole: new RegExp(plain === query ? `[[,"]${pattern}[\\],"]` : pattern, "i"),
  };
}

/** Case does not matter. A hidden column is not searched. */
export async function search(reviewed: Reviewed, query: string): Promise<Found> {
  const sieves = sievesFor(query);
  const [within, exactly] = [RegExp.escape(query), `^${RegExp.escape(query)}$`].map((text) => new RegExp(text, "i"));
  const found: Found = { byKey: [], byValue: [], hasMore: false };
  const add = (rows: Row[], row: Row): unknown => rows.length < MAX_FOUND ? rows.push(row) : found.hasMore = true;
  for (const [at, { columns, key, keyed }] of reviewed.tables) {
    const shown = [...columns.keys()].filter((i) => !columns[i]!.hidden && (!columns[i]!.implicit || key.includes(i)));
    const keys = keyed === false ? [] : key.filter((i) => shown.includes(i));
    const holds = (cells: Cell[] | undefined, among: number[], pattern: RegExp): boolean =>
      cells !== undefined && among.some((i) => pattern.test(plainText(cells[i]!)));
    // How long the sifting takes would tell whoever holds the link what a hidden column holds.
    const hasHidden = columns.some(({ hidden }) => hidden);
    for (const kind of KINDS) {
      const known = found.byKey.length;
      const mayHold = (text: string): boolean => hasHidden || sieves[found.hasMore ? "whole" : "anywhere"].test(text);
      for await (const rows of reviewed.scan(at, kind, mayHold)) {
        for (const row of rows) {
          const has = (among: number[], pattern: RegExp): boolean =>
            holds(row.before, among, pattern) || holds(row.after, among, pattern);
          if (has(keys, exactly!)) add(found.byKey, row);
          else if (!found.hasMore && has(shown, within!)) add(found.byValue, row);
        }
        const hasKeys = keys.length === 1 ? found.byKey.length > known : found.byKey.length === MAX_FOUND;
        if (found.hasMore && (hasKeys || keys.length === 0)) break;
      }
    }
  }
  return found;
}

export interface ColumnFilter {
  column: number;
  /** Only the rows in which it becomes NULL or the empty text. */
  emptied: boolean;
}

/** How many updated rows the filter lets through. */
export function countFor({ manifest }: Reviewed, at: number, { column, emptied }: ColumnFilter): number {
  const { hidden, changes } = manifest.tables[at]?.columns[column] ?? {};
  return hidden ? 0 : changes?.[emptied ? "emptied" : "count"] ?? 0;
}

export async function changedIn(
  reviewed: Reviewed,
  at: number,
  filter: ColumnFilter,
  offset: number,
  limit: number,
): Promise<Row[]> {
  const { column: i, emptied } = filter;
  const [table, count] = [reviewed.manifest.tables[at]!, countFor(reviewed, at, filter)];
  if (count === table.updated) return reviewed.slice(at, ["updated"], offset, limit);
  const isWanted = ({ before, after }: Row): boolean =>
    before![i] !== after![i] && (!emptied || after![i] === "null" || after![i] === '""');
  const found: Row[] = [];
  let seen = 0;
  for await (const rows of reviewed.scan(at, "updated", () => true, table.columns[i]!.changes!.rows[0])) {
    for (const row of rows.filter(isWanted)) if (seen++ >= offset && found.length < limit) found.push(row);
    if (found.length === limit || seen === count) break;
  }
  return found;
}
