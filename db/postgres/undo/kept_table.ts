/** Finds the rows of a kept copy in their table, by their declared key. */
import type { Cell } from "../../change/parts.ts";
import type { Catalog, Table } from "../catalog.ts";
import { conflict } from "../../change/conflicts.ts";
import type { KeptLayout } from "../change/layout.ts";
import { readable, type Row, type RowReader } from "../change/rows.ts";

/** Whether the table and its columns now bear the names that they had before the change, or after it. */
export type Naming = "before" | "after";

export class KeptTable {
  private constructor(readonly table: Table, readonly layout: KeptLayout, private readonly naming: Naming) {}

  static async find(catalog: Catalog, layout: KeptLayout, naming: Naming): Promise<KeptTable> {
    const { sql } = (naming === "before" ? layout.was : layout.is)!;
    const relation = catalog.relations.find((relation) => relation.sql === sql && relation.kind === "table");
    if (!relation) conflict({ kind: "schema_changed", name: layout[naming]! });
    return new KeptTable(await catalog.table(relation), layout, naming);
  }

  positionOf(column: string): number {
    return this.layout.columns.findIndex((kept) => kept[this.naming] === column);
  }

  /** A row of the table with its cells in the layout's order. */
  spread(rows: Row[]): Row[] {
    const names = readable(this.table).map(({ name }) => name);
    const positions = this.layout.columns.map((column) => names.indexOf(column[this.naming]!));
    if (positions.length === names.length && positions.every((at, i) => at === i)) return rows;
    return rows.map(({ location, cells }) => ({ location, cells: positions.map((at) => cells[at] ?? "null") }));
  }

  /** `side` tells which side of the change the rows are from. Where rows are alike, each gets one of its own. */
  async locate(reader: RowReader, rows: Cell[][], side: "was" | "is"): Promise<(Row | undefined)[]> {
    const { key, columns, keyed } = this.layout;
    const own = this.naming === "before" ? "was" : "is";
    const lookup = {
      columns: key.map((i) => columns[i]![this.naming]!),
      types: key.map((i) => [...new Set([columns[i]![side]!.type, columns[i]![own]!.type])].join("::")),
      byText: !keyed,
    };
    const groups = await reader.matching(this.table, lookup, rows.map((row) => key.map((i) => row[i]!)));
    if (keyed && groups.some(({ length }) => length > 1)) conflict({ kind: "key_ambiguous", name: this.table.name });
    const found = groups.map((group) => group.pop());
    const spread = this.spread(found.map((row) => row ?? { location: "", cells: [] }));
    return found.map((row, i) => row && spread[i]);
  }
}
