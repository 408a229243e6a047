import type { Jobs, Setup } from "./process/protocol.ts";
import type { ForeignKey, Table } from "./schema.ts";
import { wordsOf } from "./sql_text.ts";
import { jsonBytes } from "./values.ts";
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
    const sql = schema.attachedTo(table).find(({ type, name }) => type === "index" && name === index.name)?.sql;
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
export function describeTable(visible: VisibleSchema, job: Jobs["describe"], limits: Setup): object {
  const { schema, hidden } = visible;
  const table = visible.table(job.table, true);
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
    triggers: schema.attachedTo(table).filter(({ type, sql }) => type === "trigger" && !hidden.appearsIn(sql))
      .map(({ name, sql }) => ({ name, sql })),
  };

  const description: Record<string, unknown> = { name: table.name, kind: table.kind, columns: [] };
  if (table.withoutRowid) description.without_rowid = true;
  let room = limits.maxBytes - jsonBytes(description) - 150;
  const fits = (item: unknown): boolean => (room -= jsonBytes(item) + 1) >= 0;
  for (const [name, items] of Object.entries(lists)) {
    const shown = (items as unknown[]).filter(fits);
    if (shown.length > 0) description[name] = shown;
  }
  if (definitionAdds && !hidden.appearsIn(table.sql) && fits(table.sql)) description.sql = table.sql;
  return room < 0 ? { ...description, truncated: true } : description;
}
