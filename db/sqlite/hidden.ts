import { didYouMean } from "../nearest.ts";
import { Rejection } from "../rejection.ts";
import { moduleOf, type Schema, storageOf, type Table } from "./schema.ts";
import { columnDefinitions, fold, namesIn, wordsOf } from "./sql_text.ts";

/** SQLite's own tables hold definitions, sizes and sampled values of every other table. */
export function isInternal(table: string): boolean {
  return /^(sqlite_|pragma_|dbstat$)/i.test(table);
}

/** What the `hide` setting names, and everything in the schema that is derived from it. */
export class Hidden {
  readonly #tables = new Set<string>();
  readonly #columns = new Map<string, Set<string>>();
  readonly any: boolean;

  constructor(private readonly schema: Schema, names: string[]) {
    this.any = names.length > 0;
    for (const name of names) this.#add(name);
    for (let grew = this.any; grew;) {
      const derived = schema.tables.filter((table) => !this.hasTable(table.name) && this.#isDerived(table));
      for (const { name } of derived) this.#tables.add(fold(name));
      grew = derived.length > 0;
    }
  }

  hasTable(table: string): boolean {
    return this.any && this.#tables.has(fold(table));
  }

  hasColumn(table: string, column: string): boolean {
    return this.any && (this.hasTable(table) || this.#columns.get(fold(table))?.has(fold(column)) === true);
  }

  /** Whether a read that SQLite reports could show something hidden. */
  forbidsReading(table: string, column: string | null): boolean {
    return this.hasColumn(table, column ?? "") || (this.any && isInternal(table));
  }

  hasAnyOf(table: string): boolean {
    return this.hasTable(table) || this.#columns.has(fold(table));
  }

  /** Whether a definition could be about something hidden. It errs towards yes. */
  appearsIn(sql: string): boolean {
    if (!this.any) return false;
    const names = namesIn(sql);
    const allColumns = /(^| )(natural|(select|distinct|all|,|\.) \*)( |$)/.test(wordsOf(sql).join(" "));
    return !names.isDisjointFrom(this.#tables) ||
      [...this.#columns].some(([table, columns]) => names.has(table) && (allColumns || !names.isDisjointFrom(columns)));
  }

  /** Whether free text, such as an error from SQLite, holds a hidden name. */
  isNamedIn(text: string): boolean {
    const names = [...this.#tables, ...[...this.#columns.values()].flatMap((columns) => [...columns])];
    return names.some((name) => new RegExp(`(?<![a-z0-9])${RegExp.escape(name)}(?![a-z0-9])`).test(fold(text)));
  }

  #add(name: string): void {
    if (this.schema.find(name)) return void this.#tables.add(fold(name));
    const columnsOf = (table: Table): string[] => this.schema.columns(table).map((column) => column.name);
    const table = this.schema.tables.find((table) =>
      fold(name).startsWith(fold(table.name) + ".") &&
      columnsOf(table).some((column) => fold(`${table.name}.${column}`) === fold(name))
    );
    if (!table) {
      const known = this.schema.tables.flatMap((table) =>
        table.kind === "table"
          ? [table.name, ...columnsOf(table).map((column) => `${table.name}.${column}`)]
          : [table.name]
      );
      // Also after a rename while serving: what was meant to be hidden may now stand under another name.
      throw new Rejection(
        "database_unavailable",
        "The server's settings no longer fit the database. Ask the owner to run `doctor`.",
        `hide names ${JSON.stringify(name)}, which is no table or table.column there.` +
          `${didYouMean(name, known)} Correct it in the config.`,
      );
    }
    // A search, or a join inside a view, reaches every column at once.
    if (table.kind !== "table") return void this.#tables.add(fold(table.name));
    const columns = this.#columns.get(fold(table.name)) ?? new Set();
    this.#columns.set(fold(table.name), columns.add(fold(name.slice(table.name.length + 1))));
    const definitions = columnDefinitions(table.sql);
    const generated = this.schema.columns(table).filter(({ hidden }) => hidden > 1).map(({ name }) => fold(name));
    // A Set visits what is added while it is walked, which follows chains of generated columns.
    for (const source of columns) {
      for (const column of generated) if (definitions.get(column)?.includes(source)) columns.add(column);
    }
  }

  #isDerived(table: Table): boolean {
    const { name, kind, sql } = table;
    if (kind === "shadow" || kind === "table") {
      // SQLite cannot mark the shadow tables of a module that is not loaded, so go by their names.
      const owner = this.schema.tables.find((other) =>
        other.kind === "virtual" && fold(name).startsWith(`${fold(other.name)}_`) && this.hasTable(other.name)
      );
      return owner !== undefined && (kind === "shadow" || storageOf(owner) === "opaque");
    }
    const names = [...namesIn(sql)];
    // FTS4 can take its columns from its content table without naming them.
    const copiesColumns = moduleOf(table) === "fts4" && names.some((other) => this.hasAnyOf(other));
    const isFed = kind === "virtual" && this.schema.definitions
      .some((trigger) =>
        trigger.type === "trigger" && namesIn(trigger.sql).has(fold(name)) && this.appearsIn(trigger.sql)
      );
    return this.appearsIn(sql) || copiesColumns || isFed || names.some(isInternal);
  }
}
