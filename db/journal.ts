import type { Connection } from "./connection.ts";
import { literalsOf } from "./literals.ts";
import { sameKey, type Shape } from "./shape.ts";
import { quoteName } from "./sql_text.ts";

/**
 * How a journal learns what happened. Triggers cost only the rows that change, but they miss REPLACE, and a dropped
 * or virtual table fires none. Those cases start from a copy of the whole table.
 */
export type Method = "triggers" | "triggers and copy" | "virtual" | "dropped";

/** One row that the statement touched, as SQL literals. It has no `before` if it is new, and no `after` if it is gone. */
export type Difference = [key: string, before: string | null, after: string | null, movedToNewKey: bigint];

/**
 * A TEMP table with each row of one table as it was when first touched. Set against the table afterwards, it gives
 * the net effect of a statement, whatever order its cascades and triggers ran in.
 *
 * `op` is 'i' for a key that had no row, 'u' for a row that was written, '?' for one that may turn out unchanged.
 */
export class Journal {
  // Random, so that it neither shadows one of the owner's tables nor can be named by an agent.
  readonly #name = `journal_${crypto.randomUUID().replaceAll("-", "")}`;
  readonly #table: string;
  readonly #slots: string[];
  readonly #keySlots: string[];
  readonly #triggers: string[] = [];

  constructor(private readonly connection: Connection, readonly shape: Shape, private readonly method: Method) {
    const { columns, key } = shape;
    this.#table = `main.${quoteName(shape.table)}`;
    this.#slots = columns.map((_, i) => `c${i}`);
    this.#keySlots = this.#slots.slice(0, key.length);
    const keyed = key.map((collation, i) => `c${i} ${collation ? `COLLATE "${collation}"` : "INTEGER"}, moved${i}`);
    connection.exec(`CREATE TEMP TABLE ${this.#name} (op, ${[...keyed, ...this.#slots.slice(key.length)]},
      PRIMARY KEY (${this.#keySlots})) ${key[0] ? "WITHOUT ROWID" : ""}`);
    if (method !== "triggers") {
      connection.exec(
        `INSERT INTO ${this.#name} (op, ${this.#slots}) SELECT '?', ${this.#of("t")} FROM ${this.#table} AS t`,
      );
    }
    if (method.startsWith("triggers")) this.#addTriggers();
  }

  /** In key order. Call it after the statement has run. */
  *differences(): Generator<Difference> {
    const journal = this.#name;
    const slots = this.#slots.map((slot) => `j.${slot}`);
    const [key, before] = [literalsOf(slots.slice(0, this.#keySlots.length)), literalsOf(slots)];
    const order = `ORDER BY ${this.#keySlots.map((slot) => `j.${slot}`)}`;
    if (this.method === "dropped") {
      return yield* this.connection.rows<Difference>(`SELECT ${key}, ${before}, NULL, 0 FROM ${journal} AS j ${order}`);
    }
    const now = this.#of("t");
    if (this.method === "virtual") {
      this.connection.exec(`INSERT OR IGNORE INTO ${journal} (op, c0) SELECT 'i', ${now[0]} FROM ${this.#table} AS t`);
    }
    const moved = this.#keySlots.map((_, i) => `j.moved${i}`);
    const rows = this.connection.rows<[...Difference, bigint]>(`
      SELECT ${key}, iif(j.op <> 'i', ${before}), iif(${now[0]} IS NOT NULL, ${literalsOf(now)}),
        j.moved0 IS NOT NULL
          AND EXISTS (SELECT 1 FROM ${journal} WHERE op = 'i' AND ${sameKey(this.shape, this.#slots, moved)})
          AND EXISTS (SELECT 1 FROM ${this.#table} AS t WHERE ${sameKey(this.shape, now, moved)}),
        j.op = 'u'
      FROM ${journal} AS j LEFT JOIN ${this.#table} AS t ON ${sameKey(this.shape, now, slots)} ${order}`);
    // A row written with the values it had still counts. Otherwise a timestamp trigger's effect would follow the clock.
    for (const row of rows) if (row[1] !== row[2] || row[4]) yield row as unknown as Difference;
  }

  /** One row of `differences()` column by column, for a person to read. */
  glance(key: string, side: "before" | "after"): string[] {
    const [source, cells] = side === "before" ? ["", this.#slots.map((slot) => `j.${slot}`)] : [
      `JOIN ${this.#table} AS t ON ${
        sameKey(this.shape, this.#of("t"), this.#keySlots.map((slot, i) => `coalesce(j.moved${i}, j.${slot})`))
      }`,
      this.#of("t"),
    ];
    const short = cells.map((cell) =>
      `iif(length(${cell}) > 80, quote(substr(${cell}, 1, 80)) || '…', quote(${cell}))`
    );
    const [row = []] = this.connection.rows<string[]>(
      `SELECT ${short} FROM ${this.#name} AS j ${source} WHERE (${
        this.#keySlots.map((slot) => `j.${slot}`)
      }) = (${key})`,
    );
    return row;
  }

  discard(): void {
    for (const trigger of this.#triggers) this.connection.exec(`DROP TRIGGER temp.${trigger}`);
    this.connection.exec(`DROP TABLE temp.${this.#name}`);
  }

  #of(row: string): string[] {
    return this.shape.columns.map((column) => `${row}.${quoteName(column)}`);
  }

  /** TEMP triggers fire ahead of the owner's own, so they see each row before anything else can alter it. */
  #addTriggers(): void {
    const journal = this.#name;
    const at = (row: string): string => sameKey(this.shape, this.#slots, this.#of(row));
    // Not OR IGNORE: the conflict rule of the statement that fires a trigger would overrule it.
    const unseen = (row: string): string => `NOT EXISTS (SELECT 1 FROM ${journal} WHERE ${at(row)})`;
    const remember = (op: string): string =>
      `WHEN ${unseen("old")} BEGIN INSERT INTO ${journal} (op, ${this.#slots}) VALUES ('${op}', ${
        this.#of("old")
      }); END`;
    const newKey = this.#of("new").slice(0, this.#keySlots.length);
    const arrive = `UPDATE ${journal} SET op = 'u' WHERE op = '?' AND ${at("new")};
      INSERT INTO ${journal} (op, ${this.#keySlots}) SELECT 'i', ${newKey} WHERE ${unseen("new")};`;
    const move = `UPDATE ${journal} SET ${newKey.map((value, i) => `moved${i} = ${value}`)} WHERE ${
      at("old")
    } AND NOT (${at("new")});`;
    const bodies = {
      "BEFORE DELETE": remember("?"),
      "BEFORE UPDATE": remember("u"),
      "AFTER INSERT": `BEGIN ${arrive} END`,
      "AFTER UPDATE": `BEGIN ${arrive} ${move} END`,
    };
    for (const [event, body] of Object.entries(bodies)) {
      const name = `${journal}_${this.#triggers.length}`;
      this.connection.exec(`CREATE TEMP TRIGGER ${name} ${event} ON ${this.#table} ${body}`);
      this.#triggers.push(name);
    }
  }
}
