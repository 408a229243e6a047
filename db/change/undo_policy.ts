/** A key can be handed out again. Whether the row that holds it now is the same one has to be judged by its values. */
import { Rejection } from "../rejection.ts";
import type { ColumnLayout, Layout } from "./manifest.ts";
import { nameOf } from "./manifest.ts";
import { type Cell, showCell } from "./parts.ts";

const MAX_DOUBTS = 10;
/** Values that strangers share too often to count as likeness. */
const COMMON = new Set(["0", "1", "0.0", '""', "true", "false"]);
const NAME_LIKE = /name|title|email|login|label/i;

export const KEY_HANDED_OVER =
  "The change gave a key to another row, and later rows point at it. They would belong to a stranger";

export function conflict(message: string): never {
  throw new Rejection("undo_conflict", `${message}. An undo never overwrites later work, so nothing was changed.`);
}

function shorten(cell: Cell): string {
  const text = showCell(cell);
  return text.length > 60 ? `${text.slice(0, 60).toWellFormed()}…` : text;
}

/** Such as `u 3 (id = 3)`. A key that is kept from agents is left out. */
export function nameRow(layout: Layout, cells: Cell[]): string {
  const key = layout.key.map((i) => ({ ...layout.columns[i]!, value: shorten(cells[i]!) }));
  if (layout.columns.every(({ hidden }) => hidden)) return "a row of a table that is kept from agents";
  if (key.some(({ hidden }) => hidden)) return `a row of ${nameOf(layout)}`;
  return `${nameOf(layout)} ${key.map(({ value }) => value).join(", ")} (${key.map(nameOf).join(", ")})`;
}

export function nameColumn(column: ColumnLayout): string {
  return column.hidden ? "a column that is kept from agents" : `the column ${JSON.stringify(nameOf(column))}`;
}

/** The columns outside the key that say something about which row this is. */
function tellingColumns({ key, columns }: Layout, then: Cell[], now: Cell[]): number[] {
  return [...then.keys()].filter((i) =>
    !key.includes(i) && !columns[i]!.implicit && then[i] !== "null" && !(then[i] === now[i] && COMMON.has(then[i]!))
  );
}

/** Collects the rows that may have been replaced by others, and refuses on one that surely was. */
export class Doubts {
  readonly #found: string[] = [];
  #more = 0;

  get all(): string[] {
    return this.#more > 0 ? [...this.#found, `${this.#more} more rows are in the same doubt.`] : this.#found;
  }

  /** For a row that restored rows will point at. An edit mostly leaves its name, or else its first text. */
  checkParent(layout: Layout, then: Cell[], now: Cell[]): void {
    const telling = tellingColumns(layout, then, now);
    const changed = telling.filter((i) => then[i] !== now[i]);
    const texts = telling.filter((i) => then[i]!.startsWith('"'));
    const name = texts.find((i) => NAME_LIKE.test(nameOf(layout.columns[i]!))) ?? texts[0];
    const keptName = name !== undefined && !changed.includes(name);
    if (changed.length <= telling.length * (keptName ? 2 / 3 : 1 / 4)) return;
    if (changed.length === telling.length && changed.length > 1) {
      conflict(`${nameRow(layout, then)} is another row now, and the restored rows would belong to that stranger`);
    }
    this.#add(layout, changed, then, now);
  }

  /** For a row to be put back. The cells that the change wrote still match, so it takes more to doubt it. */
  checkOwn(layout: Layout, before: Cell[], after: Cell[], now: Cell[]): void {
    const telling = tellingColumns(layout, after, now).filter((i) => before[i] === after[i]);
    const changed = telling.filter((i) => after[i] !== now[i]);
    if (changed.length > telling.length / 2) this.#add(layout, changed, after, now);
  }

  #add(layout: Layout, changed: number[], then: Cell[], now: Cell[]): void {
    if (this.#found.length === MAX_DOUBTS) return void this.#more++;
    const shown = changed.filter((i) => !layout.columns[i]!.hidden).slice(0, 4)
      .map((i) => `${nameOf(layout.columns[i]!)} was ${shorten(then[i]!)} and is ${shorten(now[i]!)}`);
    this.#found.push(`${nameRow(layout, then)} was edited, or is another row under the same key: ${shown.join("; ")}.`);
  }
}
