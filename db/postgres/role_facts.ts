/** What the SQL for a role is made from: who owns what, and what the role has been granted so far. */
import type { Access } from "../database.ts";
import { Administrator } from "./administrator.ts";
import { Catalog, isStatistics, type Relation } from "./catalog.ts";
import type { Connection } from "./connection.ts";
import { Hidden } from "./hidden.ts";
import { OWNER_SCHEMA } from "./owner_role.ts";

const DATABASE = `
  SELECT quote_ident(datname) AS sql, datdba::int8 AS owner, has_database_privilege('public', oid, 'CONNECT') AS "isOpen",
    quote_ident($1) AS login, quote_ident($2) AS "ownerRole"
  FROM pg_database WHERE datname = current_database()`;
const SCHEMAS = `
  SELECT nspname AS name, quote_ident(nspname) AS sql, nspowner::int8 AS owner,
    nspname = ANY (current_schemas(false)) AS "isInPath",
    EXISTS (SELECT FROM aclexplode(nspacl) WHERE grantee = to_regrole($1)) AS "isGranted"
  FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname NOT IN ('information_schema', '${OWNER_SCHEMA}') ORDER BY 1`;
/** A serial column takes its values from a sequence that needs a grant of its own. */
const TABLES = `
  SELECT c.oid::int8, relowner::int8 AS owner, coalesce(pg_has_role(relowner, to_regrole($3), 'USAGE'), false) AS "isShared",
    EXISTS (SELECT FROM (SELECT relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = c.oid) AS a(acl),
      aclexplode(acl) WHERE grantee = to_regrole($2) AND grantee <> relowner) AS "isGranted",
    ARRAY(SELECT format('%s.%I', s.relnamespace::regnamespace, s.relname) FROM pg_attrdef f
      JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid AND d.refclassid = 'pg_class'::regclass
      JOIN pg_class s ON s.oid = d.refobjid AND s.relkind = 'S' WHERE f.adrelid = c.oid) AS sequences
  FROM pg_class c WHERE c.oid = ANY ($1::oid[])`;
/** Enums and domains, but not those of an extension. */
const TYPES = `
  SELECT format('%s.%I', typnamespace::regnamespace, typname) AS sql, typowner::int8 AS owner,
    coalesce(pg_has_role(typowner, to_regrole($2), 'USAGE'), false) AS "isShared"
  FROM pg_type t WHERE typtype IN ('e', 'd') AND typnamespace = ANY (ARRAY(SELECT json_array_elements_text($1))::regnamespace[])
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_type'::regclass AND objid = t.oid AND deptype = 'e')
  ORDER BY 1`;

/** What an earlier run gave for settings that may be gone. */
const EARLIER = `
  SELECT EXISTS (SELECT FROM pg_auth_members WHERE roleid = 'pg_read_all_stats'::regrole AND member = to_regrole($1))
      AS "readsStatistics",
    (SELECT nspowner::int8 FROM pg_namespace WHERE nspname = '${OWNER_SCHEMA}'
      AND EXISTS (SELECT FROM aclexplode(nspacl) WHERE grantee = to_regrole($1))) AS "lender"`;

/** `isShared` says that its owner is a member of `owner_role`. */
export type Owned = { sql: string; owner: number; isShared?: boolean };
type Schema = Owned & { name: string; isInPath: boolean; isGranted: boolean };
export type Table = Relation & Owned & { isGranted: boolean; sequences: string[] };

/** The names of roles are quoted. */
export interface Facts {
  connection: Connection;
  access: Access;
  administrator: Administrator;
  catalog: Catalog;
  hidden: Hidden;
  database: Owned & { isOpen: boolean };
  login: string;
  /** Set if migrations are to run as it. */
  ownerRole: string | null;
  /** Those that agents get. */
  schemas: Schema[];
  otherSchemas: Schema[];
  /** Those in `schemas`, and whatever else is hidden. */
  tables: Table[];
  types: Owned[];
  /** `lender` owns the procedures by which the role can act as an `owner_role`. */
  earlier: { readsStatistics: boolean; lender: number | null };
}

export async function findFacts(connection: Connection, access: Access, role: string): Promise<Facts> {
  const owner = access.scopes.includes("db:schema") ? access.ownerRole ?? null : null;
  type Names = Facts["database"] & Pick<Facts, "login" | "ownerRole">;
  const { login, ownerRole, ...database } = (await connection.records<Names>(DATABASE, role, owner))[0]!;
  const catalog = await Catalog.load(connection);
  const hidden = await Hidden.load(connection, catalog, access);
  const named = [...access.only ?? [], ...access.trusted ?? []].map((name) => catalog.find(name)?.schema);
  const all = await connection.records<Schema>(SCHEMAS, login);
  const schemas = all.filter(({ name, isInPath, isGranted }) =>
    named.includes(name) || (!access.only && (isInPath || isGranted))
  );
  const relations = catalog.relations.filter((relation) =>
    !isStatistics(relation) &&
    (schemas.some(({ name }) => name === relation.schema) || hidden.hasTable(relation) ||
      hidden.columnsOf(relation).length > 0)
  );
  const details = await connection.records<Table>(TABLES, `{${relations.map(({ oid }) => oid)}}`, login, ownerRole);
  return {
    ...{ connection, access, catalog, hidden, database, login, ownerRole, schemas },
    types: await connection.records<Owned>(TYPES, JSON.stringify(schemas.map(({ sql }) => sql)), ownerRole),
    earlier: (await connection.records<Facts["earlier"]>(EARLIER, login))[0]!,
    administrator: await Administrator.load(connection),
    otherSchemas: all.filter((schema) => !schemas.includes(schema)),
    tables: details.map((table) => ({ ...catalog.get(table.oid), ...table })).sort((a, b) => a.sql < b.sql ? -1 : 1),
  };
}

export function shownTables({ tables, hidden, schemas }: Facts): Table[] {
  return tables.filter((table) => !hidden.hasTable(table) && schemas.some(({ name }) => name === table.schema));
}
