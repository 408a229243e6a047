import type { Access } from "../database.ts";
import { didYouMean } from "../nearest.ts";
import { forbidden, invalid, quoted } from "../rejection.ts";
import type { Connection } from "./connection.ts";
import { Hidden } from "./hidden.ts";
import { type Column, type ForeignKey, Schema, type Table } from "./schema.ts";
import { fold } from "./sql_text.ts";

export const IS_STORAGE = "That table is the storage of a virtual table. Change the virtual table itself.";

/** The database as an agent may see it. A hidden name is answered exactly like one that does not exist. */
export class VisibleSchema {
  /** False for a caller that may write but must learn nothing else. */
  readonly mayRead: boolean;

  constructor(
    readonly connection: Connection,
    readonly access: Access,
    readonly schema: Schema = new Schema(connection),
    readonly hidden: Hidden = new Hidden(schema, access),
  ) {
    this.mayRead = access.scopes.includes("db:read");
  }

  /** For another connection to a database with the very same definitions. This one is not to be used afterwards. */
  movedTo(connection: Connection): VisibleSchema {
    this.schema.moveTo(connection);
    return new VisibleSchema(connection, this.access, this.schema, this.hidden);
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

  table(name: string): Table {
    const table = this.schema.find(name);
    if (table && table.kind !== "shadow" && !this.hidden.hasTable(name)) return table;
    if (/^sqlite_/i.test(name)) forbidden("That table is SQLite's own. Use one from list_tables.");
    const hint = this.mayRead ? didYouMean(name, this.tables.map(({ name }) => name)) : "";
    invalid(`There is no table ${quoted(name)}.${hint} list_tables names them.`);
  }

  writableTable(name: string): Table {
    const table = this.table(name);
    if (table.owner) forbidden(IS_STORAGE);
    if (table.kind === "view") forbidden(`${quoted(table.name)} is a view. Name the table that holds the rows.`);
    return table;
  }

  /** The real names of columns to be written. FTS takes commands such as 'delete-all' through ones not listed here. */
  writableColumns(table: Table, names: string[]): string[] {
    const columns = this.columns(table);
    const found = names.map((name) => {
      const column = columns.find((column) => fold(column.name) === fold(name));
      if (column?.hidden === 0) return column.name;
      const hint = this.mayRead ? didYouMean(name, columns.map(({ name }) => name)) : "";
      invalid(
        column
          ? `The column ${quoted(name)} is generated. Leave it out.`
          : `${JSON.stringify(table.name)} has no column ${quoted(name)}.${hint} describe_table names them.`,
      );
    });
    if (new Set(found).size === found.length) return found;
    invalid("A column is given twice, in different letter case. Give it once.");
  }
}
