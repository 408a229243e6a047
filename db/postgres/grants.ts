/** The grants that let a role do with a table what a source offers, and no more. */
import type { Access } from "../database.ts";
import { type Catalog, type Relation, SYSTEM_COLUMNS } from "./catalog.ts";
import type { Connection } from "./connection.ts";
import type { Hidden } from "./hidden.ts";
import { quoteName } from "./sql_text.ts";

const DEFAULT_GRANTS = `
  SELECT DISTINCT format('ALTER DEFAULT PRIVILEGES FOR ROLE %s%s REVOKE ALL ON TABLES FROM %s;', defaclrole::regrole,
    ' IN SCHEMA ' || nullif(defaclnamespace, 0)::regnamespace, grantee::regrole)
  FROM pg_default_acl, aclexplode(defaclacl)
  WHERE defaclobjtype = 'r' AND grantee = to_regrole($1) AND grantee <> defaclrole ORDER BY 1`;

/** Every change is read back, and the undo of a delete is an insert. */
export function privilegesOf({ scopes }: Access): string[] {
  if (scopes.includes("db:delete")) return ["SELECT", "INSERT", "UPDATE", "DELETE"];
  return scopes.includes("db:write") ? ["SELECT", "INSERT"] : ["SELECT"];
}

/** `role` is quoted, here and below. */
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

/** The SQL after which new tables are no longer granted to the role. */
export async function revokeDefaults(connection: Connection, role: string): Promise<string[]> {
  return (await connection.rows(DEFAULT_GRANTS, role)).map(([sql]) => sql!);
}
