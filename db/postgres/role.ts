/** The login role is the boundary: whatever it may do, an agent's SQL may do. So it must not be able to do too much. */
import type { Access } from "../database.ts";
import { CONFIG_MISMATCH, Rejection } from "../rejection.ts";
import { Catalog, type Relation } from "./catalog.ts";
import type { Connection } from "./connection.ts";
import { Hidden, restricts } from "./hidden.ts";
import { grantsOn, roleSql } from "./role_sql.ts";

const OLDEST_VERSION = 15;

/** The role, and every role that it could become. */
const ROLES = "SELECT * FROM pg_roles WHERE pg_has_role(oid, 'MEMBER')";

const POWERS = `
  WITH roles AS (${ROLES})
  SELECT CASE rolname WHEN current_user THEN 'it ' ELSE format('it is a member of %I, which ', rolname) END || power,
    NULL
  FROM roles, LATERAL (VALUES
    (rolsuper, 'is a superuser'), (rolcreaterole, 'can create roles'), (rolreplication, 'can start replication'),
    (rolbypassrls, 'bypasses row-level security'),
    (rolname IN ('pg_read_server_files', 'pg_write_server_files'), 'can reach the server''s files'),
    (rolname = 'pg_execute_server_program', 'can run programs'),
    (rolname = 'pg_signal_backend', 'can end other sessions')) AS p(held, power)
  WHERE held AND (rolname = current_user OR current_setting('is_superuser') = 'off')
  UNION ALL
  SELECT format('it can change %s', parname),
    format('REVOKE ALL ON PARAMETER %I FROM PUBLIC, %I;', parname, current_user)
  FROM pg_parameter_acl WHERE EXISTS (
    SELECT FROM roles WHERE has_parameter_privilege(roles.oid, parname, 'ALTER SYSTEM')
    OR parname IN ('session_replication_role', 'track_counts') AND has_parameter_privilege(roles.oid, parname, 'SET'))
  UNION ALL
  SELECT format('it can call %s', proname),
    format('REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC, %I;', p.oid::regprocedure, current_user)
  FROM pg_proc p WHERE proname IN ('pg_read_file', 'pg_read_binary_file', 'pg_ls_dir', 'lo_import', 'lo_export',
      'pg_file_write', 'dblink', 'dblink_exec', 'dblink_connect', 'dblink_connect_u')
    AND EXISTS (SELECT FROM roles WHERE has_function_privilege(roles.oid, p.oid, 'EXECUTE'))`;

/** An owner can grant itself whatever it lacks. */
const REACHED = `
  WITH roles AS (${ROLES})
  SELECT DISTINCT c.oid::int8, quote_ident(roles.rolname) AS role, roles.oid = c.relowner AS owns,
    roles.rolname = current_user AS direct
  FROM json_to_recordset($1) AS kept(oid oid, name text) JOIN pg_class c USING (oid), roles
  WHERE roles.oid = c.relowner OR CASE WHEN kept.name IS NULL
    THEN has_any_column_privilege(roles.oid, c.oid, 'SELECT, INSERT, UPDATE')
    ELSE has_column_privilege(roles.oid, c.oid, kept.name, 'SELECT, INSERT, UPDATE') END
  ORDER BY 1, 2`;

type Reach = { oid: number; role: string; owns: boolean; direct: boolean };

const unfit = (forOwner: string): Rejection => new Rejection("database_unavailable", CONFIG_MISMATCH, forOwner);

/** Throws, with the SQL for a right role, if the server or the role cannot be served. */
export async function checkRole(connection: Connection, access: Access): Promise<void> {
  const [version, counts, setting, user, database] = (await connection.rows(
    `SELECT current_setting('server_version_num')::int / 10000, current_setting('track_counts'),
      current_setting('session_replication_role'), current_user, current_database()`,
  ))[0]!;
  if (Number(version) < OLDEST_VERSION) {
    throw unfit(`It is PostgreSQL ${version}; ${OLDEST_VERSION} or newer is needed.`);
  }
  if (counts !== "on") throw unfit("track_counts is off, so the effect of a change cannot be found. Turn it on.");
  if (setting === "replica") {
    throw unfit("session_replication_role is replica, which turns off foreign keys. Reset it.");
  }
  const powers = await connection.rows(POWERS);
  if (powers.length === 0) return;
  const causes = [...new Set(powers.map(([power]) => power))].slice(0, 3).join("; ");
  const lead = `An agent's SQL would run as the role ${user}, which may do too much: ${causes}.`;
  if (powers.every(([, revoke]) => revoke)) {
    throw unfit(`${lead} As an administrator, run:\n\n${powers.map(([, revoke]) => revoke).join("\n")}`);
  }
  const catalog = await Catalog.load(connection);
  const sql = await roleSql(catalog, await Hidden.load(connection, catalog, access), access, database!);
  throw unfit(`${lead} Make a role for this server alone, and put that one in the URL:\n\n${sql}`);
}

export async function checkReach(
  connection: Connection,
  catalog: Catalog,
  hidden: Hidden,
  access: Access,
): Promise<void> {
  if (!restricts(access)) return;
  const kept = catalog.relations.flatMap((relation) =>
    (hidden.hasTable(relation) ? [null] : hidden.columnsOf(relation)).map((name) => ({ oid: relation.oid, name }))
  );
  const reached = await connection.records<Reach>(REACHED, JSON.stringify(kept));
  if (reached.length === 0) return;
  const [user] = (await connection.rows("SELECT quote_ident(current_user)"))[0]!;
  const fixes = new Set<string>();
  const relations = new Set<Relation>();
  for (const { oid, role, owns, direct } of reached) {
    const relation = catalog.get(oid)!;
    relations.add(relation);
    if (!direct) fixes.add(`REVOKE ${role} FROM ${user};`);
    else if (owns) fixes.add(`ALTER TABLE ${relation.sql} OWNER TO CURRENT_USER;`);
    fixes.add(`REVOKE ALL ON ${relation.sql} FROM PUBLIC, ${user};`);
    for (const grant of await grantsOn(catalog, hidden, access, relation, user!)) fixes.add(grant);
  }
  const names = [...relations].slice(0, 5).map(({ name }) => name).join(", ");
  const cause = `The role ${user} can reach what \`hide\` or \`only\` keeps out, in ${names}.`;
  throw unfit(`${cause} As an administrator, run:\n\n${[...fixes].join("\n")}`);
}
