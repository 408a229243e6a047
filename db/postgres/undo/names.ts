/** Gives schemas, types, tables and columns their old names. Swapped names go by way of a spare one. */
import type { Definition } from "../change/definitions.ts";
import type { KeptLayout } from "../change/layout.ts";
import { quoteName } from "../sql_text.ts";

/** One that the change touched, as it is `now`. */
export interface Touched {
  before?: Definition;
  after: Definition;
  now: Definition;
}

export const SPARE = "undo_spare_";
export const spareFor = ({ host }: Definition): string => `${SPARE}${host}_`;

/** A quoted name's schema with its dot, if it has one, and the rest. */
export function splitName(sql: string): [schema: string, bare: string] {
  const schema = /^("([^"]|"")*"|[^."]*)\./.exec(sql)?.[0] ?? "";
  return [schema, sql.slice(schema.length)];
}

/** ALTER TABLE also renames a view or a sequence. */
const keywordOf = ({ type }: Definition): string => /^(schema|type|domain)$/.test(type) ? type.toUpperCase() : "TABLE";
export const spareNameOf = (item: Definition): string => splitName(item.sql)[0] + spareFor(item);
export const setAside = (item: Definition): string =>
  `ALTER ${keywordOf(item)} ${item.sql} RENAME TO ${spareFor(item)}`;

/** What the change made keeps a spare name, until it is dropped. */
export function renameObjects(touched: Touched[]): string[] {
  const moved = touched.filter(({ before, now }) => !now.table && before?.sql !== now.sql);
  return [
    ...moved.map(({ now }) => setAside(now)),
    ...moved.flatMap(({ before, now }) =>
      before ? `ALTER ${keywordOf(now)} ${spareNameOf(now)} RENAME TO ${splitName(before.sql)[1]}` : []
    ),
  ];
}

/** The values of an enum, or the fields of a composite type, if it has as many as it had. */
export function renameFields({ before, after }: Touched): string[] {
  if (before?.type !== "type" || before.id !== after.id || before.columns.length !== after.columns.length) return [];
  const renamed = [...after.columns.entries()].filter(([i, { name }]) => name !== before.columns[i]!.name);
  const isEnum = after.columns[0]?.name === after.columns[0]?.definition;
  const rename = (from: string, to: string): string =>
    `ALTER TYPE ${before.sql} RENAME ${isEnum ? "VALUE" : "ATTRIBUTE"} ${from} TO ${to}`;
  const spare = (i: number): string => isEnum ? `'${SPARE}${i}'` : SPARE + i;
  return [
    ...renamed.map(([i, { name }]) => rename(name, spare(i))),
    ...renamed.map(([i]) => rename(spare(i), before.columns[i]!.name)),
  ];
}

/** A column that the change added keeps the spare name with its position. */
export function renameColumns({ was, is, columns }: KeptLayout): string[] {
  const renamed = [...columns.entries()].filter(([, { before, after }]) => was && is && after && before !== after);
  const rename = (from: string, to: string): string => `ALTER TABLE ${was!.sql} RENAME ${from} TO ${to}`;
  return [
    ...renamed.map(([i, { after }]) => rename(quoteName(after!), SPARE + i)),
    ...renamed.flatMap(([i, { before }]) => before ? rename(SPARE + i, quoteName(before)) : []),
  ];
}
