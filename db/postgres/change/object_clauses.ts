/** The queries for what belongs to no table: schemas, enums, domains, composite types and sequences. */
import { USER_SCHEMA } from "../catalog.ts";
import { clausesQuery, comments, grants, sequence, type Source } from "./clauses.ts";

const FIELDS = `
  SELECT enumsortorder AS position, quote_literal(enumlabel) AS name, quote_literal(enumlabel) AS definition
  FROM pg_enum WHERE enumtypid = t.oid
  UNION ALL
  SELECT attnum, quote_ident(attname), concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod),
    'COLLATE ' || nullif(attcollation, f.typcollation)::regcollation)
  FROM pg_attribute JOIN pg_type f ON f.oid = atttypid WHERE attrelid = t.typrelid AND attnum > 0`;

/** A sequence that a column owns is part of its table. */
const ALL = `
  SELECT 'schema ' || n.oid AS id, n.oid, 'schema' AS type, nspname::text AS name, quote_ident(nspname) AS sql,
    nspowner AS owner, nspacl AS acl, obj_description(n.oid, 'pg_namespace') AS note, NULL::json AS columns
  FROM pg_namespace n WHERE ${USER_SCHEMA}
  UNION ALL
  SELECT 'type ' || t.oid, t.oid, CASE typtype WHEN 'd' THEN 'domain' ELSE 'type' END,
    CASE WHEN pg_type_is_visible(t.oid) THEN typname::text ELSE nspname || '.' || typname END,
    format('%I.%I', nspname, typname), typowner, typacl, obj_description(t.oid, 'pg_type'),
    (SELECT json_agg(json_build_object('name', name, 'definition', definition) ORDER BY position) FROM (${FIELDS}) AS f)
  FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace LEFT JOIN pg_class c ON c.oid = typrelid
  WHERE ${USER_SCHEMA} AND (typtype IN ('e', 'd') OR relkind = 'c')
  UNION ALL
  SELECT c.oid::text, c.oid, 'sequence',
    CASE WHEN pg_table_is_visible(c.oid) THEN relname::text ELSE nspname || '.' || relname END,
    format('%I.%I', nspname, relname), relowner, relacl, obj_description(c.oid, 'pg_class'), NULL
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE ${USER_SCHEMA} AND relkind = 'S' AND NOT EXISTS (SELECT FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND objid = c.oid AND refclassid = 'pg_class'::regclass)`;

/** The `columns` of an enum are its values. */
export const OBJECTS =
  `SELECT id, type, name, oid::int8 AS host, sql, coalesce(columns, '[]') AS columns FROM (${ALL}) AS o`;

const TARGET = "upper(type) || ' ' || sql";
const TYPES = "o JOIN pg_type USING (oid) WHERE type IN ('type', 'domain')";
const DOMAINS = "o JOIN pg_type t USING (oid) WHERE type = 'domain'";
const CHECKS = `o JOIN (SELECT oid AS own, contypid, conname FROM pg_constraint WHERE contype = 'c') AS k
  ON contypid = oid AND type = 'domain'`;
const { options, ...SEQUENCE } = sequence();

const SOURCES: Source[] = [
  { rank: -2, from: "o WHERE type = 'schema'", make: "'CREATE SCHEMA ' || sql" },
  {
    rank: -1,
    from: `${TYPES} AND type = 'type'`,
    make: `format(E'CREATE TYPE %s AS %s(\\n  %s\\n)', sql, CASE typtype WHEN 'e' THEN 'ENUM ' END,
      (SELECT string_agg(field->>'definition', E',\\n  ') FROM json_array_elements(columns) AS field))`,
  },
  {
    rank: -1,
    from: DOMAINS,
    make: `concat_ws(' ', 'CREATE DOMAIN', sql, 'AS', format_type(typbasetype, typtypmod), 'COLLATE ' ||
      nullif(typcollation, (SELECT typcollation FROM pg_type base WHERE base.oid = t.typbasetype))::regcollation)`,
  },
  {
    ...SEQUENCE,
    rank: 1,
    from: "o JOIN pg_sequence ON seqrelid = oid AND type = 'sequence'",
    make: `format('CREATE SEQUENCE %s AS %s %s', sql, seqtypid::regtype, ${options})`,
    unmake: "'DROP SEQUENCE ' || seqrelid::regclass",
  },
  {
    rank: 2,
    from: `${DOMAINS} AND typnotnull`,
    make: "format('ALTER DOMAIN %s SET NOT NULL', sql)",
    unmake: "format('ALTER DOMAIN %s DROP NOT NULL', sql)",
  },
  {
    rank: 2,
    from: CHECKS,
    make: "format('ALTER DOMAIN %s ADD CONSTRAINT %I %s', sql, conname, pg_get_constraintdef(own))",
    unmake: "format('ALTER DOMAIN %s DROP CONSTRAINT %I', sql, conname)",
    object: "own",
  },
  {
    rank: 3,
    from: `${DOMAINS} AND typdefaultbin IS NOT NULL`,
    make: "format('ALTER DOMAIN %s SET DEFAULT %s', sql, pg_get_expr(typdefaultbin, 0))",
    unmake: "format('ALTER DOMAIN %s DROP DEFAULT', sql)",
  },
  {
    rank: 9,
    from: "o JOIN pg_class USING (oid) WHERE type = 'sequence' AND relpersistence = 'u'",
    make: "format('ALTER SEQUENCE %s SET UNLOGGED', sql)",
    unmake: "format('ALTER SEQUENCE %s SET LOGGED', sql)",
  },
  grants(`SELECT id, oid, acl, owner, '' AS columns, ${TARGET} AS target FROM o`),
  comments(`SELECT id, oid, note, ${TARGET} AS target FROM o
    UNION ALL SELECT id, oid, obj_description(own, 'pg_constraint'), format('CONSTRAINT %I ON DOMAIN %s', conname, sql)
      FROM ${CHECKS}
    UNION ALL SELECT id, oid, col_description(typrelid, attnum), format('COLUMN %s.%I', sql, attname)
      FROM pg_attribute, ${TYPES} AND attrelid = typrelid AND NOT attisdropped`),
  {
    rank: 10,
    from: "o WHERE pg_get_userbyid(owner) <> current_user",
    make: `format('ALTER %s OWNER TO %s', ${TARGET}, owner::regrole)`,
  },
];

export const OBJECT_CLAUSES = clausesQuery({ o: ALL }, SOURCES);
