/** The query that takes the relations `$1` apart into clauses. */
import { clausesQuery, comments, grants, sequence, type Source } from "./clauses.ts";
import { TUNING } from "./tuning_clauses.ts";

const RELATIONS = `
  SELECT c.oid, c.oid::text AS id, format('%I.%I', n.nspname, c.relname) AS sql, c.relkind, c.relispartition, c.relacl,
    c.relowner, c.reloptions, c.relpersistence, c.relreplident, c.relrowsecurity, c.relforcerowsecurity, c.relpartbound,
    c.reltoastrelid, c.reltablespace, c.relam, c.reloftype, c.relfilenode, c.relispopulated
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.oid = ANY ($1::oid[])`;

const COLUMNS = `
  SELECT r.id, r.oid, r.sql, a.attnum, a.attname, a.attnotnull, a.attidentity, a.attgenerated, a.attacl, a.atttypid,
    format('ALTER TABLE %s ALTER %I ', r.sql, a.attname) AS alter
  FROM r JOIN pg_attribute a ON a.attrelid = r.oid WHERE a.attnum > 0 AND NOT a.attisdropped AND NOT r.relispartition`;

const SEQUENCES = `
  SELECT a.*, s.*, seqrelid::regclass::text AS sequence, d.deptype
  FROM pg_sequence s JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = s.seqrelid
    JOIN a ON a.oid = d.refobjid AND a.attnum = d.refobjsubid AND d.refclassid = 'pg_class'::regclass`;

/** Each view, and how many views deep it may lie. Views can go round in a circle. */
const DEPTHS = `
  SELECT oid, 0 AS depth FROM pg_class WHERE relkind IN ('v', 'm') AND oid >= 16384
  UNION
  SELECT ev_class, depth + 1 FROM depths JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = depths.oid
    JOIN pg_rewrite w ON classid = 'pg_rewrite'::regclass AND objid = w.oid
  WHERE ev_type = '1' AND ev_class <> depths.oid AND depth < 99`;
const VIEW_RANK = "7 + (SELECT max(depth) FROM depths WHERE depths.oid = r.oid) / 100.0";

const { options, ...SEQUENCE } = sequence(
  `CASE WHEN atttypid::regtype::text ~ 'int(eger)?$' THEN
    format(', (SELECT %s(%I) FROM %s)', CASE WHEN seqincrement > 0 THEN 'max' ELSE 'min' END, attname, sql) END`,
);

const setting = (when: string, on: string, off: string): Source => ({
  rank: 9,
  from: `r WHERE ${when}`,
  make: `'ALTER TABLE ' || sql || ${on}`,
  unmake: `'ALTER TABLE ' || sql || ${off}`,
});

const NO_DATA = "CASE WHEN NOT relispopulated THEN ' WITH NO DATA' END";
const IDENTITY = "format('GENERATED %s AS IDENTITY', CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END)";
const TRIGGERS = "r JOIN (SELECT oid AS own, tgrelid, tgname, tgenabled FROM pg_trigger " +
  "WHERE NOT tgisinternal AND tgparentid = 0) AS g ON g.tgrelid = r.oid";
const TRIGGER: Source["own"] = ["'trigger ' || own", "'trigger'", "tgname::text"];

const SOURCES: Source[] = [
  {
    rank: 0,
    from: "r WHERE relkind = 'p' OR relispartition OR oid IN (SELECT inhrelid FROM pg_inherits)",
    make: `concat_ws(' ', '--', sql, 'PARTITION BY ' || pg_get_partkeydef(oid), pg_get_expr(relpartbound, oid),
      (SELECT 'OF ' || string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno)
        FROM pg_inherits WHERE inhrelid = oid))`,
  },
  {
    ...SEQUENCE,
    rank: 1,
    from: "s WHERE deptype = 'a'",
    make: `format('CREATE SEQUENCE %s AS %s %s OWNED BY %s.%I', sequence, seqtypid::regtype, ${options}, sql, attname)`,
    unmake: "'DROP SEQUENCE ' || sequence",
  },
  {
    rank: 2,
    from: "a WHERE attnotnull",
    make: "alter || 'SET NOT NULL'",
    unmake: "alter || 'DROP NOT NULL'",
    inline: "'NOT NULL'",
    column: "attname",
  },
  {
    rank: 3,
    from: `a JOIN (SELECT oid AS own, adrelid, adnum, adbin FROM pg_attrdef) AS d
      ON adrelid = oid AND adnum = attnum AND attgenerated = ''`,
    make: "alter || 'SET DEFAULT ' || pg_get_expr(adbin, adrelid)",
    unmake: "alter || 'DROP DEFAULT'",
    object: "own",
    inline: "'DEFAULT ' || pg_get_expr(adbin, adrelid)",
    column: "attname",
  },
  {
    ...SEQUENCE,
    rank: 3,
    from: "s WHERE deptype = 'i'",
    make: `format('%sADD %s (SEQUENCE NAME %s %s)', alter, ${IDENTITY}, sequence, ${options})`,
    unmake: "alter || 'DROP IDENTITY'",
    inline: IDENTITY,
    column: "attname",
  },
  {
    rank: "CASE contype WHEN 'f' THEN 6 ELSE 4 END",
    from: `r JOIN (SELECT oid AS own, conrelid, conname, contype, pg_get_constraintdef(oid) AS body FROM pg_constraint
      WHERE contype IN ('p', 'u', 'c', 'x', 'f') AND conislocal AND conparentid = 0) AS k ON conrelid = oid`,
    make: "format('ALTER TABLE %s ADD CONSTRAINT %I %s', sql, conname, body)",
    unmake: "format('ALTER TABLE %s DROP CONSTRAINT %I', sql, conname)",
    inline: "format('CONSTRAINT %I %s', conname, body)",
    object: "own",
  },
  {
    rank: VIEW_RANK,
    from: "r WHERE relkind = 'm'",
    make: `format(E'CREATE MATERIALIZED VIEW %s AS\\n%s%s', sql, rtrim(pg_get_viewdef(oid), ';'), ${NO_DATA})`,
    unmake: "'DROP MATERIALIZED VIEW ' || sql",
    renew: `concat('REFRESH MATERIALIZED VIEW ', sql, ${NO_DATA})`,
    object: "oid",
    storage: "relfilenode",
  },
  {
    rank: "CASE relkind WHEN 'm' THEN 8 ELSE 5 END",
    from: `r JOIN pg_index ON indrelid = oid WHERE NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = indexrelid)
      AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid AND contype <> 'f')`,
    make: "regexp_replace(pg_get_indexdef(indexrelid), ' ON ONLY ', ' ON ')",
    unmake: "'DROP INDEX ' || indexrelid::regclass",
    object: "indexrelid",
    own: ["indexrelid::text", "'index'", "(SELECT relname::text FROM pg_class c WHERE c.oid = indexrelid)"],
  },
  {
    rank: VIEW_RANK,
    from: "r WHERE relkind = 'v'",
    make: "format(E'CREATE VIEW %s AS\\n%s', sql, rtrim(pg_get_viewdef(oid), ';'))",
    unmake: "'DROP VIEW ' || sql",
    object: "oid",
  },
  {
    rank: 8,
    from: TRIGGERS,
    make: "pg_get_triggerdef(own)",
    unmake: "format('DROP TRIGGER %I ON %s', tgname, sql)",
    object: "own",
    own: TRIGGER,
  },
  {
    rank: 8,
    from: "r JOIN (SELECT oid AS own, ev_class, rulename FROM pg_rewrite WHERE ev_type <> '1') AS w ON ev_class = oid",
    make: "rtrim(pg_get_ruledef(own), ';')",
    unmake: "format('DROP RULE %I ON %s', rulename, sql)",
    object: "own",
  },
  {
    rank: 8,
    from: "r JOIN pg_policies p ON format('%I.%I', schemaname, tablename) = sql",
    make: `concat(format('CREATE POLICY %I ON %s AS %s FOR %s TO ', policyname, sql, permissive, cmd),
      (SELECT string_agg(quote_ident(role), ', ') FROM unnest(roles) AS role),
      ' USING (' || qual || ')', ' WITH CHECK (' || with_check || ')')`,
    unmake: "format('DROP POLICY %I ON %s', policyname, sql)",
    object: "(SELECT y.oid FROM pg_policy y WHERE polrelid = r.oid AND polname = policyname)",
  },
  {
    rank: 8,
    from: "r JOIN (SELECT oid AS own, stxrelid, stxnamespace, stxname FROM pg_statistic_ext) AS e ON stxrelid = oid",
    make: "pg_get_statisticsobjdef(own)",
    unmake: "format('DROP STATISTICS %s.%I', stxnamespace::regnamespace, stxname)",
    object: "own",
  },
  {
    rank: 9,
    from: `${TRIGGERS} WHERE tgenabled <> 'O'`,
    make: `format('ALTER TABLE %s %s TRIGGER %I', sql,
      CASE tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'A' THEN 'ENABLE ALWAYS' ELSE 'ENABLE REPLICA' END, tgname)`,
    unmake: "format('ALTER TABLE %s ENABLE TRIGGER %I', sql, tgname)",
    own: TRIGGER,
  },
  setting("relrowsecurity", "' ENABLE ROW LEVEL SECURITY'", "' DISABLE ROW LEVEL SECURITY'"),
  setting("relforcerowsecurity", "' FORCE ROW LEVEL SECURITY'", "' NO FORCE ROW LEVEL SECURITY'"),
  setting("relpersistence = 'u'", "' SET UNLOGGED'", "' SET LOGGED'"),
  setting("relreplident = 'f'", "' REPLICA IDENTITY FULL'", "' REPLICA IDENTITY DEFAULT'"),
  {
    ...setting("true", "format(' SET (%s)', option)", "format(' RESET (%s)', split_part(option, '=', 1))"),
    from: "r, unnest(reloptions) AS option",
  },
  grants(`SELECT id, oid, relacl AS acl, relowner AS owner, '' AS columns, sql AS target FROM r
    UNION ALL SELECT id, a.oid, attacl, relowner, format(' (%I)', attname), a.sql FROM a JOIN r USING (id)
    UNION ALL SELECT id, s.oid, relacl, relowner, '', 'SEQUENCE ' || sequence FROM s JOIN pg_class c ON c.oid = seqrelid`),
  comments(`SELECT id, oid, obj_description(oid, 'pg_class') AS note,
      CASE relkind WHEN 'v' THEN 'VIEW ' WHEN 'm' THEN 'MATERIALIZED VIEW ' ELSE 'TABLE ' END || sql AS target FROM r
    UNION ALL SELECT id, oid, col_description(oid, attnum), format('COLUMN %s.%I', sql, attname) FROM a`),
  {
    ...setting("pg_get_userbyid(relowner) <> current_user", "' OWNER TO ' || relowner::regrole", "NULL"),
    rank: 10,
  },
];

/** A copy from before format 3 knows no tuning, and is compared with the same clauses as it has. */
export function tableClauses(version: number): string {
  const tables = { r: RELATIONS, a: COLUMNS, s: SEQUENCES, depths: DEPTHS };
  return clausesQuery(tables, version < 3 ? SOURCES : [...SOURCES, ...TUNING]);
}
