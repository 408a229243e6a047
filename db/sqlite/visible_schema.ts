import type { Connection } from "./connection.ts";
import { Hidden } from "./hidden.ts";
import { didYouMean } from "../nearest.ts";
import type { Setup } from "./process/protocol.ts";
import { invalid, Rejection } from "../rejection.ts";
import { type Column, type ForeignKey, Schema, type Table } from "./schema.ts";
import { fold } from "./sql_text.ts";

/** The database as an agent may see it. A hidden name is answered exactly like one that does not exist. */
export class VisibleSchema {
  readonly schema: Schema;
  readonly hidden: Hidden;

  constructor(readonly connection: Connection, hide: string[]) {
    this.schema = new Schema(connection);
    this.hidden = new Hidden(this.schema, hide);
  }

  get tables(): Table[] {
    return this.schema.tables.filter(({ name, kind }) => kind !== "shadow" && !this.hidden.hasTable(name));
  }

  get foreignKeys(): ForeignKey[] {
    const { schema, hidden } = this;
    return schema.foreignKeys.filter((key) =>
      !hidden.hasTable(key.parent) && !key.columns.some((name) => hidden.hasColumn(key.table, name)) &&
      !key.parentColumns.some((name) => hidden.hasColumn(key.parent, name))
    );
  }

  columns(table: Table): Column[] {
    return this.schema.columns(table).filter(({ name, hidden }) =>
      hidden !== 1 && !this.hidden.hasColumn(table.name, name)
    );
  }

  table(name: string, mayRead: boolean): Table {
    const table = this.tables.find((table) => fold(table.name) === fold(name));
    if (table) return table;
    if (/^sqlite_/i.test(name)) {
      throw new Rejection("not_permitted", "That table is SQLite's own. Use one from list_tables.");
    }
    const hint = mayRead ? didYouMean(name, this.tables.map(({ name }) => name)) : "";
    invalid(`There is no table ${JSON.stringify(name)}.${hint} list_tables names them.`);
  }

  writableTable(name: string, mayRead: boolean): Table {
    const table = this.table(name, mayRead);
    if (table.kind !== "view") return table;
    throw new Rejection(
      "not_permitted",
      `${JSON.stringify(table.name)} is a view. Name the table that holds the rows.`,
    );
  }

  /** The real names of columns to be written. FTS takes commands such as 'delete-all' through ones not listed here. */
  writableColumns(table: Table, names: string[], mayRead: boolean): string[] {
    const columns = this.columns(table);
    const found = names.map((name) => {
      const column = columns.find((column) => fold(column.name) === fold(name));
      if (column?.hidden === 0) return column.name;
      const hint = mayRead ? didYouMean(name, columns.map(({ name }) => name)) : "";
      invalid(
        column
          ? `The column ${JSON.stringify(name)} is generated. Leave it out.`
          : `${JSON.stringify(table.name)} has no column ${JSON.stringify(name)}.${hint} describe_table names them.`,
      );
    });
    if (new Set(found).size === found.length) return found;
    invalid("A column is given twice, in different letter case. Give it once.");
  }
}

/** Keeps the `VisibleSchema` until the schema changes. */
export class Catalog {
  #current?: { version: unknown; view: VisibleSchema };

  constructor(readonly connection: Connection, private readonly setup: Setup) {}

  /** Call this inside the transaction that will use it, so that the schema cannot change in between. */
  view(): VisibleSchema {
    const version = this.connection.often("PRAGMA schema_version").get()?.schema_version;
    if (this.#current && this.#current.version === version) return this.#current.view;
    if (this.connection.often("PRAGMA application_id").get()?.application_id === this.setup.forbiddenApplicationId) {
      throw new Rejection("database_unavailable", "it is this server's own state file. Choose another database.");
    }
    this.#current = { version, view: new VisibleSchema(this.connection, this.setup.hide) };
    return this.#current.view;
  }

  forget(): void {
    this.#current = undefined;
  }
}
