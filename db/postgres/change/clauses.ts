/** A definition is taken apart into clauses, each with the SQL that makes it and that removes it. */

export interface Clause {
  /** A clause depends only on those of a lower rank. Below 0 it is a whole schema or type. */
  rank: number;
  make: string;
  unmake: string | null;
  /** How it reads inside CREATE TABLE, on its own or after the definition of `column`. */
  inline: string | null;
  column: string | null;
  /** Moves a sequence that was made again past the ids that it had handed out. */
  resume: string | null;
  /** The oid under which pg_depend knows it. This and the rest are kept since format 3. */
  object?: number | null;
  /** Changes when a sequence is restarted or a materialized view refreshed, which no definition shows. */
  storage?: number | null;
  /** Restarts or refreshes it. */
  renew?: string | null;
  /** Set for a sequence of which this role cannot tell how far it has counted. */
  isUnread?: boolean | null;
}

/** `id` is the definition that the clause is shown with. An index or a trigger also has its `type` and `name`. */
export type ClauseRow = Clause & { id: string; type: string | null; name: string | null; host: number };

/** SQL for each field of some clauses. The rows of `from` have the `id` and `oid` of a definition. */
export type Source = Partial<Record<Exclude<keyof Clause, "rank">, string>> & {
  rank: number | string;
  from: string;
  make: string;
  /** For what is shown on its own, and not as part of its table: its id, its type and its name. */
  own?: [string, string, string];
};

function select(source: Source): string {
  const { rank, from, make, own: [id, type, name] = ["id", "NULL", "NULL"] } = source;
  const fields = (type: string, ...names: (keyof Clause)[]): string[] =>
    names.map((name) => `(${source[name] ?? null})::${type} AS "${name}"`);
  return `SELECT ${id} AS id, ${type} AS type, ${name} AS name, oid::int8 AS host, ${rank} AS rank, ${make} AS make,
    ${fields("text", "unmake", "inline", "column", "resume", "renew")}, ${fields("int8", "object", "storage")},
    ${fields("bool", "isUnread")} FROM ${from}`;
}

/** `tables` are the named queries that the sources read. */
export function clausesQuery(tables: Record<string, string>, sources: Source[]): string {
  return `WITH RECURSIVE ${Object.entries(tables).map(([name, sql]) => `${name} AS (${sql})`)}
    SELECT * FROM (${sources.map(select).join(" UNION ALL ")}) AS clauses ORDER BY rank, host, make COLLATE "C"`;
}

/** The rows of `from` have a `target`, such as "INDEX i", and its `note`. */
export function comments(from: string): Source {
  return {
    rank: 9,
    from: `(${from}) AS n WHERE note IS NOT NULL`,
    make: "format('COMMENT ON %s IS %L', target, note)",
    unmake: "format('COMMENT ON %s IS NULL', target)",
  };
}

/** The rows of `from` have a `target` with its `acl` and `owner`, and the `columns` that it is about. */
export function grants(from: string): Source {
  const what = "format('%s%s ON %s', privilege_type, columns, target)";
  const whom = "CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END";
  return {
    rank: 9,
    from: `(${from}) AS g, aclexplode(acl) WHERE grantee <> owner`,
    make: `format('GRANT %s TO %s%s', ${what}, ${whom}, CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)`,
    unmake: `format('REVOKE %s FROM %s', ${what}, ${whom})`,
  };
}

const MAY_READ = "has_sequence_privilege(seqrelid, 'SELECT, USAGE')";

/** For rows of pg_sequence. `others` lists more numbers that the sequence must not hand out again. */
export function sequence(others: string = "''"): Partial<Source> & { options: string } {
  return {
    options: `format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s%s', seqincrement, seqmin, seqmax, seqstart,
      seqcache, CASE WHEN seqcycle THEN ' CYCLE' END)`,
    resume: `format('SELECT setval(%1$L, %2$s(pg_sequence_last_value(%1$L), %3$L%4$s))', seqrelid::regclass,
      CASE WHEN seqincrement > 0 THEN 'greatest' ELSE 'least' END,
      CASE WHEN ${MAY_READ} THEN pg_sequence_last_value(seqrelid) END, ${others})`,
    renew: "format('ALTER SEQUENCE %s RESTART', seqrelid::regclass)",
    storage: "(SELECT relfilenode FROM pg_class c WHERE c.oid = seqrelid)",
    object: "seqrelid",
    isUnread: `NOT ${MAY_READ}`,
  };
}
