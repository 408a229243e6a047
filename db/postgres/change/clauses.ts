/** The query that takes the relations `$1` apart into clauses, each with the SQL that makes it and that removes it. */

export interface Clause {
  /** A clause depends only on those of a lower rank. */
  rank: number;
  make: string;
  unmake: string | null;
  /** How it reads inside CREATE TABLE, on its own or after the definition of `column`. */
  inline: string | null;
  column: string | null;
  /** Moves a sequence that was made again past the ids that it had handed out. */
  resume: string | null;
}

/** `id` is the table, view, index or trigger that the clause is shown with. */
export type ClauseRow = Clause & { id: string; type: string | null; name: string | null; host: number };

const RELATIONS = `
  SELECT c.oid, c.oid::text AS id, format('%I.%I', n.nspname, c.relname) AS sql, c.relkind, c.relispartition, c.relacl,
    c.relowner, c.reloptions, c.relpersistence, c.relreplident, c.relrowsecurity, c.relforcerowsecurity, c.relpartbound
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.oid = ANY ($1::oid[])`;

const COLUMNS = `
  SELECT r.id, r.oid, r.sql, a.attnum, a.attname, a.attnotnull, a.attidentity, a.attgenerated, a.attacl,
    format('ALTER TABLE %s ALTER %I ', r.sql, a.attname) AS alter
  FROM r JOIN pg_attribute a ON a.attrelid = r.oid WHERE a.attnum > 0 AND NOT a.attisdropped AND NOT r.relispartition`;

const SEQUENCES = `
  SELECT a.*, s.seqrelid::regclass::text AS sequence, s.seqtypid::regtype::text AS type, d.deptype, s.seqrelid,
    format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s%s', seqincrement, seqmin, seqmax, seqstart, seqcache,
      CASE WHEN seqcycle THEN ' CYCLE' END) AS options,
    format('SELECT setval(%L, %s(%L, %s(%I))) FROM %s', s.seqrelid::regclass,
      CASE WHEN seqincrement > 0 THEN 'greatest' ELSE 'least' END,
      CASE WHEN has_sequence_privilege(s.seqrelid, 'SELECT, USAGE') THEN pg_sequence_last_value(s.seqrelid) END,
      CASE WHEN seqincrement > 0 THEN 'max' ELSE 'min' END, a.attname, a.sql) AS resume
  FROM pg_sequence s JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = s.seqrelid
    JOIN a ON a.oid = d.refobjid AND a.attnum = d.refobjsubid AND d.refclassid = 'pg_class'::regclass`;

const GRANTS = `
  SELECT g.id, g.oid, x.is_grantable, format('%s%s ON %s', x.privilege_type, g.columns, g.target) AS what,
    CASE x.grantee WHEN 0 THEN 'PUBLIC' ELSE x.grantee::regrole::text END AS whom
  FROM (SELECT id, oid, relacl AS acl, '' AS columns, sql AS target FROM r
      UNION ALL SELECT id, oid, attacl, format(' (%I)', attname), sql FROM a
      UNION ALL SELECT s.id, s.oid, c.relacl, '', 'SEQUENCE ' || sequence FROM s JOIN pg_class c ON c.oid = s.seqrelid
    ) AS g JOIN r USING (id), aclexplode(g.acl) AS x WHERE x.grantee <> r.relowner`;

interface Source {
  rank: number | string;
  from: string;
  make: string;
  unmake?: string;
  inline?: string;
  column?: string;
  resume?: string;
  /** For what is shown on its own, and not as part of its table: its id, its type and its name. */
  own?: [string, string, string];
}

const setting = (when: string, on: string, off: string): Source => ({
  rank: 9,
  from: `r WHERE ${when}`,
  make: `'ALTER TABLE ' || sql || ${on}`,
  unmake: `'ALTER TABLE ' || sql || ${off}`,
});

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
    rank: 1,
    from: "s WHERE deptype = 'a'",
    make: "format('CREATE SEQUENCE %s AS %s %s OWNED BY %s.%I', sequence, type, options, sql, attname)",
    unmake: "'DROP SEQUENCE ' || sequence",
    resume: "resume",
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
    from: `a JOIN (SELECT adrelid, adnum, adbin FROM pg_attrdef) AS d
      ON adrelid = oid AND adnum = attnum AND attgenerated = ''`,
    make: "alter || 'SET DEFAULT ' || pg_get_expr(adbin, adrelid)",
    unmake: "alter || 'DROP DEFAULT'",
    inline: "'DEFAULT ' || pg_get_expr(adbin, adrelid)",
    column: "attname",
  },
  {
    rank: 3,
    from: "s WHERE deptype = 'i'",
    make: `format('%sADD %s (SEQUENCE NAME %s %s)', alter, ${IDENTITY}, sequence, options)`,
    unmake: "alter || 'DROP IDENTITY'",
    inline: IDENTITY,
    column: "attname",
    resume: "resume",
  },
  {
    rank: "CASE contype WHEN 'f' THEN 6 ELSE 4 END",
    from: `r JOIN (SELECT conrelid, conname, contype, pg_get_constraintdef(oid) AS body FROM pg_constraint
      WHERE contype IN ('p', 'u', 'c', 'x', 'f') AND conislocal AND conparentid = 0) AS k ON conrelid = oid`,
    make: "format('ALTER TABLE %s ADD CONSTRAINT %I %s', sql, conname, body)",
    unmake: "format('ALTER TABLE %s DROP CONSTRAINT %I', sql, conname)",
    inline: "format('CONSTRAINT %I %s', conname, body)",
  },
  {
    rank: 5,
    from: "r WHERE relkind = 'm'",
    make: "format(E'CREATE MATERIALIZED VIEW %s AS\\n%s', sql, rtrim(pg_get_viewdef(oid), ';'))",
    unmake: "'DROP MATERIALIZED VIEW ' || sql",
  },
  {
    rank: 5,
    from: `r JOIN pg_index ON indrelid = oid WHERE NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = indexrelid)
      AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid AND contype <> 'f')`,
    make: "regexp_replace(pg_get_indexdef(indexrelid), ' ON ONLY ', ' ON ')",
    unmake: "'DROP INDEX ' || indexrelid::regclass",
    own: ["indexrelid::text", "'index'", "(SELECT relname::text FROM pg_class c WHERE c.oid = indexrelid)"],
  },
  {
    rank: 7,
    from: "r WHERE relkind = 'v'",
    make: "format(E'CREATE VIEW %s AS\\n%s', sql, rtrim(pg_get_viewdef(oid), ';'))",
    unmake: "'DROP VIEW ' || sql",
  },
  {
    rank: 8,
    from: TRIGGERS,
    make: "pg_get_triggerdef(own)",
    unmake: "format('DROP TRIGGER %I ON %s', tgname, sql)",
    own: TRIGGER,
  },
  {
    rank: 8,
    from: "r JOIN (SELECT oid AS own, ev_class, rulename FROM pg_rewrite WHERE ev_type <> '1') AS w ON ev_class = oid",
    make: "rtrim(pg_get_ruledef(own), ';')",
    unmake: "format('DROP RULE %I ON %s', rulename, sql)",
  },
  {
    rank: 8,
    from: "r JOIN pg_policies p ON format('%I.%I', schemaname, tablename) = sql",
    make: `concat(format('CREATE POLICY %I ON %s AS %s FOR %s TO ', policyname, sql, permissive, cmd),
      (SELECT string_agg(quote_ident(role), ', ') FROM unnest(roles) AS role),
      ' USING (' || qual || ')', ' WITH CHECK (' || with_check || ')')`,
    unmake: "format('DROP POLICY %I ON %s', policyname, sql)",
  },
  {
    rank: 8,
    from: "r JOIN (SELECT oid AS own, stxrelid FROM pg_statistic_ext) AS e ON stxrelid = oid",
    make: "pg_get_statisticsobjdef(own)",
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
  {
    rank: 9,
    from: "g",
    make: "format('GRANT %s TO %s%s', what, whom, CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)",
    unmake: "format('REVOKE %s FROM %s', what, whom)",
  },
  {
    rank: 9,
    from: `(SELECT id, oid, obj_description(oid, 'pg_class') AS note, CASE relkind WHEN 'v' THEN 'VIEW '
          WHEN 'm' THEN 'MATERIALIZED VIEW ' ELSE 'TABLE ' END || sql AS target FROM r
        UNION ALL SELECT id, oid, col_description(oid, attnum), format('COLUMN %s.%I', sql, attname) FROM a
      ) AS n WHERE note IS NOT NULL`,
    make: "format('COMMENT ON %s IS %L', target, note)",
    unmake: "format('COMMENT ON %s IS NULL', target)",
  },
  {
    ...setting("pg_get_userbyid(relowner) <> current_user", "' OWNER TO ' || relowner::regrole", "NULL"),
    rank: 10,
  },
];

function select({ rank, from, make, unmake, inline, column, resume, own }: Source): string {
  const [id, type, name] = own ?? ["id", "NULL", "NULL"];
  return `SELECT ${id} AS id, ${type} AS type, ${name} AS name, oid::int8 AS host, ${rank} AS rank, ${make} AS make,
    ${unmake ?? null} AS unmake, ${inline ?? null} AS inline, ${column ?? null}::text AS column,
    ${resume ?? null} AS resume FROM ${from}`;
}

/** Of two views, the older one comes first, since the newer may be built on it. */
export const CLAUSES = `WITH r AS (${RELATIONS}), a AS (${COLUMNS}), s AS (${SEQUENCES}), g AS (${GRANTS})
  SELECT * FROM (${SOURCES.map(select).join(" UNION ALL ")}) AS clauses ORDER BY rank, host, make COLLATE "C"`;
