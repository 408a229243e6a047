import type { Connection } from "../connection.ts";
import { literalsOf } from "./literals.ts";
import { sameKey, type Shape } from "./shape.ts";
import { quoteName } from "../sql_text.ts";

/**
 * How a journal learns what happened. Triggers cost only the rows that change, but they miss REPLACE, and a dropped
 * or virtual table fires none. Those cases start from a copy of the whole table.
 */
export type Method = "triggers" | "triggers and copy" | "virtual" | "dropped";

/** One row that the statement touched, as SQL literals. A new one has no `before`, and one that is gone no `after`. */
type Difference = [key: string, before: string | null, after: string | null, movedToNewKey: bigint];

/**
 * A TEMP table with each row of one table as it was when first touched. Set against the table afterwards, it gives
 * the net effect of a statement, whatever order its cascades and triggers ran in.
 *
 * `op` is 'i' for a key that had no row, 'u' for a row that was written, '?' for one that may turn out unchanged.
 */
export class ChangeLog {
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
  eachDifference(visit: (difference: Difference) => void): void {
    const journal = this.#name;
    const slots = this.#slots.map((slot) => `j.${slot}`);
    const keySlots = slots.slice(0, this.#keySlots.length);
    const [key, before] = [literalsOf(keySlots), literalsOf(slots)];
    if (this.method === "dropped") {
      const sql = `SELECT ${key}, ${before}, NULL, 0 FROM ${journal} AS j ORDER BY ${keySlots}`;
      return this.connection.each({ sql, width: 4 }, visit);
    }
    const now = this.#of("t");
    if (this.method === "virtual") {
      this.connection.exec(`INSERT OR IGNORE INTO ${journal} (op, c0) SELECT 'i', ${now[0]} FROM ${this.#table} AS t`);
    }
    const typeOf = (cell: string): string => `typeof(${cell})`;
    const moved = this.#keySlots.map((_, i) => `j.moved${i}`);
    const sql = `
      SELECT j.op, ${key}, iif(j.op <> 'i', ${before}), iif(${now[0]} IS NOT NULL, ${literalsOf(now)}),
        j.moved0 IS NOT NULL
          AND EXISTS (SELECT 1 FROM ${journal} WHERE op = 'i' AND ${sameKey(this.shape, this.#slots, moved)})
          AND EXISTS (SELECT 1 FROM ${this.#table} AS t WHERE ${sameKey(this.shape, now, moved)})
      FROM ${journal} AS j LEFT JOIN ${this.#table} AS t ON ${sameKey(this.shape, now, slots)}
      WHERE ${now[0]} IS NULL OR j.op <> '?' OR NOT ((${slots.map((slot) => `${slot} COLLATE BINARY`)}) IS (${now})
        AND (${slots.map(typeOf)}) = (${now.map(typeOf)}))
      ORDER BY ${keySlots}`;
    this.connection.each<[string, ...Difference]>({ sql, width: 5 }, ([op, ...row]) => {
      // A row written with the values it had still counts, or a timestamp trigger's effect would follow the clock.
      if (row[1] !== row[2] || op === "u") visit(row);
    });
  }

  /** The row of one `Difference` column by column, for a person to read. */
  glance(key: string, side: "before" | "after"): string[] {
    const inJournal = (slots: string[]): string[] => slots.map((slot) => `j.${slot}`);
    const keyNow = this.#keySlots.map((slot, i) => `coalesce(j.moved${i}, j.${slot})`);
    const [join, cells] = side === "before"
      ? ["", inJournal(this.#slots)]
      : [`JOIN ${this.#table} AS t ON ${sameKey(this.shape, this.#of("t"), keyNow)}`, this.#of("t")];
    const short = (cell: string): string =>
      `iif(length(${cell}) > 80, quote(substr(${cell}, 1, 80)) || '…', quote(${cell}))`;
    const sql = `SELECT ${cells.map(short)} FROM ${this.#name} AS j ${join}
      WHERE (${inJournal(this.#keySlots)}) = (${key})`;
    return this.connection.first<string[]>(sql) ?? [];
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
    const [old, newKey] = [this.#of("old"), this.#of("new").slice(0, this.#keySlots.length)];
    const remember = `INSERT INTO ${journal} (op, ${this.#slots}) VALUES ('?', ${old})`;
    const add = `INSERT INTO ${journal} (op, ${this.#keySlots}) VALUES ('i', ${newKey})`;
    const written = `UPDATE ${journal} SET op = 'u' WHERE op = '?' AND ${at("new")}`;
    const move = `UPDATE ${journal} SET ${newKey.map((value, i) => `moved${i} = ${value}`)} WHERE ${at("old")}`;
    const moves = `NOT (${sameKey(this.shape, old, newKey)})`;
    const vacant = `NOT EXISTS (SELECT 1 FROM ${this.#table} AS t WHERE ${sameKey(this.shape, this.#of("t"), newKey)})`;
    const triggers = [
      ["BEFORE DELETE", unseen("old"), remember],
      ["BEFORE UPDATE", unseen("old"), remember],
      // A cascade runs before any AFTER trigger, and could meet the row under its new key and take it for an old one.
      ["BEFORE UPDATE", `${moves} AND ${unseen("new")} AND ${vacant}`, add],
      ["AFTER INSERT", unseen("new"), add],
      ["AFTER INSERT", "1", written],
      ["AFTER UPDATE", `${moves} AND ${unseen("new")}`, add],
      ["AFTER UPDATE", moves, move],
      ["AFTER UPDATE", "1", written],
    ];
    for (const [event, when, action] of triggers) {
      const name = `${journal}_${this.#triggers.length}`;
      this.connection.exec(`CREATE TEMP TRIGGER ${name} ${event} ON ${this.#table} WHEN ${when} BEGIN ${action}; END`);
      this.#triggers.push(name);
    }
  }
}
