/** What a role must not be able to do, either itself or as any role that it could become. */
import type { Connection, Step } from "./connection.ts";

const ATTRIBUTES = {
  "rolsuper": "is a superuser",
  "rolcreaterole": "can create roles",
  "rolreplication": "can start replication",
  "rolbypassrls": "bypasses row-level security",
  "rolname = ANY ('{pg_read_server_files,pg_write_server_files}')": "can reach the server''s files",
  "rolname = 'pg_execute_server_program'": "can run programs",
  "rolname = 'pg_signal_backend'": "can end other sessions",
};
const PARAMETERS = `pg_parameter_acl WHERE has_parameter_privilege(r.oid, parname, 'ALTER SYSTEM')
  OR parname IN ('session_replication_role', 'track_counts') AND has_parameter_privilege(r.oid, parname, 'SET')`;
/** SQL cannot name a function in a schema that the role cannot use. */
const FUNCTIONS = `pg_proc p WHERE proname = ANY ('{pg_read_file,pg_read_binary_file,pg_ls_dir,lo_import,lo_export,
    pg_file_write,dblink,dblink_exec,dblink_connect,dblink_connect_u}')
  AND has_function_privilege(r.oid, p.oid, 'EXECUTE') AND has_schema_privilege(r.oid, pronamespace, 'USAGE')`;

const POWERS = `
  SELECT CASE rolname WHEN $1 THEN 'it ' ELSE format('it is a member of %I, which ', rolname) END || power AS cause,
    revoke
  FROM pg_roles r, LATERAL (
    SELECT power, NULL AS revoke
    FROM (VALUES ${Object.entries(ATTRIBUTES).map(([held, power]) => `(${held}, '${power}')`)}) AS a(held, power)
    WHERE held
    UNION ALL SELECT 'can change ' || parname, format('REVOKE ALL ON PARAMETER %I FROM PUBLIC, %I;', parname, rolname)
    FROM ${PARAMETERS}
    UNION ALL SELECT 'can call ' || proname,
      format('REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC, %I;', p.oid::regprocedure, rolname)
    FROM ${FUNCTIONS}) AS powers
  WHERE pg_has_role($1::name, r.oid, 'MEMBER')
    AND (rolname = $1 OR NOT (SELECT rolsuper FROM pg_roles WHERE rolname = $1))
  ORDER BY revoke IS NOT NULL, rolname <> $1`;

/** SET ROLE goes by the role that logged in, so that one counts, whatever role the session has now. */
const FITNESS = `
  SELECT (CASE WHEN current_setting('track_counts') <> 'on' OR current_setting('session_replication_role') = 'replica'
    OR EXISTS (SELECT FROM pg_roles r WHERE (pg_has_role(session_user, r.oid, 'MEMBER') OR rolname = current_user)
      AND (${Object.keys(ATTRIBUTES).join(" OR ")} OR rolname = $1
        OR EXISTS (SELECT FROM ${PARAMETERS}) OR EXISTS (SELECT FROM ${FUNCTIONS})))
    THEN 'demo-database-mcp: this role is unfit, run doctor' END)::int`;
const NOT_A_NUMBER = "22P02";

export interface Power {
  cause: string;
  /** The SQL that takes it away, where that is simple. */
  revoke: string | null;
}

export function powersOf(connection: Connection, role: string): Promise<Power[]> {
  return connection.records<Power>(POWERS, role);
}

export function listCauses(powers: Power[]): string {
  return [...new Set(powers.map(({ cause }) => cause))].slice(0, 3).join("; ");
}

/**
 * One cheap statement that fails on the server, with `refusal`, if the login role has any power or is a member of
 * `ownerRole`, or if the server's settings are unsafe. Steps that are sent along with it then never run.
 */
export function fitnessStep(ownerRole: string | undefined, refusal: () => Error): Step {
  const onError: Step["onError"] = (error) => error.code === NOT_A_NUMBER ? refusal() : error;
  return { sql: FITNESS, values: [ownerRole ?? null], onError };
}
