import { constants } from "node:sqlite";
import type { Access } from "../database.ts";
import { unknownInConfig } from "../rejection.ts";
import { startsCte } from "../trusted.ts";
import type { Operation } from "./connection.ts";
import { moduleOf, type Schema, type Table } from "./schema.ts";
import { columnDefinitions, fold, namesIn, unquote, wordsOf } from "./sql_text.ts";

/** SQLite's own tables hold definitions, sizes and sampled values of every other table. */
export function isInternal(table: string): boolean {
  return /^(sqlite_|pragma_|dbstat$)/i.test(table);
}

/** What `hide` names, everything in the schema that is derived from it, and whatever `only` leaves out. */
export class Hidden {
  readonly #tables = new Set<string>();
  readonly #columns = new Map<string, Set<string>>();
  /** Left out by `only`. Unlike what is hidden, these can be read through a view that `only` names. */
  readonly #unlisted = new Set<string>();
  /** Each trusted view, with the tables, views and CTEs below it. */
  readonly #trusted = new Map<string, Set<string>>();
  readonly any: boolean;
  readonly hasOnly: boolean;

  constructor(private readonly schema: Schema, { hide, only, trusted = [] }: Access) {
    this.hasOnly = only !== undefined;
    this.any = hide.length > 0 || this.hasOnly;
    for (const name of hide) this.#add(name);
    for (const name of trusted) this.#trust(name);
    for (let grew = hide.length > 0; grew;) {
      const derived = schema.tables.filter((table) => !this.hasTable(table.name) && this.#isDerived(table));
      for (const { name } of derived) this.#tables.add(fold(name));
      grew = derived.length > 0;
    }
    if (!only) return;
    const missing = only.find((name) => !schema.find(name));
    if (missing !== undefined) throw unknownInConfig("only", missing, schema.tables.map(({ name }) => name));
    const listed = new Set(only.map(fold));
    for (const { name, kind, owner } of schema.tables) {
      if (!listed.has(fold(kind === "shadow" ? owner!.name : name))) this.#unlisted.add(fold(name));
    }
  }

  hasTable(table: string): boolean {
    return this.any && (this.#tables.has(fold(table)) || this.#unlisted.has(fold(table)));
  }

  /** The tables and views among these names that `only` leaves out. */
  unlistedAmong(names: Set<string>): Table[] {
    return [...names.intersection(this.#unlisted)].map((name) => this.schema.find(name)!);
  }

  hasColumn(table: string, column: string): boolean {
    return this.any && (this.hasTable(table) || this.#columns.get(fold(table))?.has(fold(column)) === true);
  }

  /**
   * Whether a read that SQLite reports could show something hidden. `names` are those in the agent's own SQL: if that
   * names neither an unlisted table nor any unlisted view, it can have reached the table through a listed view only.
   */
  forbidsReading(table: string, column: string | null, names?: Set<string>): boolean {
    if (!this.any) return false;
    const name = fold(table);
    if (isInternal(name) || this.#tables.has(name) || this.#columns.get(name)?.has(fold(column ?? ""))) return true;
    if (!this.#unlisted.has(name)) return false;
    return !names || this.unlistedAmong(names).some((other) => other.kind !== "table" || fold(other.name) === name);
  }

  /**
   * Whether a read that SQLite reports comes from within a trusted view. SQLite names only the innermost view or CTE,
   * which is the owner's if it is the trusted view itself, or lies below one and is not among the agent's own `names`.
   */
  isTrustedRead({ action, subject, detail, via }: Operation, names: Set<string>): boolean {
    const isRead = action === constants.SQLITE_READ;
    if (this.#trusted.size === 0 || (isRead && isInternal(subject))) return false;
    const isOpen = (view: string): boolean => !this.forbidsReading(view, null, names);
    const isBelow = (name: string): boolean =>
      !names.has(name) && [...this.#trusted].some(([view, below]) => below.has(name) && isOpen(view));
    // A table from which no column is taken is reported after its view has been merged into the query.
    if (isRead && !detail && isBelow(fold(subject))) return true;
    if (via === null) return false;
    if (this.#trusted.has(fold(via))) return isOpen(via);
    return isBelow(fold(via)) && (!this.schema.find(via) || this.hasTable(via));
  }

  /** Whether these names include a hidden column together with its table. */
  hasColumnAmong(names: Set<string>): boolean {
    return [...this.#columns].some(([table, columns]) => names.has(table) && !names.isDisjointFrom(columns));
  }

  hasAnyOf(table: string): boolean {
    return this.hasTable(table) || this.#columns.has(fold(table));
  }

  /** Whether a definition could be about something hidden. It errs towards yes. */
  appearsIn(sql: string): boolean {
    if (!this.any) return false;
    const names = namesIn(sql);
    const allColumns = /(^| )(natural|(select|distinct|all|,|\.) \*|in [^ (]+)( |$)/.test(wordsOf(sql).join(" "));
    return !names.isDisjointFrom(this.#tables) || !names.isDisjointFrom(this.#unlisted) || this.hasColumnAmong(names) ||
      (allColumns && !names.isDisjointFrom(this.#columns));
  }

  /** Whether free text, such as an error from SQLite, holds a hidden name. */
  isNamedIn(text: string): boolean {
    const names = [
      ...this.#tables,
      ...this.#unlisted,
      ...[...this.#columns.values()].flatMap((columns) => [...columns]),
    ];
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
      throw unknownInConfig("hide", name, known);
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

  #trust(name: string): void {
    const known = this.schema.definitions.filter(({ type }) => type === "view" || type === "trigger");
    const found = known.filter((other) => fold(other.name) === fold(name));
    if (found.length === 0) throw unknownInConfig("trusted", name, known.map(({ name }) => name));
    const view = found.find(({ type }) => type === "view");
    if (!view) return;
    const below = new Set<string>();
    const definitions = new Set([view.sql]);
    for (const sql of definitions) {
      const words = wordsOf(sql).map(unquote);
      for (const [at, word] of words.entries()) {
        const table = this.schema.find(word);
        if (table || startsCte(words, at)) below.add(word);
        if (table?.kind === "view") definitions.add(table.sql);
      }
    }
    this.#trusted.set(fold(name), below);
  }

  #isDerived(table: Table): boolean {
    const { name, kind, sql, owner } = table;
    if (this.#trusted.has(fold(name))) return false;
    if (kind === "shadow" || kind === "table") return owner !== undefined && this.hasTable(owner.name);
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
