/**
 * Which rows a change is aimed at, as a keyed hash of every one of them, which can outlast the rows. It lets the gate
 * know an action again in another spelling, in more statements, or with rows that have appeared since.
 */
import { Buffer } from "node:buffer";
import { setImmediate as letOthersRun } from "node:timers/promises";
import {
  isComputed,
  keyOf,
  type Manifest,
  nameOf,
  type Recorded,
  ROW_KINDS,
  type RowChange,
  type RowKind,
} from "../../db/database.ts";

const ROWS_BETWEEN_PAUSES = 5000;
const LEVELS = ["rows", "actions", "values"] as const;

/** Which rows and objects are touched; what is done to each; and the new values. */
type Texts = Record<(typeof LEVELS)[number], string[]>;
/** The hashes of those, sorted. */
export type Marks = Record<keyof Texts, Float64Array>;
type Table = Manifest["tables"][number];

/** How far a change includes an earlier one. */
export interface Overlap {
  sameRows: boolean;
  actions: boolean;
  values: boolean;
  /** To how many rows it does the same. */
  shared: number;
}

/** 53 bits, and quick enough for millions of rows. A collision can only make a decline hold against more. */
function hashOf(text: string, secret: string): number {
  let [low, high] = [parseInt(secret.slice(0, 8), 16), parseInt(secret.slice(8, 16), 16)];
  for (let i = 0; i < text.length; i++) {
    low = Math.imul(low ^ text.charCodeAt(i), 0x9e3779b1);
    high = Math.imul(high ^ (low >>> 13), 0x85ebca6b) + (low ^= high >>> 16);
  }
  return (high >>> 11) * 2 ** 32 + (low >>> 0);
}

/** With `all`, also the texts of every change that this one could be another spelling of. */
function textsOfRow(manifest: Manifest, layout: Table, kind: RowKind, row: RowChange, all: boolean): Texts {
  const { before, after } = row;
  const table = JSON.stringify(layout.before ?? layout.after);
  const which = `${table} ${keyOf(layout.key, row)}`;
  const varies = (i: number): boolean => isComputed(manifest, layout.columns[i]!, kind, after![i]!);
  const cell = (i: number, value: string): string => `${which} ${nameOf(layout.columns[i]!)} ${value}`;
  if (!before) {
    // A new row is the same one under any id.
    const isId = (i: number): boolean =>
      layout.columns[i]!.implicit || (String(layout.key) === String(i) && after!.length > 1);
    const content = `${table} ${after!.map((value, i) => isId(i) || varies(i) ? "computed" : value)}`;
    if (!all) return { rows: [], actions: [content], values: [content] };
    // REPLACE is an update in all but name.
    return {
      rows: [],
      actions: [content, `${which} updated`],
      values: [content, ...after!.map((value, i) => cell(i, value))],
    };
  }
  const altered = after ? [...after.keys()].filter((i) => after[i] !== before[i] || varies(i)) : [];
  const fixed = altered.filter((i) => all || !(varies(i) || layout.columns[i]!.byTrigger)).map((i) =>
    cell(i, after![i]!)
  );
  const computed = all || fixed.length === 0 ? altered.filter(varies).map((i) => cell(i, "computed")) : [];
  return { rows: [which], actions: [`${which} ${kind}`], values: [...fixed, ...computed] };
}

function textsOfSchema({ schema, tables }: Manifest, all: boolean): Texts[] {
  const textsOf = ({ type, before, after, afterSql = "" }: Manifest["schema"][number]): Texts => ({
    rows: [`${type} ${before ?? after}`],
    actions: [`${type} ${before ?? after} ${!before} ${!after}`],
    values: [`${type} ${before ?? after} ${afterSql.toLowerCase().replace(/[\s"`[\]]/g, "")}`],
  });
  return schema.filter(({ table, after }) => after || !schema.some((other) => other.before === table && !other.after))
    .flatMap((change) => {
      const { type, before, after } = change;
      const layout = type === "table" && before && after ? tables.find((table) => table.before === before) : undefined;
      const columns = layout?.columns.filter(({ implicit }) => !implicit) ?? [];
      // A column is dropped just as well by a rebuild, and a table by one that leaves rows out.
      const drops = columns.filter((column) => !column.after).map((column) => `drop ${before} ${column.before}`);
      const own = textsOf(change);
      const dropped = { ...own, values: drops };
      if (all) return [own, dropped, ...layout?.deleted ? [textsOf({ type, before })] : []];
      return drops.length > 0 && columns.every((column) => column.before) ? dropped : own;
    });
}

/** Cascades follow from the rows that the statements name, and a dropped table is the same whatever it holds. */
async function visit(
  { manifest, rows }: Recorded,
  all: boolean,
  see: (texts: Texts, isRow: boolean) => void,
): Promise<void> {
  const tables = [...manifest.tables.entries()];
  const direct = tables.filter(([, { direct, after }]) => direct && after !== undefined);
  for (const texts of textsOfSchema(manifest, all)) see(texts, false);
  let count = 0;
  for (const [at, layout] of all || (direct.length === 0 && manifest.schema.length === 0) ? tables : direct) {
    for (const kind of ROW_KINDS.filter((kind) => layout[kind] > 0)) {
      for (const row of rows(at, kind)) {
        see(textsOfRow(manifest, layout, kind, row, all), true);
        if (++count % ROWS_BETWEEN_PAUSES === 0) await letOthersRun();
      }
    }
  }
}

export async function marksOf(change: Recorded, secret: string): Promise<Marks> {
  const found: Record<keyof Texts, number[]> = { rows: [], actions: [], values: [] };
  await visit(
    change,
    false,
    (texts) => LEVELS.forEach((level) => texts[level].forEach((text) => found[level].push(hashOf(text, secret)))),
  );
  return Object.fromEntries(LEVELS.map((level) => [level, Float64Array.from(found[level]).sort()])) as Marks;
}

export function pack({ rows, actions, values }: Marks): Uint8Array {
  return Buffer.concat(
    [Float64Array.of(rows.length, actions.length), rows, actions, values].map(({ buffer }) => new Uint8Array(buffer)),
  );
}

export function unpack(bytes: Uint8Array): Marks {
  const all = new Float64Array(Uint8Array.from(bytes).buffer);
  const [second, third] = [2 + all[0]!, 2 + all[0]! + all[1]!];
  return { rows: all.subarray(2, second), actions: all.subarray(second, third), values: all.subarray(third) };
}

/** Ticks off the marks of a sorted list, each once. */
class Checklist {
  left: number;
  /** At the first of several equal marks, how many of them are ticked. */
  readonly #ticked: Uint32Array;

  constructor(private readonly marks: Float64Array) {
    this.#ticked = new Uint32Array(this.left = marks.length);
  }

  tick(mark: number): boolean {
    let [low, high] = [0, this.marks.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.marks[middle]! < mark) low = middle + 1;
      else high = middle;
    }
    if (this.marks[low + this.#ticked[low]!] !== mark) return false;
    this.#ticked[low]!++;
    this.left--;
    return true;
  }
}

/** `own` are the marks of `change`. */
export async function overlap(change: Recorded, own: Marks, earlier: Marks, secret: string): Promise<Overlap> {
  const [actions, values] = [new Checklist(earlier.actions), new Checklist(earlier.values)];
  let shared = 0;
  await visit(change, true, (texts, isRow) => {
    if (texts.actions.filter((text) => actions.tick(hashOf(text, secret))).length > 0 && isRow) shared++;
    for (const text of texts.values) values.tick(hashOf(text, secret));
  });
  const equal = (level: keyof Marks): boolean =>
    own[level].length === earlier[level].length && own[level].every((mark, i) => mark === earlier[level][i]);
  return {
    // Inserted rows have no identity but their values.
    sameRows: own.rows.length > 0 ? equal("rows") : earlier.rows.length === 0 && equal("values"),
    actions: actions.left === 0,
    values: actions.left === 0 && values.left === 0,
    shared,
  };
}
