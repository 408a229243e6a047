/** The SQL for a role that can do what a source offers, and no more. */
import type { Access } from "../database.ts";
import { type Catalog, type Relation, SYSTEM_COLUMNS } from "./catalog.ts";
import { type Hidden, restricts } from "./hidden.ts";
import { quoteName } from "./sql_text.ts";

const ROLE = "demo_database_mcp";

/** Every change is read back, and the undo of a delete is an insert. */
function privilegesOf({ scopes }: Access): string[] {
  if (scopes.includes("db:delete")) return ["SELECT", "INSERT", "UPDATE", "DELETE"];
  return scopes.includes("db:write") ? ["SELECT", "INSERT"] : ["SELECT"];
}

export async function grantsOn(
  catalog: Catalog,
  hidden: Hidden,
  access: Access,
  relation: Relation,
  role: string,
): Promise<string[]> {
  if (hidden.hasTable(relation) || relation.root !== relation.oid) return [];
  const isTable = relation.kind === "table";
  const privileges = isTable ? privilegesOf(access) : ["SELECT"];
  if (hidden.columnsOf(relation).length === 0) return [`GRANT ${privileges.join(", ")} ON ${relation.sql} TO ${role};`];
  const { columns } = await catalog.table(relation);
  const shown = columns.filter(({ name }) => !hidden.hasColumn(relation, name)).map(({ name }) => quoteName(name));
  const byColumn = privileges.map((privilege) => {
    const names = privilege === "SELECT" && isTable ? [...shown, ...SYSTEM_COLUMNS] : shown;
    return privilege === "DELETE" ? privilege : `${privilege} (${names.join(", ")})`;
  });
  return shown.length === 0 ? [] : [`GRANT ${byColumn.join(", ")} ON ${relation.sql} TO ${role};`];
}

export async function roleSql(catalog: Catalog, hidden: Hidden, access: Access, database: string): Promise<string> {
  const shown = catalog.relations.filter((relation) => !hidden.hasTable(relation));
  const schemas = [...new Set(shown.map(({ schema }) => quoteName(schema)))].join(", ") || "public";
  const lines = [
    `CREATE ROLE ${ROLE} LOGIN; -- then set its password, in psql with \\password ${ROLE}`,
    `GRANT CONNECT ON DATABASE ${quoteName(database)} TO ${ROLE};`,
    `GRANT USAGE ON SCHEMA ${schemas} TO ${ROLE};`,
  ];
  if (restricts(access)) {
    for (const relation of shown) lines.push(...await grantsOn(catalog, hidden, access, relation, ROLE));
  } else lines.push(`GRANT ${privilegesOf(access).join(", ")} ON ALL TABLES IN SCHEMA ${schemas} TO ${ROLE};`);
  if (privilegesOf(access).includes("INSERT")) {
    lines.push(`GRANT USAGE ON ALL SEQUENCES IN SCHEMA ${schemas} TO ${ROLE};`);
  }
  if (access.scopes.includes("db:schema")) {
    lines.push(
      "-- Only if agents are to change the schema or drop tables, with one ALTER for each table:",
      `-- GRANT CREATE ON SCHEMA ${schemas} TO ${ROLE};`,
      `-- ALTER TABLE name OWNER TO ${ROLE};`,
    );
  }
  return lines.join("\n");
}
