/**
 * A TEMP table with each row of one table as it was when first touched, filled by TEMP triggers. Set against the
 * table afterwards it gives the net effect, whatever order cascades and triggers ran in, at a cost that follows the
 * rows changed. There is one entry for each place, that is each row id or key, that was touched:
 *
 *     seen     NULL if no row was there at first; 1 if that row was written; else 0
 *     c0…      the place, and then the rest of the row that was there at first
 *     gone     1 once that row has been removed or has moved
 *     from0…   the first place of a row that has moved here
 */
import type { ColumnLayout, RowKind } from "../../change/manifest.ts";
import { MAX_REPEATS } from "../../change/variation.ts";
import type { Connection } from "../connection.ts";
import { moduleOf, type Schema } from "../schema.ts";
import { fold, quoteName } from "../sql_text.ts";
import { cellsIn, inMain, sameLocation, type Shape } from "./shape.ts";
import type { Rules, Writes } from "./write_set.ts";

export class TableLog {
  readonly name: string;
  readonly slots: string[];
  readonly places: string[];
  readonly origins: string[];
  /** The table's name now, or nothing once it is dropped. */
  current?: string;
  /** The name now of each column that it had at first, or nothing once that is dropped. */
  names: (string | undefined)[];
  /** What may have happened to its rows. */
  readonly events = new Set<RowKind | "moved">();
  /** Every row is in the log. */
  whole = false;
  readonly #triggers = new Map<string, string>();
  /** Columns, folded: all that were updated, and those that were other than by a trigger. */
  readonly #updated = new Set<string>();
  readonly #assigned = new Set<string>();
  /** A TEMP table of the row ids that inserts gave themselves. SQLite chose the others. */
  #givenIds?: string;

  constructor(private readonly connection: Connection, readonly shape: Shape) {
    const { table, columns, locator } = shape;
    this.name = connection.scratchName();
    this.current = table.name;
    this.names = [...columns];
    this.slots = columns.map((_, i) => `c${i}`);
    this.places = this.slots.slice(0, locator.length);
    this.origins = locator.map((_, i) => `from${i}`);
    const typed = (names: string[]): string[] =>
      names.map((name, i) => `${name} ${locator[i] ? `COLLATE ${quoteName(locator[i])}` : "INTEGER"}`);
    const all = [...typed(this.places), "seen", "gone", ...typed(this.origins), ...this.slots.slice(locator.length)];
    connection.exec(`CREATE TEMP TABLE ${this.name} (${all}, PRIMARY KEY (${this.places}))`);
  }

  /** For what fires no trigger: a dropped table or column, and virtual tables other than FTS. */
  copyAll(): void {
    if (this.whole) return;
    this.connection.exec(`INSERT INTO ${this.name} (seen, ${this.slots})
      SELECT 0, ${cellsIn("t", this.names as string[])} FROM ${
      inMain(this.current!)
    } AS t WHERE 1 ON CONFLICT DO NOTHING`);
    this.whole = true;
  }

  /** TEMP triggers fire ahead of the owner's own, so they see each row before anything else can alter it. */
  watch(schema: Schema, writes: Writes, rules: Rules): void {
    const table = schema.find(this.current!)!;
    if (table.kind === "virtual") return this.#watchVirtual(schema);
    for (const name of writes.updates) this.#updated.add(name);
    for (const name of writes.assigned) this.#assigned.add(name);
    const on = inMain(table.name);
    const [old, now] = ["old", "new"].map((row) => cellsIn(row, this.names.map((name) => name ?? ""))) as [
      string[],
      string[],
    ];
    const [log, place] = [this.name, (row: string[]): string[] => row.slice(0, this.places.length)];
    const at = (row: string[]): string => sameLocation(this.shape, this.slots, row);
    const remember = (seen: number): string =>
      this.whole
        ? "SELECT 1"
        : `INSERT INTO ${log} (seen, ${this.slots}) VALUES (${seen}, ${old}) ON CONFLICT DO ${
          seen ? "UPDATE SET seen = 1 WHERE seen = 0" : "NOTHING"
        }`;
    const arrive = `INSERT INTO ${log} (gone, ${this.places}) VALUES (1, ${place(now)}) ON CONFLICT DO`;
    const vacated = `gone = 1, ${this.origins.map((origin) => `${origin} = NULL`)}`;

    if (rules.replaces && (writes.inserts || writes.updates.size > 0)) this.#watchReplaced(schema, on);
    if (writes.deletes) {
      this.events.add("deleted");
      this.#trigger(`BEFORE DELETE ON ${on}`, remember(0));
    }
    if (writes.inserts) {
      this.events.add("inserted");
      this.#trigger(`AFTER INSERT ON ${on}`, `${arrive} UPDATE SET ${vacated}`);
      if (rules.isCompared && !this.shape.implicit && !this.shape.locator[0]) this.#watchIds(on, now[0]!);
    }
    if (writes.updates.size === 0) return;
    this.events.add("updated");
    // Unless something can skip it, an update that starts also finishes, which saves a trigger for each row.
    const direct = !rules.ignores && !this.whole;
    this.#trigger(`BEFORE UPDATE ON ${on}`, remember(Number(direct)));
    if (!direct) this.#trigger(`AFTER UPDATE ON ${on}`, `UPDATE ${log} SET seen = 1 WHERE seen = 0 AND ${at(old)}`);
    if (!["rowid", ...place(this.names as string[])].some((name) => writes.updates.has(fold(name)))) return;
    this.events.add("moved").add("inserted").add("deleted");
    const moves = `WHEN NOT (${sameLocation(this.shape, old, now)})`;
    const taken = `SELECT 1 FROM ${on} AS t WHERE ${
      sameLocation(this.shape, cellsIn("t", place(this.names as string[])), now)
    }`;
    // A cascade runs before any AFTER trigger, and could meet the row in its new place and take it for an old one.
    this.#trigger(`BEFORE UPDATE ON ${on} ${moves} AND NOT EXISTS (${taken})`, `${arrive} NOTHING`);
    const first = this.places.map((slot, i) => `iif(gone, ${this.origins[i]}, ${slot})`);
    this.#trigger(
      `AFTER UPDATE ON ${on} ${moves}`,
      `${arrive} NOTHING;
       UPDATE ${log} SET (gone, ${this.origins}) = (SELECT 1, ${first} FROM ${log} WHERE ${at(old)}) WHERE ${at(now)};
       UPDATE ${log} SET ${vacated} WHERE ${at(old)}`,
    );
  }

  mayWrite(column: string): boolean {
    return this.events.has("inserted") || this.#updated.has(fold(column));
  }

  /** What the comparison needs to know of a column, by its name now. */
  factsAbout(column: string): ColumnLayout {
    if (this.#updated.has(fold(column)) && !this.#assigned.has(fold(column))) return { byTrigger: true };
    if (!this.#givenIds || column !== this.names[0]) return {};
    const [given, total] = this.connection.first<[string, bigint]>(
      `SELECT group_concat(id), count(*) FROM (SELECT id FROM ${this.#givenIds} LIMIT ${MAX_REPEATS + 1})`,
    )!;
    const repeats = given?.split(",") ?? [];
    if (total > MAX_REPEATS || !repeats.includes("-1")) return {};
    return { hasDefault: true, repeats: repeats.filter((id) => id !== "-1"), computed: ["inserted"] };
  }

  /** Rows that a statement reached and then left as they were. */
  countSkipped(): number {
    if (this.whole || this.shape.table.kind !== "table") return 0;
    const here = sameLocation(this.shape, cellsIn("t", this.names as string[]), cellsIn("j", this.slots));
    const from = `${this.name} AS j CROSS JOIN ${inMain(this.current!)} AS t`;
    return Number(
      this.connection.first(`SELECT count(*) FROM ${from} WHERE j.seen = 0 AND j.gone ISNULL AND ${here}`)![0],
    );
  }

  /** ALTER TABLE would stumble over the triggers. The next `watch` makes them again. */
  unwatch(): void {
    for (const name of this.#triggers.values()) this.connection.exec(`DROP TRIGGER IF EXISTS temp.${name}`);
    this.#triggers.clear();
  }

  #trigger(event: string, body: string): void {
    if (this.#triggers.has(event + body)) return;
    const name = this.connection.scratchName();
    this.connection.exec(`CREATE TEMP TRIGGER ${name} ${event} BEGIN ${body}; END`);
    this.#triggers.set(event + body, name);
  }

  /** Before the insert, a row id that SQLite has yet to choose is -1. */
  #watchIds(on: string, id: string): void {
    this.#givenIds ??= this.connection.scratchName();
    this.connection.exec(`CREATE TEMP TABLE IF NOT EXISTS ${this.#givenIds} (id INTEGER PRIMARY KEY)`);
    this.#trigger(
      `BEFORE INSERT ON ${on} WHEN typeof(${id}) = 'integer'`,
      `INSERT INTO ${this.#givenIds} VALUES (${id}) ON CONFLICT DO NOTHING`,
    );
  }

  #rememberWhere(on: string, columns: string[], condition: string): string {
    return `INSERT INTO ${this.name} (seen, ${this.slots})
      SELECT 0, ${cellsIn("t", columns)} FROM ${on} AS t WHERE ${condition} ON CONFLICT DO NOTHING`;
  }

  /** REPLACE fires no trigger for the rows that it removes, so look them up by each unique index beforehand. */
  #watchReplaced(schema: Schema, on: string): void {
    this.events.add("deleted");
    type Part = { index: string; name: string | null; coll: string };
    const parts = this.connection.records<Part>(
      `SELECT i.name AS 'index', c.name, c.coll FROM pragma_index_list(?, 'main') AS i, pragma_index_xinfo(i.name, 'main') AS c
       WHERE i."unique" AND c.key`,
      this.current!,
    );
    // What a row will hold is not known yet for an expression, a generated column, or a NULL that turns into a default.
    const unknown = schema.columns(schema.find(this.current!)!)
      .filter((column) => column.hidden > 1 || (column.notnull && column.dflt_value !== null));
    if (parts.some(({ name }) => name === null || unknown.some((column) => column.name === name))) this.copyAll();
    if (this.whole) return;
    const equal = (name: string): string => `t.${quoteName(name)} = new.${quoteName(name)}`;
    const conditions = [...Map.groupBy(parts, ({ index }) => index).values()]
      .map((index) => index.map(({ name, coll }) => `${equal(name!)} COLLATE ${quoteName(coll)}`).join(" AND "));
    if (!this.shape.locator[0]) conditions.push(equal(this.names[0]!));
    const body = conditions.map((condition) => this.#rememberWhere(on, this.names as string[], condition)).join(";");
    for (const event of ["INSERT", "UPDATE"]) this.#trigger(`BEFORE ${event} ON ${on}`, body);
  }

  /** FTS keeps its rows in an ordinary table, column for column, and updates one by deleting and inserting it. */
  #watchVirtual(schema: Schema): void {
    for (const event of ["deleted", "updated", "inserted"] as const) this.events.add(event);
    const content = moduleOf(this.shape.table)!.startsWith("fts") && schema.find(`${this.current}_content`);
    if (!content) return this.copyAll();
    const on = inMain(content.name);
    const columns = schema.columns(content).slice(0, this.slots.length).map(({ name }) => name);
    const id = quoteName(columns[0]!);
    this.connection.withStorageOpen(() => {
      for (const [event, row] of [["DELETE", "old"], ["UPDATE", "old"], ["INSERT", "new"]]) {
        this.#trigger(`BEFORE ${event} ON ${on}`, this.#rememberWhere(on, columns, `t.${id} = ${row}.${id}`));
      }
      this.#trigger(
        `AFTER INSERT ON ${on}`,
        `INSERT INTO ${this.name} (gone, c0) VALUES (1, new.${id}) ON CONFLICT DO NOTHING`,
      );
    });
  }
}
