/** How a message names a row, a column and a value. What is kept from agents is left out. */
import { type ColumnLayout, type Layout, nameOf } from "./manifest.ts";
import { type Cell, showCell } from "./parts.ts";

export function shorten(cell: Cell): string {
  const text = showCell(cell);
  return text.length > 60 ? `${text.slice(0, 60).toWellFormed()}…` : text;
}

/** Such as `u 3 (id = 3)`. */
export function nameRow(layout: Layout, cells: Cell[]): string {
  const key = layout.key.map((i) => ({ ...layout.columns[i]!, value: shorten(cells[i]!) }));
  if (layout.columns.every(({ hidden }) => hidden)) return "a row of a table that is kept from agents";
  if (key.some(({ hidden }) => hidden)) return `a row of ${nameOf(layout)}`;
  const shown = key.slice(0, 4);
  return `${nameOf(layout)} ${shown.map(({ value }) => value).join(", ")} (${shown.map(nameOf).join(", ")})`;
}

export function nameColumn(column: ColumnLayout): string {
  return column.hidden ? "a column that is kept from agents" : `the column ${JSON.stringify(nameOf(column))}`;
}
