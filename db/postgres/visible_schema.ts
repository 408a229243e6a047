import type { Access } from "../database.ts";
import { didYouMean } from "../nearest.ts";
import { forbidden, invalid, quoted } from "../rejection.ts";
import { Catalog, type Column, findByName, type Relation, type Table } from "./catalog.ts";
import type { Connection } from "./connection.ts";
import { Hidden } from "./hidden.ts";
import { checkReach } from "./reach.ts";

/** The database as an agent may see it. A hidden name is answered exactly like one that does not exist. */
export class VisibleSchema {
  /** False for a caller that may write but must learn nothing else. */
  readonly mayRead: boolean;

  private constructor(
    readonly connection: Connection,
    readonly access: Access,
    readonly catalog: Catalog,
    readonly hidden: Hidden,
  ) {
    this.mayRead = access.scopes.includes("db:read");
  }

  /** Refuses if the role can reach what is hidden, as it may after a GRANT or a new table at any time. */
  static async load(connection: Connection, access: Access): Promise<VisibleSchema> {
    const catalog = await Catalog.load(connection);
    const hidden = await Hidden.load(connection, catalog, access);
    await checkReach(connection, catalog, hidden, access);
    return new VisibleSchema(connection, access, catalog, hidden);
  }

  /** A partition is reached through its table. */
  shows(relation: Relation | undefined): relation is Relation {
    return relation !== undefined && relation.usable && relation.root === relation.oid &&
      !this.hidden.hasTable(relation);
  }

  get relations(): Relation[] {
    return this.catalog.relations.filter((relation) => this.shows(relation));
  }

  columns(table: Table): Column[] {
    return table.columns.filter(({ name }) => !this.hidden.hasColumn(table, name));
  }

  table(name: string): Promise<Table> {
    const relation = this.catalog.find(name);
    if (this.shows(relation)) return this.catalog.table(relation);
    if (/^(pg_|information_schema\.)/i.test(name)) {
      forbidden("That table is PostgreSQL's own. Use one from list_tables.");
    }
    const hint = this.mayRead ? didYouMean(name, this.relations.map(({ name }) => name)) : "";
    invalid(`There is no table ${quoted(name)}.${hint} list_tables names them.`);
  }

  async writableTable(name: string): Promise<Table> {
    const table = await this.table(name);
    if (table.kind === "table") return table;
    forbidden(`${quoted(table.name)} is a ${table.kind}. Name the table that holds the rows.`);
  }

  writableColumns(table: Table, names: string[]): Column[] {
    const columns = this.columns(table);
    const found = names.map((name) => {
      const column = findByName(columns, name);
      if (column?.generated) invalid(`The column ${quoted(name)} is generated. Leave it out.`);
      if (column) return column;
      const hint = this.mayRead ? didYouMean(name, columns.map(({ name }) => name)) : "";
      invalid(`${JSON.stringify(table.name)} has no column ${quoted(name)}.${hint} describe_table names them.`);
    });
    if (new Set(found).size === found.length) return found;
    invalid("A column is given twice, in different letter case. Give it once.");
  }
}
