/**
 * Which rows a change is aimed at, in a form that outlasts its rows: keyed hashes of a sample, and counts. It lets the
 * gate know an action again in another spelling, in more statements, or with rows that have appeared since.
 */
import { hash } from "node:crypto";
import { type Manifest, nameOf, type RowChange, type RowKind } from "../../db/database.ts";

/** From each end of each table's rows. */
const SAMPLE = 50;
const MAX_SAMPLED_TABLES = 20;
const KINDS: RowKind[] = ["deleted", "updated", "inserted"];

export interface Footprint {
  /** Which rows and objects are touched; what is done to each; and the new values. */
  rows: string[];
  actions: string[];
  values: string[];
  /** How many rows, by table and kind. */
  counts: Record<string, number>;
}

export interface Rehearsed {
  manifest: Manifest;
  rows(layout: number, kind: RowKind, offset?: number, limit?: number): Iterable<RowChange>;
  secret: string;
}

/** How far a change includes an earlier one. */
export interface Overlap {
  sameRows: boolean;
  actions: boolean;
  values: boolean;
}

type Marks = Omit<Footprint, "counts">;

const mark = (secret: string, ...words: unknown[]): string =>
  hash("sha256", secret + JSON.stringify(words), "base64").slice(0, 16);

/** With `all`, also the marks of every change that this one could be another spelling of. */
function marksOfRow(
  secret: string,
  layout: Manifest["tables"][number],
  kind: RowKind,
  { before, after }: RowChange,
  all: boolean = false,
): Marks {
  const table = layout.before ?? layout.after;
  const key = layout.key.map((i) => (before ?? after)![i]);
  const isComputed = (i: number): boolean => layout.columns[i]!.computed?.includes(kind) === true;
  const cell = (i: number, value: string): string => mark(secret, table, key, nameOf(layout.columns[i]!), value);
  if (!before) {
    // A new row is the same one under any id.
    const isId = (i: number): boolean => String(layout.key) === String(i) && after!.length > 1;
    const row = mark(secret, table, after!.map((value, i) => isId(i) || isComputed(i) ? "computed" : value));
    if (!all) return { rows: [], actions: [row], values: [row] };
    // REPLACE is an update in all but name.
    const cells = after!.map((value, i) => cell(i, value));
    return { rows: [], actions: [row, mark(secret, table, key, "updated")], values: [row, ...cells] };
  }
  const altered = after ? [...after.keys()].filter((i) => after[i] !== before[i] || isComputed(i)) : [];
  const fixed = altered.filter((i) => all || !isComputed(i)).map((i) => cell(i, after![i]!));
  const computed = all || fixed.length === 0 ? altered.filter(isComputed).map((i) => cell(i, "computed")) : [];
  return {
    rows: [mark(secret, table, key)],
    actions: [mark(secret, table, key, kind)],
    values: [...fixed, ...computed],
  };
}

function marksOfSchema({ manifest: { schema, tables }, secret }: Rehearsed, all: boolean = false): Marks[] {
  const marksOf = ({ type, before, after, afterSql = "" }: Manifest["schema"][number]): Marks => ({
    rows: [mark(secret, type, before ?? after)],
    actions: [mark(secret, type, before ?? after, !before, !after)],
    values: [mark(secret, type, before ?? after, afterSql.toLowerCase().replace(/[\s"`[\]]/g, ""))],
  });
  return schema.filter(({ table, after }) => after || !schema.some((other) => other.before === table && !other.after))
    .flatMap((change) => {
      const { type, before, after } = change;
      const layout = type === "table" && before && after ? tables.find((table) => table.before === before) : undefined;
      const columns = layout?.columns.filter(({ implicit }) => !implicit) ?? [];
      // A column is dropped just as well by a rebuild, and a table by one that leaves rows out.
      const drops = columns.filter((column) => !column.after).map((column) => mark(secret, before, column.before));
      const own = marksOf(change);
      const dropped = { ...own, values: drops };
      if (all) return [own, dropped, ...layout?.deleted ? [marksOf({ type, before })] : []];
      return drops.length > 0 && columns.every((column) => column.before) ? dropped : own;
    });
}

/** One table's rows of one kind. */
type Group = { at: number; layout: Manifest["tables"][number]; kind: RowKind; id: string; count: number };

function* groupsOf({ manifest, secret }: Rehearsed): Generator<Group> {
  for (const [at, layout] of manifest.tables.entries()) {
    for (const kind of KINDS) {
      if (layout[kind] > 0) {
        yield { at, layout, kind, id: mark(secret, layout.before ?? layout.after, kind), count: layout[kind] };
      }
    }
  }
}

/** Cascades follow from the rows that the statements name, and a dropped table is the same whatever it holds. */
export function footprintOf(change: Rehearsed): Footprint {
  const all = [...groupsOf(change)];
  const direct = all.filter(({ layout }) => layout.direct && layout.after !== undefined);
  const groups = direct.length > 0 || change.manifest.schema.length > 0 ? direct : all;
  const marks = marksOfSchema(change);
  for (const { at, layout, kind, count } of groups.slice(0, MAX_SAMPLED_TABLES)) {
    const sample = [
      ...change.rows(at, kind, 0, SAMPLE),
      ...change.rows(at, kind, Math.max(SAMPLE, count - SAMPLE), SAMPLE),
    ];
    marks.push(...sample.map((row) => marksOfRow(change.secret, layout, kind, row)));
  }
  const distinct = (level: keyof Marks): string[] => [...new Set(marks.flatMap((some) => some[level]))];
  const counts = Object.fromEntries(groups.map(({ id, count }) => [id, count]));
  return { rows: distinct("rows"), actions: distinct("actions"), values: distinct("values"), counts };
}

/** `own` is the footprint of `change`. Its rows are read only for tables in which it could include the earlier one. */
export function overlap(change: Rehearsed, own: Footprint, earlier: Footprint): Overlap {
  const asUpdates = (group: Group): Group => ({ ...group, id: mark(change.secret, group.layout.before, "updated") });
  const groups = [...groupsOf(change)].flatMap((group) => group.kind === "inserted" ? [group, asUpdates(group)] : group)
    .filter(({ id }) => id in earlier.counts);
  const isLarger = Object.entries(earlier.counts)
    .every(([id, count]) => groups.reduce((sum, group) => sum + (group.id === id ? group.count : 0), 0) >= count);
  const missing = { actions: new Set(earlier.actions), values: new Set(earlier.values) };
  const see = ({ actions, values }: Marks): void => {
    for (const action of actions) missing.actions.delete(action);
    for (const value of values) missing.values.delete(value);
  };
  marksOfSchema(change, true).forEach(see);
  for (const { at, layout, kind } of isLarger ? groups : []) {
    for (const row of change.rows(at, kind)) see(marksOfRow(change.secret, layout, kind, row, true));
  }
  const actions = isLarger && missing.actions.size === 0;
  const values = actions && missing.values.size === 0;
  const equal = (level: keyof Marks): boolean =>
    new Set(own[level]).symmetricDifference(new Set(earlier[level])).size === 0;
  // Inserted rows have no identity but their values.
  return {
    sameRows: own.rows.length > 0 ? equal("rows") : earlier.rows.length === 0 && equal("values"),
    actions,
    values,
  };
}
