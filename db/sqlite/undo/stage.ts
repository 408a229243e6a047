/** One table's kept rows, in TEMP tables beside the table that an undo puts them back into. */
import type { Layout } from "../../change/manifest.ts";
import { type Cell, readCells } from "../../change/parts.ts";
import type { Connection } from "../connection.ts";
import type { Schema } from "../schema.ts";
import { quoteName } from "../sql_text.ts";
import { cellOf, rowOf } from "../change/cells.ts";
import type { Tuples } from "./kept_copy.ts";
import { type Shape, shapeOf } from "../change/shape.ts";

export class Stage {
  /** Rows as they were, and as the change left them. The two sides of an update have the same `n`. */
  readonly was: string;
  readonly left: string;
  /** The rows of `left` as they are now. */
  readonly now: string;
  readonly slots: string[];
  /** The row `t` of the table as it is before the undo. */
  readonly current: string[];
  #count = 0;

  constructor(readonly connection: Connection, readonly layout: Layout) {
    this.slots = layout.columns.map((_, i) => `c${i}`);
    this.current = layout.columns.map(({ after }) => after === undefined ? "NULL" : `t.${quoteName(after)}`);
    [this.was, this.left, this.now] = [0, 1, 2].map(() => connection.scratchName()) as [string, string, string];
    for (const name of [this.was, this.left, this.now]) {
      connection.exec(`CREATE TEMP TABLE ${name} (n INTEGER PRIMARY KEY, ${this.slots})`);
    }
  }

  load({ before, after }: Tuples): void {
    const start = this.#count;
    for (const [name, rows] of [[this.was, before], [this.left, after]]) {
      if (!rows) continue;
      // SQLite numbers rows on from the highest, so a placeholder makes both sides start at the same `n`.
      this.connection.exec(`INSERT INTO ${name} (n) VALUES (${start + 1})`);
      const { lastInsertRowid } = this.connection.prepare(`INSERT INTO ${name} (${this.slots}) VALUES ${rows}`).run();
      this.connection.exec(`DELETE FROM ${name} WHERE n = ${start + 1}`);
      this.#count = Number(lastInsertRowid);
    }
  }

  /** Format 1 does not pair the sides of an update, and knows a row by its row id even where it has a key. */
  upgrade(schema: Schema): void {
    const { layout, connection } = this;
    const table = schema.find(layout.after ?? "");
    if (!table) return;
    const place = layout.key.map((i) => `c${i}`);
    connection.exec(`CREATE INDEX ${connection.scratchName()} ON ${this.was} (${place});
      UPDATE ${this.left} AS a SET n = b.n FROM ${this.was} AS b WHERE ${
      place.map((slot) => `b.${slot} = a.${slot}`).join(" AND ")
    }`);
    layout.key = shapeOf(connection, schema, table).key.map((name) =>
      layout.columns.findIndex(({ after }) => after === name)
    );
  }

  cells(row: string): string[] {
    return this.slots.map((slot) => `${row}.${slot}`);
  }

  /** True for the row `t` of the table that has the key of this one. */
  hasKeyOf(row: string[], { keyCollations }: Shape): string {
    const { columns, key } = this.layout;
    const rowid = columns.findIndex(({ implicit, after }) => implicit && after !== undefined);
    // A key other than the row id may hold NULL, and then only the row id tells such rows apart.
    const unique = rowid === -1
      ? "1"
      : `(${key.map((i) => `${row[i]} NOTNULL`).join(" AND ")} OR ${this.current[rowid]} = ${row[rowid]})`;
    return `${
      key.map((i, k) => `${this.current[i]} IS +${row[i]}${keyCollations[k] ?? ""}`).join(" AND ")
    } AND ${unique}`;
  }

  /** True for a row `t` of the table that is among those that the change wrote. */
  isFound(schema: Schema): string {
    const shape = shapeOf(this.connection, schema, schema.find(this.layout.after!)!);
    const place = shape.locator.map((_, k) => this.layout.columns.findIndex(({ after }) => after === shape.columns[k]));
    const cells = place.map((i, k) =>
      `${this.current[i]}${shape.locator[k] ? ` COLLATE ${quoteName(shape.locator[k])}` : ""}`
    );
    return `((${cells}) IN (SELECT ${place.map((i) => `c${i}`)} FROM ${this.now}))`;
  }

  each(rows: string[][], from: string, visit: (rows: Cell[][]) => void): void {
    const texts = rows.map((row) => rowOf(row.map((value) => cellOf(value, true, false))));
    this.connection.each<string[]>({ sql: `SELECT ${texts} FROM ${from}`, width: rows.length }, (found) => {
      visit(found.map((text) => readCells(text)));
    });
  }

  first(row: string[], from: string): Cell[] | undefined {
    let found: Cell[] | undefined;
    this.each([row], `${from} LIMIT 1`, ([cells]) => found = cells);
    return found;
  }
}
