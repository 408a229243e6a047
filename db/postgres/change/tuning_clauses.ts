/** The clauses of a table that CREATE TABLE does not show: storage, replication, partitions' own rules, lesser comments. */
import { comments, type Source } from "./clauses.ts";

const ALTER = "format('ALTER TABLE %s ALTER %I ', sql, attname)";
const COLUMNS = "r JOIN pg_attribute c ON attrelid = oid AND attnum > 0 AND NOT attisdropped";
const STORAGE = (of: string): string =>
  `'SET STORAGE ' || CASE ${of} WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END`;
const OPTION = {
  set: "format('SET (%s)', option)",
  reset: "format('RESET (%s)', split_part(option, '=', 1))",
};
const tablespace = (of: string): string =>
  `'SET TABLESPACE ' || (SELECT quote_ident(spcname) FROM pg_tablespace t
  WHERE t.oid = ${of})`;

/** A partition's columns, each beside that of its parent. */
const INHERITED = `(SELECT r.*, c.attname, c.attnotnull, p.attnotnull AS inherited,
    ${
  [["c", "own"], ["p", "parents"]].map(([of, name]) =>
    `coalesce((SELECT 'SET DEFAULT ' || pg_get_expr(adbin, adrelid) FROM pg_attrdef
      WHERE adrelid = ${of}.attrelid AND adnum = ${of}.attnum), 'DROP DEFAULT') AS ${name}`
  )
}
  FROM ${COLUMNS} JOIN pg_inherits ON inhrelid = oid AND relispartition AND c.attgenerated = ''
    JOIN pg_attribute p ON p.attrelid = inhparent AND p.attname = c.attname) AS i`;

/** An index that serves a constraint, or is part of a partitioned one, is shown with its table. */
const INDEXES = `(SELECT r.oid, r.sql, x.*, i.relname, i.reloptions, i.reltablespace, k.contype,
    CASE WHEN contype IS NULL AND NOT i.relispartition THEN i.oid::text ELSE r.id END AS id
  FROM r JOIN pg_index x ON indrelid = r.oid JOIN pg_class i ON i.oid = indexrelid
    LEFT JOIN pg_constraint k ON conindid = indexrelid AND contype <> 'f') AS x`;

function altering(start: string): (from: string, on: string, off: string) => Source {
  return (from, on, off) => ({ rank: 9, from, make: `${start} || ${on}`, unmake: `${start} || ${off}` });
}

const table = altering("format('ALTER TABLE %s ', sql)");
const column = altering(ALTER);
const index = altering("format('ALTER INDEX %s ', indexrelid::regclass)");

export const TUNING: Source[] = [
  column(`${INHERITED} WHERE own <> parents`, "own", "parents"),
  column(`${INHERITED} WHERE attnotnull AND NOT inherited`, "'SET NOT NULL'", "'DROP NOT NULL'"),
  column(`${COLUMNS} WHERE attstattarget >= 0`, "'SET STATISTICS ' || attstattarget", "'SET STATISTICS -1'"),
  column(`${COLUMNS}, unnest(attoptions) AS option`, OPTION.set, OPTION.reset),
  column(
    `${COLUMNS} WHERE attcompression <> ''`,
    "'SET COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' ELSE 'lz4' END",
    "'SET COMPRESSION default'",
  ),
  column(
    `${COLUMNS} JOIN (SELECT oid AS atttypid, typstorage FROM pg_type) AS t USING (atttypid) WHERE attstorage <> typstorage`,
    STORAGE("attstorage"),
    STORAGE("typstorage"),
  ),
  table(
    "r, LATERAL (SELECT 'toast.' || unnest(t.reloptions) AS option FROM pg_class t WHERE t.oid = r.reltoastrelid) AS t",
    OPTION.set,
    OPTION.reset,
  ),
  table("r WHERE reltablespace <> 0", tablespace("reltablespace"), "NULL"),
  table(
    "r JOIN (SELECT oid AS relam, amname FROM pg_am WHERE amname <> 'heap') AS m USING (relam)",
    "'SET ACCESS METHOD ' || quote_ident(amname)",
    "'SET ACCESS METHOD heap'",
  ),
  table("r WHERE reloftype <> 0", "'OF ' || reloftype::regtype", "'NOT OF'"),
  table(
    "r WHERE relreplident = 'n' AND relkind IN ('r', 'p')",
    "'REPLICA IDENTITY NOTHING'",
    "'REPLICA IDENTITY DEFAULT'",
  ),
  table(
    `${INDEXES} WHERE indisreplident`,
    "'REPLICA IDENTITY USING INDEX ' || quote_ident(relname)",
    "'REPLICA IDENTITY DEFAULT'",
  ),
  table(`${INDEXES} WHERE indisclustered`, "'CLUSTER ON ' || quote_ident(relname)", "'SET WITHOUT CLUSTER'"),
  index(`${INDEXES}, unnest(reloptions) AS option WHERE contype IN ('p', 'u')`, OPTION.set, OPTION.reset),
  index(`${INDEXES} WHERE reltablespace <> 0`, tablespace("reltablespace"), "NULL"),
  index(
    `${INDEXES} JOIN pg_attribute ON attrelid = indexrelid AND attstattarget >= 0`,
    "format('ALTER %s SET STATISTICS %s', attnum, attstattarget)",
    "format('ALTER %s SET STATISTICS -1', attnum)",
  ),
  altering("format('ALTER SEQUENCE %s ', seqrelid::regclass)")(
    `s JOIN r USING (id, oid) WHERE r.relpersistence = 'p'
        AND EXISTS (SELECT FROM pg_class c WHERE c.oid = seqrelid AND c.relpersistence = 'u')`,
    "'SET UNLOGGED'",
    "'SET LOGGED'",
  ),
  comments(`
    SELECT id, oid, obj_description(indexrelid, 'pg_class') AS note, 'INDEX ' || indexrelid::regclass AS target
      FROM ${INDEXES}
    UNION ALL SELECT id, oid, obj_description(seqrelid, 'pg_class'), 'SEQUENCE ' || seqrelid::regclass FROM s
    UNION ALL SELECT id, oid, col_description(oid, attnum), format('COLUMN %s.%I', sql, attname)
      FROM ${COLUMNS} WHERE relispartition
    UNION ALL SELECT CASE WHEN kind = 'TRIGGER' AND NOT inherited THEN 'trigger ' || own ELSE id END, oid, description,
        format('%s %I ON %s', kind, name, sql)
      FROM r JOIN (
        SELECT tableoid AS class, oid AS own, conrelid AS host, conname AS name, 'CONSTRAINT' AS kind, false AS inherited
          FROM pg_constraint
        UNION ALL SELECT tableoid, oid, tgrelid, tgname, 'TRIGGER', tgparentid <> 0 OR tgisinternal FROM pg_trigger
        UNION ALL SELECT tableoid, oid, polrelid, polname, 'POLICY', false FROM pg_policy
        UNION ALL SELECT tableoid, oid, ev_class, rulename, 'RULE', false FROM pg_rewrite
      ) AS part ON host = oid JOIN pg_description ON classoid = class AND objoid = own`),
];
