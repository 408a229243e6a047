import type { Connection } from "./connection.ts";
import { fold, namesIn, wordsOf } from "./sql_text.ts";

export interface Table {
  name: string;
  /** A shadow table is where a virtual table keeps its data. */
  kind: "table" | "view" | "virtual" | "shadow";
  withoutRowid: boolean;
  sql: string;
}

export interface Column {
  name: string;
  type: string;
  notnull: number;
  dflt_value: string | null;
  pk: number;
  /** 1 for a virtual table's control column, 2 for a virtual generated column, 3 for a stored one. */
  hidden: number;
}

export interface Definition {
  type: string;
  name: string;
  table: string;
  sql: string;
}

export interface ForeignKey {
  table: string;
  columns: string[];
  parent: string;
  parentColumns: string[];
  onDelete: string;
  onUpdate: string;
}

/** The whole schema as it stood when this was made, without SQLite's own tables. */
export class Schema {
  /** In the order they were created. */
  readonly definitions: Definition[];
  readonly #tables = new Map<string, Table>();
  readonly #columns = new Map<Table, Column[]>();
  #foreignKeys?: ForeignKey[];

  constructor(private readonly connection: Connection) {
    this.definitions = connection.records(`
      SELECT type, name, tbl_name AS 'table', sql FROM main.sqlite_schema
      WHERE sql IS NOT NULL AND substr(name, 1, 7) <> 'sqlite_' ORDER BY rowid`);
    const sqlOf = new Map(
      this.definitions.filter(({ type }) => type !== "trigger").map(({ name, sql }) => [name, sql]),
    );
    type Listed = { name: string; type: Table["kind"]; wr: number };
    for (const { name, type, wr } of connection.records<Listed>("PRAGMA main.table_list")) {
      const sql = sqlOf.get(name);
      if (sql) this.#tables.set(fold(name), { name, kind: type, withoutRowid: wr === 1, sql });
    }
    // SQLite goes by the name alone, but an index over another table has no content table of its own.
    for (const index of this.tables.filter((table) => storageOf(table) === "index")) {
      const lookalike = this.find(`${index.name}_content`);
      if (lookalike?.kind === "shadow") lookalike.kind = "table";
    }
  }

  get tables(): Table[] {
    return [...this.#tables.values()];
  }

  find(name: string): Table | undefined {
    return this.#tables.get(fold(name));
  }

  /** The table's own indexes and triggers. */
  attachedTo(table: Table): Definition[] {
    return this.definitions.filter((item) => /index|trigger/.test(item.type) && fold(item.table) === fold(table.name));
  }

  triggersOn(tables: string[]): Definition[] {
    return this.definitions.filter(({ type, table }) => type === "trigger" && tables.map(fold).includes(fold(table)));
  }

  columns(table: Table): Column[] {
    if (!this.#columns.has(table)) {
      this.#columns.set(table, this.connection.records("SELECT * FROM pragma_table_xinfo(?, 'main')", table.name));
    }
    return this.#columns.get(table)!;
  }

  primaryKey(table: Table): string[] {
    return this.columns(table).filter(({ pk }) => pk).sort((a, b) => a.pk - b.pk).map(({ name }) => name);
  }

  get foreignKeys(): ForeignKey[] {
    type Link = { id: number; table: string; from: string; to: string | null; on_delete: string; on_update: string };
    return this.#foreignKeys ??= this.tables.filter(({ kind }) => kind === "table").flatMap(({ name }) => {
      const links = this.connection.records<Link>("SELECT * FROM pragma_foreign_key_list(?, 'main')", name);
      return [...Map.groupBy(links, ({ id }) => id).values()].map((parts) => {
        const first = parts[0]!;
        const parent = this.find(first.table);
        return {
          table: name,
          columns: parts.map(({ from }) => from),
          parent: parent?.name ?? first.table,
          parentColumns: first.to === null ? parent ? this.primaryKey(parent) : [] : parts.map(({ to }) => to!),
          onDelete: first.on_delete,
          onUpdate: first.on_update,
        };
      });
    });
  }
}

/** REPLACE as a conflict rule, not the function. It removes rows without telling the authorizer or any trigger. */
export function usesReplace(sql: string): boolean {
  return wordsOf(sql).some((word, i, words) => word === "replace" && words[i + 1] !== "(");
}

/** The module of a virtual table, folded. */
export function moduleOf({ kind, sql }: Table): string | undefined {
  if (kind !== "virtual") return undefined;
  const words = wordsOf(sql);
  return [...namesIn(words[words.indexOf("using") + 1] ?? "")][0];
}

/** A virtual table holds its rows, or indexes those of another table, or cannot give them back. */
export function storageOf(table: Table): "rows" | "index" | "opaque" {
  if (table.kind !== "virtual") return "rows";
  if (!/^(fts[345]|rtree(_i32)?)$/.test(moduleOf(table) ?? "")) return "opaque";
  const words = wordsOf(table.sql);
  const content = words.findIndex((word, i) => word === "content" && words[i + 1] === "=");
  return content === -1 ? "rows" : /^(''|""|,|\))$/.test(words[content + 2]!) ? "opaque" : "index";
}
