/** A change to a type reaches every column that holds it, also inside an array, a domain, a range or a row. */
import { BEYOND_REACH, type Words } from "../../change/statements.ts";
import { forbidden } from "../../rejection.ts";
import { restricts } from "../hidden.ts";
import type { VisibleSchema } from "../visible_schema.ts";

/** The start of a query that can read `held`: the columns, with each type in them that is not built in. */
export const HELD_TYPES = `
  WITH RECURSIVE held (host, number, name, type) AS (
    SELECT attrelid, attnum, attname, atttypid FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
    WHERE attrelid >= 16384 AND atttypid >= 16384 AND relkind IN ('r', 'p', 'm', 'v', 'f')
    UNION
    SELECT host, number, name, part FROM held JOIN pg_type t ON t.oid = type, LATERAL (
      VALUES (typelem), (typbasetype)
      UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid
      UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)) AS parts (part)
    WHERE part >= 16384)`;

const HOLDERS = `${HELD_TYPES}
  SELECT host::int8, name FROM held JOIN pg_type t ON t.oid = type
  WHERE typname = ANY (ARRAY(SELECT json_array_elements_text($1))::name[])`;

/** A new check of a domain is tried on hidden values too, and its error could quote one. So this comes beforehand. */
export async function checkTypeIsOpen(visible: VisibleSchema, words: Words): Promise<void> {
  const { connection, access, catalog, hidden } = visible;
  if (!restricts(access) || words[0] !== "alter" || !/^(type|domain)$/.test(words[1]!)) return;
  const typeName = JSON.stringify([words[words[3] === "." ? 4 : 2]]);
  for (const { host, name } of await connection.records<{ host: number; name: string }>(HOLDERS, typeName)) {
    const relation = catalog.get(host);
    if (relation && hidden.hasColumn(relation, name)) forbidden(BEYOND_REACH);
  }
}
