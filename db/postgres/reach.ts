/** Privileges enforce `hide` and `only`. This compares the two, and gives the SQL that makes them agree. */
import type { Access } from "../database.ts";
import { CONFIG_MISMATCH, unfit } from "../rejection.ts";
import { type Catalog, isStatistics, type Relation } from "./catalog.ts";
import type { Connection } from "./connection.ts";
import { grantsOn, revokeDefaults } from "./grants.ts";
import { type Hidden, restricts } from "./hidden.ts";
import { quoteBody, quoteName, quoteText } from "./sql_text.ts";

/** An owner can grant itself whatever it lacks. Nothing can be named in a schema that the role cannot use. */
const REACHED = `
  WITH roles AS (SELECT * FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER'))
  SELECT DISTINCT c.oid::int8, quote_ident(roles.rolname) AS role, roles.oid = c.relowner AS owns,
    roles.rolname = session_user AS direct, has_any_column_privilege('public', c.oid, 'SELECT, INSERT, UPDATE') AS public
  FROM json_to_recordset($1) AS kept(oid oid, name text) JOIN pg_class c USING (oid), roles
  WHERE (roles.oid = c.relowner OR CASE WHEN kept.name IS NULL
      THEN has_any_column_privilege(roles.oid, c.oid, 'SELECT, INSERT, UPDATE')
      ELSE has_column_privilege(roles.oid, c.oid, kept.name, 'SELECT, INSERT, UPDATE') END)
    AND EXISTS (SELECT FROM roles AS any_role WHERE has_schema_privilege(any_role.oid, c.relnamespace, 'USAGE')
      OR any_role.oid = (SELECT nspowner FROM pg_namespace WHERE oid = c.relnamespace))
  ORDER BY 1, 2`;

/** For each table that the role can read in part: the columns that it cannot, and what it may do with the others. */
const UNGRANTED = `
  SELECT c.oid::int8, quote_ident(current_user) AS role, array_agg(attname ORDER BY attnum) AS columns,
    ARRAY(SELECT p FROM unnest('{SELECT,INSERT,UPDATE}'::text[]) AS p WHERE has_any_column_privilege(c.oid, p)) AS held
  FROM unnest($1::oid[]) AS c(oid) JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
  WHERE has_any_column_privilege(c.oid, 'SELECT') AND NOT has_column_privilege(c.oid, attnum, 'SELECT') GROUP BY c.oid`;

type Reach = { oid: number; role: string; owns: boolean; direct: boolean; public: boolean };
type Ungranted = { oid: number; role: string; columns: string[]; held: string[] };

/** An agent must not learn what `only` leaves out, so this SQL names only the tables that stay. */
function revokeAllBut(kept: Relation[], role: string): string {
  const others = `SELECT oid FROM pg_class, aclexplode(relacl) WHERE grantee = ${quoteText(role)}::regrole ` +
    `AND relkind <> 'S' AND oid <> ALL (ARRAY[${kept.map(({ sql }) => quoteText(sql))}]::regclass[])`;
  const revoke = `EXECUTE 'REVOKE ALL ON ' || t || ${quoteText(` FROM ${role}`)}`;
  return `DO ${quoteBody(`DECLARE t regclass; BEGIN FOR t IN ${others} LOOP ${revoke}; END LOOP; END`)};`;
}

export async function checkReach(
  connection: Connection,
  catalog: Catalog,
  hidden: Hidden,
  access: Access,
): Promise<void> {
  if (!restricts(access)) return;
  // Every role may read the statistics, which the guard keeps from agents by name.
  const kept = catalog.relations.filter((relation) => !isStatistics(relation)).flatMap((relation) =>
    (hidden.hasTable(relation) ? [null] : hidden.columnsOf(relation)).map((name) => ({ oid: relation.oid, name }))
  );
  const reached = await connection.records<Reach>(REACHED, JSON.stringify(kept));
  if (reached.length === 0) return;
  const user = (await connection.rows("SELECT quote_ident(session_user)"))[0]![0]!;
  const defaults = access.only ? await revokeDefaults(connection, user) : [];
  const fixes = new Set<string>();
  const relations = new Set<Relation>();
  for (const { oid, role, owns, direct } of reached) {
    const relation = catalog.get(oid)!;
    relations.add(relation);
    if (!direct) fixes.add(`REVOKE ${role} FROM ${user};`);
    else if (owns) fixes.add(`ALTER TABLE ${relation.sql} OWNER TO CURRENT_USER;`);
    fixes.add(`REVOKE ALL ON ${relation.sql} FROM PUBLIC, ${user};`);
    for (const grant of await grantsOn(catalog, hidden, access, relation, user)) fixes.add(grant);
  }
  const names = [...relations].slice(0, 5).map(({ name }) => name).join(", ");
  const cause = `The role ${user} can reach what \`hide\` or \`only\` keeps out, in ${names}.`;
  const isNewTable = defaults.length > 0 &&
    reached.every((reach) => reach.direct && !reach.owns && !reach.public && hidden.hasTable(catalog.get(reach.oid)!));
  const shown = catalog.relations.filter((relation) => !hidden.hasTable(relation));
  const forAgent = isNewTable && access.scopes.includes("db:read")
    ? `${CONFIG_MISMATCH} Each new table is granted to the server's role, though \`only\` leaves it out. ` +
      `An administrator can mend that with:\n${[...defaults, revokeAllBut(shown, user)].join("\n")}`
    : CONFIG_MISMATCH;
  throw unfit(`${cause} As an administrator, run:\n\n${[...fixes, ...defaults].join("\n")}`, forAgent);
}

/** Beside a hidden column the others are granted one by one, so a column that is added later is not. */
export async function grantNewColumns(
  connection: Connection,
  hidden: Hidden,
  relations: Relation[],
): Promise<string[]> {
  const partial = new Map(relations.filter((one) => hidden.columnsOf(one).length > 0).map((one) => [one.oid, one]));
  if (partial.size === 0) return [];
  const found = await connection.records<Ungranted>(UNGRANTED, `{${[...partial.keys()]}}`);
  return found.flatMap(({ oid, role, columns, held }) => {
    const relation = partial.get(oid)!;
    const names = columns.filter((name) => !hidden.hasColumn(relation, name)).map(quoteName).join(", ");
    return names ? `GRANT ${held.map((one) => `${one} (${names})`).join(", ")} ON ${relation.sql} TO ${role};` : [];
  });
}
