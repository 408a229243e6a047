/** A schema change of which a part was not rehearsed, or has rows that are not shown, because a table is big. */
import type { SchemaChange } from "../../change/manifest.ts";
import { notRehearsedOn } from "../../change/statements.ts";
import type { Changed } from "../../database.ts";
import { labelOf, signatureOf } from "../change/definitions.ts";
import type { Observation } from "../change/observe.ts";
import { withDescription } from "./description.ts";
import type { Postponed } from "./postponer.ts";

function foreseen({ table: { name: table }, sql, indexes }: Postponed): SchemaChange[] {
  return /^\s*create/i.test(sql) && indexes.length > 0
    ? indexes.map(({ name, definition }) => ({ type: "index", table, after: name, afterSql: definition }))
    : [{
      type: "table",
      before: table,
      after: table,
      afterSql: `-- Not rehearsed, and not in any definition shown here:\n${sql}`,
    }];
}

export function isDescribed({ notes, copying }: Observation): boolean {
  return notes.postponed.length + copying.uncopied.length > 0;
}

/** The same SQL makes the same of the same definitions, so the human's yes rests on all of those. */
export function describe(changed: Changed, { definitions, notes, copying, database }: Observation): Changed {
  const names = notes.postponed.map(({ table }) => table.name);
  const lost = copying.uncopied.flatMap(({ lost }) => lost);
  const described = withDescription(changed, {
    unrehearsed: "described",
    basis: [database, definitions.map((item) => item.id + labelOf(item) + signatureOf(item)).sort()],
    schema: notes.postponed.flatMap(foreseen),
    lost: lost.length > 0 ? lost : undefined,
    warnings: names.length > 0 ? [notRehearsedOn(names)] : [],
  });
  const emptied = lost.filter(({ column }) => column === undefined);
  const others = described.effect.tables.filter(({ table }) => !emptied.some((loss) => loss.table === table));
  const counts = emptied.map(({ table, count }) => ({ table, deleted: count, updated: 0, inserted: 0 }));
  return { ...described, effect: { ...described.effect, tables: [...counts, ...others] } };
}
