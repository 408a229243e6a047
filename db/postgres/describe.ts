import type { Limits } from "../database.ts";
import { fitDescription } from "../reply.ts";
import { columnNames, type ForeignKey } from "./catalog.ts";
import type { VisibleSchema } from "./visible_schema.ts";

const ACTIONS: Record<string, string> = { r: "RESTRICT", c: "CASCADE", n: "SET NULL", d: "SET DEFAULT" };

const DETAILS = `
  SELECT CASE WHEN c.relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid, true) END AS sql,
    pg_get_partkeydef(c.oid) AS partitioning, obj_description(c.oid, 'pg_class') AS comment,
    ARRAY(SELECT pg_get_constraintdef(oid, true) FROM pg_constraint WHERE conrelid = c.oid AND contype IN ('c', 'x')
      ORDER BY conname) AS checks,
    ARRAY(SELECT json_build_object('name', x.relname, 'unique', i.indisunique, 'sql', pg_get_indexdef(x.oid),
        'columns', ${columnNames("c.oid", "(i.indkey::int2[])[:i.indnkeyatts - 1]")})
      FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid WHERE i.indrelid = c.oid AND NOT i.indisprimary
      ORDER BY x.relname) AS indexes,
    (SELECT json_object_agg(attnum, json_build_object('comment', col_description(c.oid, attnum),
        'values', (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = atttypid)))
      FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0) AS notes
  FROM pg_class c WHERE c.oid = $1`;

interface Details {
  sql: string | null;
  partitioning: string | null;
  comment: string | null;
  checks: string[];
  indexes: { name: string; unique: boolean; sql: string; columns: (string | null)[] }[];
  notes: Record<number, { comment: string | null; values: string[] | null }>;
}

function actionsOf({ onDelete, onUpdate }: ForeignKey): object {
  return { on_delete: ACTIONS[onDelete], on_update: ACTIONS[onUpdate] };
}

/** Every word costs the agent tokens, so what is empty, false or the default is left out. */
export async function describeTable(visible: VisibleSchema, name: string, limits: Limits): Promise<object> {
  const { connection, catalog, hidden } = visible;
  const table = await visible.table(name);
  const details = (await connection.records<Details>(DETAILS, `${table.oid}`))[0]!;
  const open = (text: string | null): string | undefined => text && !hidden.appearsIn(text) ? text : undefined;
  const shows = (oid: number, columns: string[]): boolean => {
    const relation = catalog.get(oid);
    return visible.shows(relation) && !columns.some((column) => hidden.hasColumn(relation, column));
  };
  const keys = table.foreignKeys.filter((key) => shows(key.table, key.columns) && shows(key.parent, key.parentColumns));
  const nameOf = (oid: number): string => catalog.get(oid)!.name;
  const lists = {
    columns: visible.columns(table).filter(({ readable }) => readable).map((column) => ({
      name: column.name,
      type: column.type,
      not_null: column.notNull || undefined,
      default: column.generated ? undefined : open(column.expression),
      generated: column.generated ? column.definition.endsWith(" STORED") ? "stored" : "virtual" : undefined,
      identity: column.identity ?? undefined,
      values: details.notes[column.number]!.values ?? undefined,
      comment: open(details.notes[column.number]!.comment),
    })),
    primary_key: table.keyIsPrimary ? table.key.filter((name) => !hidden.hasColumn(table, name)) : [],
    foreign_keys: keys.filter((key) => key.table === table.oid)
      .map((key) => ({ columns: key.columns, table: nameOf(key.parent), to: key.parentColumns, ...actionsOf(key) })),
    referenced_by: keys.filter((key) => key.parent === table.oid)
      .map((key) => ({ table: nameOf(key.table), columns: key.columns, to: key.parentColumns, ...actionsOf(key) })),
    indexes: details.indexes.filter(({ sql }) => open(sql)).map(({ name, columns, unique, sql }) => ({
      name,
      columns,
      unique: unique || undefined,
      sql: columns.includes(null) || !/ USING btree \([^()]*\)$/.test(sql) ? sql : undefined,
    })),
    checks: details.checks.filter(open),
    triggers: table.triggers.filter(({ sql }) => open(sql)).map(({ name, sql }) => ({ name, sql })),
  };
  const head = {
    name: table.name,
    kind: table.kind,
    comment: open(details.comment)?.slice(0, 500).toWellFormed(),
    partitioned_by: open(details.partitioning),
    row_security: table.rowSecurity || undefined,
  };
  return fitDescription(head, lists, open(details.sql)?.trim(), limits);
}
