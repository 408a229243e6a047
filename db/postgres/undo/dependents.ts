/** PostgreSQL will not drop an object, or change a column's type, while others rest on it. This finds those others. */
import type { Connection } from "../connection.ts";

/** A view depends on things through its rule. A column's sequence does not mind the column's type. */
const DEPENDENTS = `
  WITH RECURSIVE found (oid) AS (
    SELECT unnest($1::oid[])
    UNION
    SELECT objid FROM json_to_recordset($2) AS given (host oid, name name)
      JOIN pg_attribute ON attname = given.name
        AND attrelid = ANY (host || ARRAY(SELECT relid::oid FROM pg_partition_tree(host)))
      JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum
    WHERE objsubid = 0 AND objid NOT IN (SELECT seqrelid FROM pg_sequence)
    UNION
    SELECT next FROM found, LATERAL (
      SELECT objid FROM pg_depend WHERE refobjid = found.oid AND objsubid = 0 AND refclassid = ANY (
        '{pg_class, pg_type, pg_constraint}'::regclass[])
      UNION ALL SELECT ev_class FROM pg_rewrite w WHERE w.oid = found.oid AND ev_type = '1') AS step (next))
  SELECT oid::int8, coalesce(conrelid, adrelid, indrelid, tgrelid, polrelid, ev_class, oid)::int8 AS host
  FROM found LEFT JOIN pg_constraint USING (oid) LEFT JOIN pg_attrdef USING (oid) LEFT JOIN pg_trigger USING (oid)
    LEFT JOIN pg_policy USING (oid) LEFT JOIN pg_rewrite USING (oid) LEFT JOIN pg_index ON indexrelid = oid`;

/** What rests on these objects and columns, directly or not, each with its table or view. It includes the objects. */
export function dependentsOf(
  connection: Connection,
  objects: number[],
  columns: { host: number; name: string }[],
): Promise<{ oid: number; host: number }[]> {
  return connection.records(DEPENDENTS, `{${objects}}`, JSON.stringify(columns));
}
