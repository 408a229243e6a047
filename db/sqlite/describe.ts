import type { Limits } from "../database.ts";
import { fitDescription } from "../reply.ts";
import { type ForeignKey, isWithoutRowid, type Table } from "./schema.ts";
import { wordsOf } from "./sql_text.ts";
import type { VisibleSchema } from "./visible_schema.ts";

const GENERATED = [undefined, undefined, "virtual", "stored"];

function indexesOf(visible: VisibleSchema, table: Table): object[] {
  const { connection, schema, hidden } = visible;
  type Listed = { name: string; unique: number; origin: string; partial: number };
  return connection.records<Listed>("SELECT * FROM pragma_index_list(?, 'main')", table.name).flatMap((index) => {
    const columns = connection.records<{ name: string | null }>(
      "SELECT name FROM pragma_index_info(?, 'main')",
      index.name,
    )
      .map(({ name }) => name);
    const sql = schema.attachedTo(table.name).find(({ type, name }) => type === "index" && name === index.name)?.sql;
    const concealed = columns.some((name) => hidden.hasColumn(table.name, name ?? "")) || hidden.appearsIn(sql ?? "");
    if (index.origin === "pk" || concealed) return [];
    return {
      name: index.name,
      columns,
      unique: index.unique ? true : undefined,
      sql: index.partial || columns.includes(null) ? sql : undefined,
    };
  });
}

function actionsOf({ onDelete, onUpdate }: ForeignKey): object {
  const stated = (action: string): string | undefined => action === "NO ACTION" ? undefined : action;
  return { on_delete: stated(onDelete), on_update: stated(onUpdate) };
}

/** Every word costs the agent tokens, so what is empty, false or the default is left out. */
export function describeTable(visible: VisibleSchema, name: string, limits: Limits): object {
  const { schema, hidden } = visible;
  const table = visible.table(name);
  const keys = visible.foreignKeys;
  // Checks, generated columns, collations and conflict rules are stated nowhere but in the definition.
  const definitionAdds = table.kind !== "table" ||
    wordsOf(table.sql).some((word) => /^(check|as|collate|conflict|strict)$/.test(word));
  const lists = {
    columns: visible.columns(table).map((column) => ({
      name: column.name,
      type: column.type,
      not_null: column.notnull ? true : undefined,
      default: column.dflt_value ?? undefined,
      generated: GENERATED[column.hidden],
    })),
    primary_key: schema.primaryKey(table).filter((name) => !hidden.hasColumn(table.name, name)),
    foreign_keys: keys.filter((key) => key.table === table.name)
      .map((key) => ({ columns: key.columns, table: key.parent, to: key.parentColumns, ...actionsOf(key) })),
    referenced_by: keys.filter((key) => key.parent === table.name)
      .map((key) => ({ table: key.table, columns: key.columns, to: key.parentColumns, ...actionsOf(key) })),
    indexes: indexesOf(visible, table),
    triggers: schema.triggersOn(table.name).filter(({ sql }) => !hidden.appearsIn(sql))
      .map(({ name, sql }) => ({ name, sql })),
  };

  const head = { name: table.name, kind: table.kind, without_rowid: isWithoutRowid(table) || undefined };
  return fitDescription(head, lists, definitionAdds && !hidden.appearsIn(table.sql) ? table.sql : undefined, limits);
}
