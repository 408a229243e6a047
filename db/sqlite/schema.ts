import type { Connection } from "./connection.ts";
import { fold, namesIn, wordsOf } from "./sql_text.ts";

export interface Table {
  name: string;
  /** A shadow table is where a virtual table keeps its data. */
  kind: "table" | "view" | "virtual" | "shadow";
  sql: string;
  /** The virtual table whose storage this is. For a module that is not loaded, the name is all there is to go by. */
  owner?: Table;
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

const SHADOWS: Record<string, RegExp> = {
  fts3: /^(content|segments|segdir|docsize|stat)$/,
  fts4: /^(content|segments|segdir|docsize|stat)$/,
  fts5: /^(content|data|idx|docsize|config)$/,
  rtree: /^(node|parent|rowid)$/,
  rtree_i32: /^(node|parent|rowid)$/,
};
const WITHOUT_STORAGE = /^(fts5vocab|fts4aux|fts3tokenize|dbstat)$/;

/** The whole schema as it stood when this was made, without SQLite's own tables. No one object can break it. */
export class Schema {
  /** In the order they were created. */
  readonly definitions: Definition[];
  readonly tables: Table[];
  readonly #byName: Map<string, Table>;
  readonly #attached: Map<string, Definition[]>;
  readonly #columns = new Map<Table, Column[]>();
  readonly #keys = new Map<Table, ForeignKey[]>();

  constructor(private connection: Connection) {
    this.definitions = connection.records(`
      SELECT type, name, tbl_name AS 'table', sql FROM main.sqlite_schema
      WHERE sql IS NOT NULL AND substr(name, 1, 7) <> 'sqlite_' ORDER BY rowid`);
    const isAttached = ({ type }: Definition): boolean => type === "index" || type === "trigger";
    this.#attached = Map.groupBy(this.definitions.filter(isAttached), ({ table }) => fold(table));
    this.tables = this.definitions.filter((item) => !isAttached(item)).map(({ type, name, sql }) => ({
      name,
      kind: type === "view" ? "view" : /^CREATE VIRTUAL/i.test(sql) ? "virtual" : "table",
      sql,
    }));
    this.#byName = new Map(this.tables.map((table) => [fold(table.name), table]));
    for (const table of this.tables) if (table.kind === "table") this.#findOwner(table);
    this.moveTo(connection);
  }

  /** For another connection to a database with the very same definitions. */
  moveTo(connection: Connection): void {
    this.connection = connection;
    // A virtual table prepares statements of its own when it is first used, which must not happen under a guard.
    for (const table of this.tables) if (table.kind === "virtual") this.#connect(table);
  }

  find(name: string): Table | undefined {
    return this.#byName.get(fold(name));
  }

  /** The table's own indexes and triggers. */
  attachedTo(table: string): Definition[] {
    return this.#attached.get(fold(table)) ?? [];
  }

  triggersOn(table: string): Definition[] {
    return this.attachedTo(table).filter(({ type }) => type === "trigger");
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
    return this.tables.flatMap((table) => this.foreignKeysOf(table));
  }

  foreignKeysOf(table: Table): ForeignKey[] {
    if (table.kind !== "table" || !/references/i.test(table.sql)) return [];
    if (this.#keys.has(table)) return this.#keys.get(table)!;
    type Link = { id: number; table: string; from: string; to: string | null; on_delete: string; on_update: string };
    const links = this.connection.records<Link>("SELECT * FROM pragma_foreign_key_list(?, 'main')", table.name);
    const keys = [...Map.groupBy(links, ({ id }) => id).values()].map((parts) => {
      const first = parts[0]!;
      const parent = this.find(first.table);
      const implied = (): string[] => parent?.kind === "table" ? this.primaryKey(parent) : [];
      return {
        table: table.name,
        columns: parts.map(({ from }) => from),
        parent: parent?.name ?? first.table,
        parentColumns: first.to === null ? implied() : parts.map(({ to }) => to!),
        onDelete: first.on_delete,
        onUpdate: first.on_update,
      };
    });
    this.#keys.set(table, keys);
    return keys;
  }

  #connect(table: Table): void {
    try {
      this.#columns.delete(table);
      this.columns(table);
    } catch { /* Its module is not loaded. Whoever uses the table will hear of that. */ }
  }

  #findOwner(table: Table): void {
    for (const { index } of table.name.matchAll(/_/g)) {
      const owner = this.find(table.name.slice(0, index));
      if (owner?.kind !== "virtual") continue;
      const [module, suffix] = [moduleOf(owner)!, fold(table.name.slice(index + 1))];
      if (!Object.hasOwn(SHADOWS, module)) table.owner = WITHOUT_STORAGE.test(module) ? undefined : owner;
      // An index over another table has no content table of its own, so one of that name is an ordinary table.
      else if (SHADOWS[module]!.test(suffix) && !(suffix === "content" && storageOf(owner) === "index")) {
        Object.assign(table, { kind: "shadow", owner });
      }
    }
  }
}

export function isWithoutRowid({ kind, sql }: Table): boolean {
  if (kind === "view" || kind === "virtual" || !/without/i.test(sql)) return false;
  const words = wordsOf(sql);
  return words.includes("without", words.lastIndexOf(")"));
}

/** Whether SQL has this conflict rule. REPLACE removes rows without telling the authorizer or any trigger. */
export function usesRule(sql: string, rule: "replace" | "ignore"): boolean {
  return fold(sql).includes(rule) && wordsOf(sql).some((word, i, words) => word === rule && words[i + 1] !== "(");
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
  if (!Object.hasOwn(SHADOWS, moduleOf(table) ?? "")) return "opaque";
  const words = wordsOf(table.sql);
  const content = words.findIndex((word, i) => word === "content" && words[i + 1] === "=");
  return content === -1 ? "rows" : /^(''|""|,|\))$/.test(words[content + 2]!) ? "opaque" : "index";
}
