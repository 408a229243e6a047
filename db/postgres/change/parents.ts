/** The rows that the old values of foreign keys point at, so that an undo can see whether they are still the same. */
import type { Cell, RowChange } from "../../change/parts.ts";
import type { Catalog, ForeignKey, Table } from "../catalog.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { type KeptLayout, layoutOf, type TableDiff } from "./layout.ts";
import { readable, type RowReader } from "./rows.ts";

type Pointers = { layout: number; columns: number[]; types: string[]; tuples: Map<string, Cell[]> };

/** The old values of these columns, in the rows where an undo would bring them back. */
export function oldValues(rows: RowChange[], columns: number[]): Cell[][] {
  return rows.filter(({ before, after }) => before && columns.some((i) => before[i] !== after?.[i]))
    .map(({ before }) => columns.map((i) => before![i]!)).filter((tuple) => !tuple.includes("null"));
}

export class Parents {
  readonly #pointers = new Map<ForeignKey, Pointers>();

  constructor(
    private readonly before: Catalog,
    private readonly visible: VisibleSchema,
    private readonly reader: RowReader,
  ) {}

  /** Takes some changed rows of the layout at position `at`. */
  note(table: Table, layout: KeptLayout, at: number, rows: RowChange[]): void {
    for (const key of table.foreignKeys.filter((key) => key.table === table.oid)) {
      const columns = key.columns.map((name) => layout.columns.findIndex(({ before }) => before === name));
      for (const tuple of columns.includes(-1) ? [] : oldValues(rows, columns)) {
        const start = (): Pointers => ({
          layout: at,
          columns,
          types: columns.map((i) => layout.columns[i]!.was!.type),
          tuples: new Map(),
        });
        this.#pointers.getOrInsertComputed(key, start).tuples.set(`${tuple}`, tuple);
      }
    }
  }

  async *read(): AsyncGenerator<TableDiff> {
    const { catalog, hidden } = this.visible;
    for (const [key, { types, tuples, ...parentOf }] of this.#pointers) {
      const relation = catalog.get(key.parent);
      if (!relation?.traceable || hidden.hasTable(relation)) continue;
      const parent = await catalog.table(relation);
      // A column keeps its number through a rename.
      const was = await this.before.table(this.before.get(key.parent)!);
      const old = key.parentColumns.map((name) => was.columns.find((column) => column.name === name)!);
      const positions = old.map(({ number }) => readable(parent).findIndex((column) => column.number === number));
      if (positions.includes(-1)) continue;
      const now = positions.map((i) => readable(parent)[i]!);
      // A key that has got another type may have no equality with the old values.
      const [columns, byText] = [now.map(({ name }) => name), now.some(({ type }, i) => type !== old[i]!.type)];
      const lookup = { columns, types: byText ? types.map(() => "text") : types, byText };
      const found = await this.reader.matching(parent, lookup, [...tuples.values()]);
      const rows = found.flat().map(({ cells }) => ({ after: cells }));
      if (rows.length > 0) {
        yield { layout: { ...layoutOf(undefined, parent), key: positions, keyed: true, parentOf }, rows };
      }
    }
  }
}
