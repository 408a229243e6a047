/** One table's share of an undo: its kept rows in TEMP tables, the checks against what is there now, and the writes. */
import { conflict, type Doubts, nameColumn, nameRow } from "../../change/likeness.ts";
import { type Layout, nameOf, reversed } from "../../change/manifest.ts";
import { type Cell, readCells } from "../../change/parts.ts";
import type { Connection } from "../connection.ts";
import type { Schema } from "../schema.ts";
import { quoteName } from "../sql_text.ts";
import { cellOf, identical, literalOf, rowOf } from "./cells.ts";
import type { TableDiff } from "./diff.ts";
import { glimpse } from "./findings.ts";
import type { Tuples } from "./kept_copy.ts";
import { inMain, shapeOf } from "./shape.ts";

/** Rows that are compared one by one, to see whether they are still the same rows. */
const MAX_SUSPECTS = 10_000;

export class TableUndo {
  /** Rows as they were, and as the change left them. The two sides of an update have the same `n`. */
  readonly #was: string;
  readonly #left: string;
  /** The rows of `#left` as they are now. */
  readonly #now: string;
  readonly #slots: string[];
  /** The row `t` of the table as it is before the undo. */
  readonly #current: string[];
  #count = 0;

  constructor(private readonly connection: Connection, readonly layout: Layout) {
    this.#slots = layout.columns.map((_, i) => `c${i}`);
    this.#current = layout.columns.map(({ after }) => after === undefined ? "NULL" : `t.${quoteName(after)}`);
    [this.#was, this.#left, this.#now] = [0, 1, 2].map(() => connection.scratchName()) as [string, string, string];
    for (const name of [this.#was, this.#left, this.#now]) {
      connection.exec(`CREATE TEMP TABLE ${name} (n INTEGER PRIMARY KEY, ${this.#slots})`);
    }
  }

  load({ before, after }: Tuples): void {
    let added = 0;
    for (const [name, rows] of [[this.#was, before], [this.#left, after]]) {
      const sql = `INSERT INTO ${name} SELECT ${this.#count} + row_number() OVER (), * FROM (VALUES ${rows})`;
      if (rows) added = Number(this.connection.prepare(sql).run().changes);
    }
    this.#count += added;
  }

  /** Format 1 does not pair the sides of an update, and knows a row by its row id even where it has a key. */
  upgrade(schema: Schema): void {
    const { layout, connection } = this;
    const table = schema.find(layout.after ?? "");
    if (!table) return;
    const place = layout.key.map((i) => `c${i}`);
    connection.exec(`CREATE INDEX ${connection.scratchName()} ON ${this.#was} (${place});
      UPDATE ${this.#left} AS a SET n = b.n FROM ${this.#was} AS b WHERE ${
      place.map((slot) => `b.${slot} = a.${slot}`).join(" AND ")
    }`);
    layout.key = shapeOf(connection, schema, table).key.map((name) =>
      layout.columns.findIndex(({ after }) => after === name)
    );
  }

  /** Finds the rows that the change wrote, and refuses unless each cell that it altered is as it left it. */
  check(schema: Schema, doubts: Doubts): void {
    const { connection, layout } = this;
    const { columns, key } = layout;
    if (layout.after === undefined) return;
    const [b, a, now] = [this.#in("b"), this.#in("a"), this.#in("now")];
    const table = `${inMain(layout.after)} AS t`;
    const rowid = columns.findIndex(({ implicit, after }) => implicit && after !== undefined);
    // A key other than the row id may hold NULL, and then only the row id tells such rows apart.
    const unique = rowid === -1
      ? "1"
      : `(${key.map((i) => `${a[i]} NOTNULL`).join(" AND ")} OR ${this.#current[rowid]} = ${a[rowid]})`;
    const found = `${key.map((i) => `${this.#current[i]} IS +${a[i]}`).join(" AND ")} AND ${unique}`;
    connection.exec(
      `INSERT OR IGNORE INTO ${this.#now} SELECT a.n, ${this.#current} FROM ${this.#left} AS a CROSS JOIN ${table} WHERE ${found}`,
    );
    const [missing] = this.#read([a], `${this.#left} AS a WHERE n NOT IN (SELECT n FROM ${this.#now})`, 1);
    if (missing) conflict(`${nameRow(layout, missing[0]!)} was changed or removed since: no row has that key now`);

    const compared = [...columns.keys()].filter((i) => !columns[i]!.implicit && columns[i]!.after !== undefined);
    const pick = (row: string[]): string[] => compared.map((i) => row[i]!);
    const differing = `${this.#left} AS a JOIN ${this.#now} AS now USING (n) LEFT JOIN ${this.#was} AS b USING (n)
      WHERE NOT ${identical(pick(a), pick(now))}`;
    for (const i of connection.first(`SELECT 1 FROM ${differing}`) ? compared : []) {
      // A row or a column that the undo takes away must hold nothing but what the change put there.
      const altered = columns[i]!.before === undefined ? "1" : `(b.n ISNULL OR NOT ${identical([b[i]!], [a[i]!])})`;
      const [row] = this.#read([a], `${differing} AND ${altered} AND NOT ${identical([a[i]!], [now[i]!])}`, 1);
      if (row) {
        conflict(
          `${nameRow(layout, row[0]!)} was changed or removed since: ${
            nameColumn(columns[i]!)
          } holds another value now`,
        );
      }
    }
    for (
      const [before, after, current] of this.#read(
        [b, a, now].map((row) => row.map(glimpse)),
        `${differing} AND b.n NOTNULL`,
        MAX_SUSPECTS,
      )
    ) {
      doubts.checkOwn(layout, before!, after!, current!);
    }
    const others = `${table} WHERE NOT ${this.#isFound(schema)}`;
    const [later] = layout.before === undefined ? this.#read([this.#current], others, 1) : [];
    if (later) conflict(`${nameRow(layout, later[0]!)} was added since, to a table that the undo would drop`);
    for (const [i, { before, fill }] of columns.entries()) {
      if (before !== undefined || fill === undefined) continue;
      const [row] = this.#read(
        [this.#current],
        `${others} AND NOT ${identical([this.#current[i]!], [literalOf(fill)])}`,
        1,
      );
      if (row) {
        conflict(
          `${nameRow(layout, row[0]!)} has since been given a value in ${
            nameColumn(columns[i]!)
          }, which the undo would drop`,
        );
      }
    }
  }

  /** For a layout of parents. `child` holds the rows that will point at them again. */
  checkParents(schema: Schema, child: TableUndo, doubts: Doubts): void {
    const { layout } = this;
    const { columns, key, parentOf } = layout;
    const table = schema.find(layout.after!);
    const names = new Set(table ? schema.columns(table).map(({ name }) => name) : []);
    const a = this.#in("a");
    const kept = key.every((i) => names.has(columns[i]!.after!));
    const at = (values: string[]): string => key.map((i, k) => `${this.#current[i]} = +${values[k]}`).join(" AND ");
    const from = `${inMain(layout.after!)} AS t`;
    const own = key.map((i) => a[i]!);
    const [gone] = this.#read(
      [a],
      `${this.#left} AS a WHERE ${kept ? `NOT EXISTS (SELECT 1 FROM ${from} WHERE ${at(own)})` : 1}`,
      1,
    );
    if (gone) conflict(`${nameRow(layout, gone[0]!)} is gone, so a restored row's foreign key would point at nothing`);
    if (!kept) return;
    const now = columns.map(({ after }, i) =>
      key.includes(i) || !names.has(after!) ? a[i]! : glimpse(this.#current[i]!)
    );
    const edited = `${this.#left} AS a CROSS JOIN ${from} WHERE ${at(own)} AND NOT ${identical(a, now)}`;
    this.#each([a, now], edited, ([then, current]) => doubts.checkParent(layout, then!, current!));
    // A row that pointed at nothing must not be handed to whoever has taken that key since.
    const pointing = parentOf!.columns.map((i) => `b.c${i}`);
    const keyNow = key.map((i) => this.#current[i]!);
    const [stranger] = this.#read(
      [columns.map((_, i) => key.includes(i) ? this.#current[i]! : "NULL")],
      `${child.#was} AS b LEFT JOIN ${child.#left} AS a USING (n) CROSS JOIN ${from} WHERE ${at(pointing)}
       AND (a.n ISNULL OR NOT ${identical(pointing, parentOf!.columns.map((i) => `a.c${i}`))})
       AND (${keyNow.map((cell) => `+${cell}`)}) NOT IN (SELECT ${key.map((i) => `c${i}`)} FROM ${this.#left})`,
      1,
    );
    if (stranger) {
      conflict(`${nameRow(layout, stranger[0]!)} was added since, and the restored rows would belong to that stranger`);
    }
  }

  /** Takes out the rows that the change wrote. With `whole`, sets the other rows aside and drops the table. */
  remove(schema: Schema, whole: boolean): (schema: Schema) => void {
    const { connection, layout } = this;
    const { columns } = layout;
    const merged = columns.flatMap(({ before, after, implicit }, i) =>
      before === undefined || after === undefined
        ? []
        : `c${i} = iif(${
          implicit && !layout.key.includes(i) ? 1 : identical([`b.c${i}`], [`a.c${i}`])
        }, now.c${i}, b.c${i})`
    );
    if (merged.length > 0) {
      connection.exec(
        `UPDATE ${this.#was} AS b SET ${merged} FROM ${this.#left} AS a JOIN ${this.#now} AS now USING (n) WHERE a.n = b.n`,
      );
    }
    const rest = connection.scratchName();
    connection.exec(`CREATE TEMP TABLE ${rest} (n INTEGER PRIMARY KEY, ${this.#slots})`);
    if (layout.after !== undefined) {
      const table = inMain(layout.after);
      const cells = columns.map(({ after, fill = "null" }, i) =>
        after === undefined ? literalOf(fill) : this.#current[i]!
      );
      connection.exec(
        whole
          ? `INSERT INTO ${rest} SELECT NULL, ${cells} FROM ${table} AS t WHERE NOT ${
            this.#isFound(schema)
          }; DROP TABLE ${table}`
          : `DELETE FROM ${table} AS t WHERE ${this.#isFound(schema)}`,
      );
    }
    return (schema) => layout.before === undefined ? undefined : this.#putBack(schema, rest);
  }

  get diff(): TableDiff {
    const { layout } = this;
    const columns = layout.columns.map((column) => ({ ...reversed(column), computed: undefined }));
    const [b, now] = [this.#in("b"), this.#in("now")];
    const before = now.map((cell, i) =>
      columns[i]!.before === undefined ? literalOf(columns[i]!.fill ?? "null") : cell
    );
    const after = b.map((cell, i) => columns[i]!.after === undefined ? "NULL" : cell);
    const lacking = (row: string, table: string): string => `NOT EXISTS (SELECT 1 FROM ${table} WHERE n = ${row}.n)`;
    return {
      layout: { ...reversed(layout), columns, direct: true, definition: undefined },
      untyped: columns.map(() => true),
      rows: [
        { kind: "deleted", from: `${this.#now} AS now WHERE ${lacking("now", this.#was)}`, before, order: "now.n" },
        {
          kind: "updated",
          from: `${this.#now} AS now CROSS JOIN ${this.#was} AS b WHERE b.n = now.n`,
          before,
          after,
          order: "now.n",
        },
        { kind: "inserted", from: `${this.#was} AS b WHERE ${lacking("b", this.#now)}`, after, order: "b.n" },
      ],
    };
  }

  #putBack(schema: Schema, rest: string): void {
    const { connection, layout } = this;
    const { columns } = layout;
    const table = inMain(layout.before!);
    const kept = [...columns.keys()].filter((i) => columns[i]!.before !== undefined);
    const declared = new Map(schema.columns(schema.find(layout.before!)!).map((column) => [column.name, column]));
    // A row that was added since never had the column that comes back, and takes its default if it must have a value.
    const valueOf = (i: number): string => {
      const { notnull, dflt_value } = declared.get(columns[i]!.before!) ?? {};
      return columns[i]!.after === undefined && notnull && dflt_value ? `coalesce(c${i}, ${dflt_value})` : `c${i}`;
    };
    const insert = (from: string): string =>
      `INSERT OR ABORT INTO ${table} (${kept.map((i) => quoteName(columns[i]!.before!))}) SELECT ${
        kept.map(valueOf)
      } FROM ${from}`;
    const rowid = kept.find((i) => columns[i]!.implicit);
    try {
      connection.prepare(insert(rest)).run();
      if (rowid !== undefined) {
        // A row id that no column shows is no conflict: a row whose id is taken gets the next free one.
        const [name, slot] = [quoteName(columns[rowid]!.before!), `c${rowid}`];
        connection.exec(
          `UPDATE ${this.#was} SET ${slot} = NULL WHERE EXISTS (SELECT 1 FROM ${table} AS t WHERE t.${name} = ${this.#was}.${slot})
            OR n NOT IN (SELECT min(n) FROM ${this.#was} GROUP BY ${slot});
          UPDATE ${this.#was} SET ${slot} = n + max(coalesce((SELECT max(${name}) FROM ${table}), 0), coalesce((SELECT max(${slot}) FROM ${this.#was}), 0))
            WHERE ${slot} ISNULL`,
        );
      }
      connection.prepare(insert(this.#was)).run();
    } catch (error) {
      if (!/constraint failed|datatype mismatch|cannot store/.test((error as Error).message)) throw error;
      this.#explain(error as Error);
    }
  }

  #explain({ message }: Error): never {
    const { layout } = this;
    const b = this.#in("b");
    const same = layout.key.map((i) => `t.${quoteName(layout.columns[i]!.before ?? "rowid")} = +${b[i]}`).join(" AND ");
    const [taken] = this.#read(
      [b],
      `${this.#was} AS b WHERE EXISTS (SELECT 1 FROM ${inMain(layout.before!)} AS t WHERE ${same})`,
      1,
    );
    const cause = taken
      ? `the key of ${nameRow(layout, taken[0]!)} is taken`
      : layout.columns.some(({ hidden }) => hidden)
      ? "a constraint fails"
      : message;
    conflict(`A kept row conflicts with what ${JSON.stringify(nameOf(layout))} holds now: ${cause}`);
  }

  #in(row: string): string[] {
    return this.#slots.map((slot) => `${row}.${slot}`);
  }

  /** True for a row `t` of the table that is among those that the change wrote. */
  #isFound(schema: Schema): string {
    const shape = shapeOf(this.connection, schema, schema.find(this.layout.after!)!);
    const place = shape.locator.map((_, k) => this.layout.columns.findIndex(({ after }) => after === shape.columns[k]));
    const cells = place.map((i, k) =>
      `${this.#current[i]}${shape.locator[k] ? ` COLLATE ${quoteName(shape.locator[k])}` : ""}`
    );
    return `((${cells}) IN (SELECT ${place.map((i) => `c${i}`)} FROM ${this.#now}))`;
  }

  #each(rows: string[][], from: string, visit: (rows: Cell[][]) => void): void {
    const texts = rows.map((row) => rowOf(row.map((value) => cellOf(value, true, false))));
    this.connection.each<string[]>({ sql: `SELECT ${texts} FROM ${from}`, width: rows.length }, (found) => {
      visit(found.map((text) => readCells(text)));
    });
  }

  #read(rows: string[][], from: string, limit: number): Cell[][][] {
    const found: Cell[][][] = [];
    this.#each(rows, `${from} LIMIT ${limit}`, (row) => found.push(row));
    return found;
  }
}
