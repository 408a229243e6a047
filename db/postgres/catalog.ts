/** The user's tables and views, as one transaction sees them. */
import type { Connection } from "./connection.ts";

export const USER_SCHEMA = "n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'";
/** What finding the changed rows takes, besides their columns. */
export const SYSTEM_COLUMNS = ["tableoid", "ctid", "xmin", "xmax"];

export interface Relation {
  oid: number;
  /** What tools and pages call it: `schema.table` if it is outside the search path. */
  name: string;
  schema: string;
  bareName: string;
  /** Qualified and quoted. */
  sql: string;
  kind: "table" | "view" | "materialized view" | "foreign table";
  partitioned: boolean;
  /** The table that it is a partition of, or else itself. */
  root: number;
  /** Changes when its rows are rewritten or truncated. */
  storage: number;
  /** Whether the role has any privilege on it. */
  usable: boolean;
  /** Whether the role may read where its rows are, and who wrote them. */
  traceable: boolean;
  hasRules: boolean;
  /** Whether other tables, which are not its partitions, inherit from it. */
  isInherited: boolean;
}

export interface Column {
  number: number;
  name: string;
  type: string;
  /** The type that it has on the wire, which for a domain is the base type. */
  typeId: number;
  /** Its name, type, collation and generation, as in CREATE TABLE. */
  definition: string;
  notNull: boolean;
  /** The default, or for a generated column its expression. */
  expression: string | null;
  generated: boolean;
  identity: "always" | "by default" | null;
  numeric: boolean;
  readable: boolean;
  /** The value of the rows that are older than the column. */
  missing: string | null;
}

export interface ForeignKey {
  table: number;
  columns: string[];
  parent: number;
  parentColumns: string[];
  onDelete: string;
  onUpdate: string;
}

export interface Trigger {
  name: string;
  sql: string;
  /** The bits of pg_trigger.tgtype. */
  type: number;
  function: string;
  body: string;
  /** Its function runs with its owner's privileges. */
  isDefiner: boolean;
  /** Its body is PL/pgSQL, and not the name of compiled code. */
  isReadable: boolean;
}

export interface Table extends Relation {
  columns: Column[];
  /** The primary key, or else a unique index on columns that cannot be null. */
  key: string[];
  keyIsPrimary: boolean;
  /** Whether two rows may share a key for a while. */
  keyIsDeferrable: boolean;
  /** Both those that it has and those that refer to it. */
  foreignKeys: ForeignKey[];
  triggers: Trigger[];
  rowSecurity: boolean;
  /** Row-level security binds the role, and no policy lets it read every row. */
  hidesRows: boolean;
  mayDelete: boolean;
  mayReadWhole: boolean;
}

const RELATIONS = `
  SELECT c.oid::int8, n.nspname AS schema, c.relname AS "bareName", format('%I.%I', n.nspname, c.relname) AS sql,
    CASE WHEN pg_table_is_visible(c.oid) THEN c.relname::text ELSE n.nspname || '.' || c.relname END AS name,
    CASE c.relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' WHEN 'f' THEN 'foreign table'
      ELSE 'table' END AS kind,
    c.relkind = 'p' AS partitioned, c.relfilenode::int8 AS storage, c.relhasrules AS "hasRules",
    c.relhassubclass AND c.relkind = 'r' AS "isInherited",
    (CASE WHEN c.relispartition THEN pg_partition_root(c.oid)::oid ELSE c.oid END)::int8 AS root,
    has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT, INSERT, UPDATE') AS usable,
    c.relkind IN ('r', 'p') AND has_schema_privilege(n.oid, 'USAGE') AND (has_table_privilege(c.oid, 'SELECT')
      OR ${SYSTEM_COLUMNS.map((name) => `has_column_privilege(c.oid, '${name}', 'SELECT')`).join(" AND ")}) AS traceable
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND ${USER_SCHEMA}`;

/** The views of the extension pg_stat_statements. */
export function isStatistics({ kind, bareName }: Relation): boolean {
  return kind === "view" && /^pg_stat_statements(_info)?$/.test(bareName);
}

/** SQL for the names of a relation's columns, given their numbers. */
export function columnNames(relation: string, numbers: string): string {
  return `ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = ${relation} AND attnum = k.number)
    FROM unnest(${numbers}) WITH ORDINALITY AS k(number, position) ORDER BY k.position)`;
}

const list = (sql: string): string => `(SELECT coalesce(json_agg(item), '[]') FROM (${sql}) AS item)`;

const COLUMNS = `
  SELECT a.attnum AS number, a.attname AS name, format_type(a.atttypid, a.atttypmod) AS type, a.attnotnull AS "notNull",
    coalesce(nullif(t.typbasetype, 0), t.oid)::int8 AS "typeId", a.attgenerated <> '' AS generated,
    coalesce(pg_get_expr(d.adbin, d.adrelid), t.typdefault) AS expression, t.typcategory = 'N' AS numeric,
    CASE a.attidentity WHEN 'a' THEN 'always' WHEN 'd' THEN 'by default' END AS identity,
    has_column_privilege(c.oid, a.attnum, 'SELECT') AS readable,
    (coalesce(a.attmissingval::text, (SELECT max(p.attmissingval::text) FROM pg_partition_tree(c.oid) AS leaf
      JOIN pg_attribute p ON p.attrelid = leaf.relid AND p.attname = a.attname WHERE leaf.isleaf))::text[])[1] AS missing,
    concat_ws(' ', quote_ident(a.attname), format_type(a.atttypid, a.atttypmod),
      'COLLATE ' || nullif(a.attcollation, t.typcollation)::regcollation,
      CASE WHEN a.attgenerated <> '' THEN format('GENERATED ALWAYS AS (%s)%s', pg_get_expr(d.adbin, d.adrelid),
        CASE a.attgenerated WHEN 's' THEN ' STORED' END) END) AS definition
  FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
  WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`;

const TRIGGERS = `
  SELECT g.tgname AS name, pg_get_triggerdef(g.oid) AS sql, g.tgtype AS type, p.proname AS function, p.prosrc AS body,
    p.prosecdef AS "isDefiner", p.prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql') AS "isReadable"
  FROM pg_trigger g JOIN pg_proc p ON p.oid = g.tgfoid
  WHERE g.tgrelid = ANY (c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)))
    AND NOT g.tgisinternal AND g.tgparentid = 0 AND g.tgenabled IN ('O', 'A') ORDER BY g.tgname, g.tgrelid`;

/** SQL about the rows of pg_policy that bind one role on one table. */
export const SHOWS_ALL_ROWS = `
  coalesce(bool_or(polpermissive AND polcmd IN ('r', '*') AND pg_get_expr(polqual, polrelid) = 'true')
    AND bool_and(polpermissive OR polcmd NOT IN ('r', '*')), false)`;

/** Whether policies may hide rows of the table `c` from the present role. */
export const HIDES_ROWS = `
  row_security_active(c.oid) AND NOT (SELECT ${SHOWS_ALL_ROWS} FROM pg_policy WHERE polrelid = c.oid AND EXISTS (
    SELECT FROM unnest(polroles) AS r WHERE CASE r WHEN 0 THEN true ELSE pg_has_role(r, 'USAGE') END))`;

const TABLES = `
  SELECT c.oid::int8, ${list(COLUMNS)} AS columns, ${list(TRIGGERS)} AS triggers,
    ${columnNames("c.oid", "(i.indkey::int2[])[:i.indnkeyatts - 1]")} AS key,
    coalesce(i.indisprimary, false) AS "keyIsPrimary", coalesce(NOT i.indimmediate, false) AS "keyIsDeferrable",
    row_security_active(c.oid) AS "rowSecurity",
    ${HIDES_ROWS} AS "hidesRows",
    has_table_privilege(c.oid, 'DELETE') AS "mayDelete", has_table_privilege(c.oid, 'SELECT') AS "mayReadWhole"
  FROM unnest($1::oid[]) AS c(oid) LEFT JOIN LATERAL (
    SELECT * FROM pg_index i WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indpred IS NULL
      AND i.indkey::int2[] <@ ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = c.oid AND attnotnull)
    ORDER BY i.indisprimary DESC, i.indexrelid LIMIT 1) AS i ON true`;

const FOREIGN_KEYS = `
  SELECT f.conrelid::int8 AS table, ${columnNames("f.conrelid", "f.conkey")} AS columns, f.confrelid::int8 AS parent,
    ${columnNames("f.confrelid", "f.confkey")} AS "parentColumns", f.confdeltype AS "onDelete",
    f.confupdtype AS "onUpdate"
  FROM pg_constraint f WHERE f.contype = 'f' AND f.conparentid = 0
    AND (f.conrelid = ANY ($1::oid[]) OR f.confrelid = ANY ($1::oid[])) ORDER BY f.conname, f.conrelid`;

export class Catalog {
  readonly #byOid: Map<number, Relation>;
  readonly #tables = new Map<number, Table>();

  private constructor(private readonly connection: Connection, readonly relations: Relation[]) {
    this.#byOid = new Map(relations.map((relation) => [relation.oid, relation]));
  }

  static async load(connection: Connection): Promise<Catalog> {
    return new Catalog(connection, await connection.records<Relation>(RELATIONS));
  }

  get(oid: number): Relation | undefined {
    return this.#byOid.get(oid);
  }

  find(name: string): Relation | undefined {
    return findByName(this.relations, name) ??
      findByName(this.relations, name, ({ schema, bareName }) => `${schema}.${bareName}`);
  }

  /** Columns, keys and triggers are read only for the tables that a call has to do with. */
  async tables(relations: Relation[]): Promise<Table[]> {
    const oids = relations.map(({ oid }) => oid).filter((oid) => !this.#tables.has(oid));
    if (oids.length > 0) {
      for (const details of await this.connection.records<Table>(TABLES, `{${oids}}`)) {
        this.#tables.set(details.oid, { ...this.get(details.oid), ...details, foreignKeys: [] });
      }
      const added = new Set(oids);
      for (const key of await this.connection.records<ForeignKey>(FOREIGN_KEYS, `{${oids}}`)) {
        for (const oid of new Set([key.table, key.parent])) {
          if (added.has(oid)) this.#tables.get(oid)!.foreignKeys.push(key);
        }
      }
    }
    return relations.map(({ oid }) => this.#tables.get(oid)!);
  }

  async table(relation: Relation): Promise<Table> {
    return (await this.tables([relation]))[0]!;
  }
}

/** The one with exactly that name, or else the only one that differs from it in letter case alone. */
export function findByName<T extends { name: string }>(
  items: T[],
  name: string,
  nameOf: (item: T) => string = (item) => item.name,
): T | undefined {
  const lower = name.toLowerCase();
  const alike = items.filter((item) => nameOf(item).toLowerCase() === lower);
  return alike.length === 1 ? alike[0] : alike.find((item) => nameOf(item) === name);
}
