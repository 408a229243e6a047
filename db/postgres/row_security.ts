/** Under row-level security a table looks empty, or smaller, and no error says why. */
import { HIDES_ROWS, type Relation, SHOWS_ALL_ROWS } from "./catalog.ts";
import type { Connection, Step } from "./connection.ts";
import type { Token } from "../change/batch_sql.ts";
import type { Words } from "../change/statements.ts";
import { quoteName } from "./sql_text.ts";

const MAX_TABLES = 20;

export const MAY_HIDE_ROWS = "Row-level security is on, so a policy may hide rows. The owner's `doctor` says more.";

/** The role need not exist yet. Policies do not bind a table's owner unless they are forced. */
const POLICIES = `
  SELECT c.oid::int8, coalesce(bool_or(polpermissive AND polroles <> '{0}'), false) AS "hasOwn",
    coalesce(bool_or(polpermissive AND polroles = '{0}'), false) AS "hasPublic",
    ${SHOWS_ALL_ROWS} AS "showsAll"
  FROM pg_class c LEFT JOIN pg_policy ON polrelid = c.oid AND EXISTS (
    SELECT FROM unnest(polroles) AS r WHERE CASE r WHEN 0 THEN true ELSE pg_has_role(to_regrole($1), r, 'USAGE') END)
  WHERE relrowsecurity AND (relforcerowsecurity OR pg_has_role(to_regrole($1), relowner, 'USAGE') IS NOT TRUE)
  GROUP BY c.oid`;

export interface Policies {
  /** Whether a policy that lets rows through is for this role by name, and whether one is for everybody. */
  hasOwn: boolean;
  hasPublic: boolean;
  showsAll: boolean;
}

/** By oid, for the tables on which policies bind the role. `role` is quoted. */
export async function policiesOf(connection: Connection, role: string): Promise<Map<number, Policies>> {
  const found = await connection.records<Policies & { oid: number }>(POLICIES, role);
  return new Map(found.map((policies) => [policies.oid, policies]));
}

export async function currentRole(connection: Connection): Promise<string> {
  return (await connection.rows("SELECT quote_ident(current_user)"))[0]![0]!;
}

/** Grants still decide what the role may do with the rows. */
export function allRowsPolicy({ sql }: Relation, role: string): string {
  return `CREATE POLICY ${role} ON ${sql} TO ${role} USING (true);`;
}

/** A migration is written for a table's owner. Its backfill runs as the server's role, and would pass over rows in silence. */
export async function warnOfHiddenRows(connection: Connection, words: Words): Promise<string[]> {
  if (!words.some((word) => /^(select|update|delete|merge)$/.test(word))) return [];
  const tables = await connection.rows(
    `SELECT relname FROM pg_class c WHERE relname = ANY (ARRAY(SELECT json_array_elements_text($1))::name[])
      AND relrowsecurity AND has_any_column_privilege(c.oid, 'SELECT') AND ${HIDES_ROWS} ORDER BY 1`,
    JSON.stringify([...new Set(words)]),
  );
  return tables.map(([name]) =>
    `Row-level security may hide rows of ${name} from this server's role. The migration neither reads nor writes those.`
  );
}

/** Steps that tell whether policies bind a table that a query seems to read. They scan no catalog, so they cost little. */
export function probeRowSecurity(tokens: Token[], onFound: () => void): Step[] {
  const isName = (token: Token | undefined): boolean => /^["\p{L}_]/u.test(token?.text ?? "");
  const tables = tokens.flatMap(({ text }, at) => {
    const [first, dot, second] = tokens.slice(at + 1, at + 4);
    if (!/^(from|join|table)$/i.test(text) || !isName(first)) return [];
    return [(dot?.text === "." && isName(second) ? [first!, second!] : [first!]).map(({ word }) => quoteName(word))];
  }).slice(0, MAX_TABLES);
  if (tables.length === 0) return [];
  // Looking a name up in a schema that the role cannot use is an error.
  const tests = tables.map((_, i) =>
    `CASE WHEN has_schema_privilege(to_regnamespace($${2 * i + 1}), 'USAGE') THEN ` +
    `row_security_active(to_regclass($${2 * i + 2})) AND has_any_column_privilege(to_regclass($${
      2 * i + 2
    }), 'SELECT') END`
  );
  const values = tables.flatMap((parts) => [parts.length > 1 ? parts[0]! : "pg_catalog", parts.join(".")]);
  return [{ sql: `SELECT WHERE ${tests.join(" OR ")}`, values, onRow: onFound }];
}
