/**
 * The server's counters tell which catalogs a change wrote, and the definitions show most of what those hold. This reads
 * the rest of them, which must be the same afterwards, since no page would show a difference and no undo take it back.
 */
import { BEYOND_REACH } from "../../change/statements.ts";
import { forbidden, unrehearsable } from "../../rejection.ts";
import type { Connection } from "../connection.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { HELD_TYPES } from "./held_types.ts";

/** `mayComeAndGo` is for what follows a table that is made or dropped, which is shown. */
const REMAINDER = `${HELD_TYPES}
  SELECT concat_ws(' ', 'held', host, number, type) AS id, true AS "mayComeAndGo",
    format('the values of the type %s that are stored in %s', type::regtype, host::regclass) AS what,
    (SELECT count(*) FROM pg_attribute WHERE attrelid = typrelid AND attisdropped)::text AS state
  FROM held JOIN pg_type t ON t.oid = type AND typtype = 'c' JOIN pg_class c ON c.oid = host AND relkind <> 'v'
  UNION ALL
  SELECT 'index ' || oid, true, 'the index ' || oid::regclass || ' of a partition', concat(relname, reloptions)
  FROM pg_class WHERE relkind IN ('i', 'I') AND relispartition
  UNION ALL
  SELECT concat_ws(' ', 'column', attrelid, attnum), false, 'the foreign table ' || attrelid::regclass, a::text
  FROM pg_attribute a JOIN pg_foreign_table ON ftrelid = attrelid
  UNION ALL
  SELECT 'type ' || oid, false, 'the type ' || oid::regtype, concat(t, obj_description(oid, 'pg_type'))
  FROM pg_type t WHERE oid >= 16384 AND typtype NOT IN ('c', 'd', 'e') AND typarray <> 0
  UNION ALL
  SELECT concat_ws(' ', 'comment', classoid, objoid), false,
    'the comment on ' || pg_describe_object(classoid, objoid, 0), description
  FROM pg_description WHERE objoid >= 16384 AND classoid <> ALL (
    '{pg_class, pg_type, pg_namespace, pg_constraint, pg_trigger, pg_policy, pg_rewrite}'::regclass[])
  UNION ALL
  SELECT 'members', false, 'the members of a role', md5(string_agg(m::text, '' ORDER BY m::text)) FROM pg_auth_members m`;

export type Remainder = Map<string, { mayComeAndGo: boolean; what: string; state: string }>;

export async function readRemainder(connection: Connection): Promise<Remainder> {
  const rows = await connection.records<{ id: string; mayComeAndGo: boolean; what: string; state: string }>(REMAINDER);
  return new Map(rows.map((row) => [row.id, row]));
}

export async function checkRemainder({ connection, hidden }: VisibleSchema, before: Remainder): Promise<void> {
  const after = await readRemainder(connection);
  for (const [id, { mayComeAndGo, what }] of [...before, ...after]) {
    const [was, is] = [before.get(id), after.get(id)];
    if (was && is ? was.state === is.state : mayComeAndGo) continue;
    if (hidden.appearsIn(what)) forbidden(BEYOND_REACH);
    unrehearsable(`It would alter ${what}, which cannot be shown or kept.`);
  }
}
