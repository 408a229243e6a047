/**
 * A part is one line of JSON with some rows of one table: `{"table":0,"kind":"deleted","count":2,"rows":[…]}`.
 * A row is its cells in the layout's order, and an updated row its cells before and then after. Brackets between
 * cells mean nothing, which lets an engine write a part without handing each row to JavaScript.
 */

export type RowKind = "deleted" | "updated" | "inserted";
export const ROW_KINDS: RowKind[] = ["deleted", "updated", "inserted"];

/** Beside the changed rows, a copy holds the rows that they pointed at, and those that a batch left out. */
export type PartKind = RowKind | "parent" | "skipped";

/**
 * One stored value as JSON text, which is never parsed into a number that could round it: `null`, a number, a string,
 * `{"blob":"hex"}`, `{"text":"hex"}` for text that is not Unicode, or `{"real":"-0.0"}`.
 */
export type Cell = string;

export interface PartHeader {
  /** The position of its layout in the manifest. */
  table: number;
  kind: PartKind;
  count: number;
}

export interface RowChange {
  before?: Cell[];
  after?: Cell[];
}

const ROWS = ',"rows":[';
const CELL = /"[^"\\]*(?:\\.[^"\\]*)*"|\{[^}]*\}|[^,[\]]+/g;

export function writePart(header: PartHeader, rows: string): string {
  return `${JSON.stringify(header).slice(0, -1)}${ROWS}${rows}]}`;
}

/** Rows as the text that `writePart` takes. */
export function joinRows(rows: RowChange[]): string {
  // One join of all the cells takes half as long as one for each row.
  const pieces: string[] = [];
  for (const { before = [], after = [] } of rows) {
    const start = pieces.push(pieces.length > 0 ? "],[" : "[");
    for (const cell of before) pieces.push(cell, ",");
    for (const cell of after) pieces.push(cell, ",");
    if (pieces.length > start) pieces.pop();
  }
  return pieces.length > 0 ? `${pieces.join("")}]` : "";
}

export function readHeader(part: string): PartHeader {
  return JSON.parse(`${part.slice(0, part.indexOf(ROWS))}}`);
}

export function readCells(rows: string): Cell[] {
  return rows.match(CELL) ?? [];
}

export function readRows(part: string): RowChange[] {
  const { kind, count } = readHeader(part);
  const cells = readCells(part.slice(part.indexOf(ROWS) + ROWS.length, -2));
  const width = cells.length / count;
  const rows: RowChange[] = [];
  for (let start = 0; rows.length < count; start += width) {
    const middle = start + (kind === "updated" ? width / 2 : width);
    const first = cells.slice(start, middle);
    if (kind === "updated") rows.push({ before: first, after: cells.slice(middle, start + width) });
    else rows.push(kind === "deleted" ? { before: first } : { after: first });
  }
  return rows;
}

/** A cell as a person would write it in SQL. Its text is left as it is, so it still needs escaping to be shown. */
export function showCell(cell: Cell): string {
  if (cell.startsWith('"')) return `'${JSON.parse(cell).replaceAll("'", "''")}'`;
  if (!cell.startsWith("{")) return cell === "null" ? "NULL" : cell;
  const { blob, text, real } = JSON.parse(cell);
  return real ?? (blob === undefined ? `CAST(X'${text}' AS TEXT)` : `X'${blob}'`);
}

/** The text of a string, and any other cell as it is written. */
export function plainText(cell: Cell): string {
  return cell.startsWith('"') ? JSON.parse(cell) : cell;
}

/** Equal for two rows of a table that have, or had, the same key. */
export function keyOf(key: number[], { before, after }: RowChange): string {
  return key.length === 1 ? (before ?? after)![key[0]!]! : key.map((i) => (before ?? after)![i]).join();
}
