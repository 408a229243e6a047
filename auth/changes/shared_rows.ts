/**
 * Each batch is rehearsed on the data as it is now, and committed after the batches before it. Where cascades or
 * triggers take two batches to the same row, the second will find what the first has left. This allows for that.
 */
import {
  type Cell,
  type Changed,
  isSetByTrigger,
  keyOf,
  type Layout,
  type Manifest,
  nameOf,
  type Recorded,
  type RowChange,
} from "../../db/database.ts";
import { type BatchRows, rewrite, rowsIn } from "./batch_rows.ts";

type Table = Manifest["tables"][number];

/** A cell is a slice of its part, and would keep all of that in memory. */
const detached = (text: string): string => structuredClone(text);

const alteredIn = ({ before, after }: RowChange): number[] =>
  before && after ? [...before.keys()].filter((i) => before[i] !== after[i]) : [];

/** Whether an updated row was reached by a cascade or a trigger. The statement itself reaches no row twice. */
const isIndirect = ({ direct, deleted, columns }: Table, row: RowChange): boolean =>
  !direct || deleted > 0 || alteredIn(row).every((i) => columns[i]!.byTrigger);

const mayUpdateTwice = (table: Table): boolean =>
  table.keyed !== false && table.updated > 0 &&
  (!table.direct || table.deleted > 0 || table.columns.some(({ byTrigger }) => byTrigger));

function mayDeleteTwice(table: Table): boolean {
  const parents = table.columns.flatMap(({ references }) => references ?? []);
  return table.keyed !== false && (table.direct ? parents.includes(nameOf(table)) : parents.length > 1);
}

/** A tally is held to the amount by which it moves, whatever it starts from. */
const isTally = ({ columns }: Layout, i: number, cell: Cell): boolean =>
  isSetByTrigger(columns[i]!) && /^-?\d/.test(cell);

/** What the batches so far will have done. */
export class EarlierBatches {
  /** By table and key: the new cells of a row, at their positions. */
  readonly #rows = new Map<string, Map<string, Cell[] | "deleted">>();
  readonly #repeated = new Set<string>();

  get warnings(): string[] {
    return [...this.#repeated].map((table) =>
      `Several batches write the same rows of ${table}. Such a row is counted and shown once for each batch.`
    );
  }

  /** Takes the rehearsal of the next batch, and returns it as it will be after the earlier ones. */
  applyTo(batch: BatchRows): BatchRows {
    const mayMeet = (table: Table): boolean =>
      mayUpdateTwice(table) || (table.deleted > 0 && (mayDeleteTwice(table) || this.#rows.has(nameOf(table))));
    if (!batch.manifest.tables.some(mayMeet)) return batch;
    return rewrite(batch, (table, rows) => mayMeet(table) ? rows.filter((row) => this.#meet(table, row)) : rows);
  }

  /** Returns false for a row that will be gone. */
  #meet(table: Table, row: RowChange): boolean {
    if (!row.before) return true;
    const [known, key] = [this.#rows.getOrInsert(nameOf(table), new Map()), keyOf(table.key, row)];
    const earlier = known.get(key);
    if (earlier === "deleted") return false;
    if (earlier) this.#repeated.add(nameOf(table));
    const altered = alteredIn(row);
    earlier?.forEach((cell, i) => {
      if (altered.includes(i) && isTally(table, i, cell)) return;
      row.before![i] = cell;
      if (row.after && !altered.includes(i)) row.after[i] = cell;
    });
    if (!row.after && mayDeleteTwice(table)) known.set(detached(key), "deleted");
    if (row.after && (earlier || isIndirect(table, row))) {
      const cells = earlier ?? known.getOrInsert(detached(key), []) as Cell[];
      for (const i of altered) cells[i] = detached(row.after[i]!);
    }
    return true;
  }
}

/**
 * For the commit. What a trigger wrote in an earlier batch, such as a stamp, may differ from its rehearsal, and a later
 * batch finds it so. That batch is held to what was really written, as long as nobody else has written the cell.
 */
export class CommittedBatches {
  /** By table and key: the cells that triggers have written, at their positions. */
  readonly #rows = new Map<string, Map<string, Cell[]>>();

  /** Alters the old values of the rehearsal of the next batch. */
  applyTo(shown: Recorded): void {
    for (const table of shown.manifest.tables) {
      const known = table.parentOf ? undefined : this.#rows.get(nameOf(table));
      for (const row of known ? rowsIn(shown, table) : []) {
        const altered = alteredIn(row);
        known!.get(keyOf(table.key, row))?.forEach((cell, i) => {
          if (!row.after || (altered.includes(i) && !isTally(table, i, cell))) row.before![i] = cell;
        });
      }
    }
  }

  note(shown: Recorded, written: Recorded): void {
    for (const table of written.manifest.tables.filter(mayUpdateTwice)) {
      const set = (row: RowChange): number[] => alteredIn(row).filter((i) => table.columns[i]!.byTrigger);
      const rows = rowsIn(written, table).filter((row) => set(row).length > 0 && isIndirect(table, row));
      if (rows.length === 0) continue;
      const twins = new Map(rowsIn(shown, table).map((row) => [keyOf(table.key, row), row]));
      for (const row of rows) {
        const key = keyOf(table.key, row);
        const cells = this.#rows.getOrInsert(nameOf(table), new Map()).getOrInsert(detached(key), []);
        for (const i of set(row)) {
          if (row.before![i] === (cells[i] ?? twins.get(key)?.before?.[i])) cells[i] = detached(row.after![i]!);
        }
      }
    }
  }
}

/** For the rehearsal of an undo, which goes backwards, and finds the later batches of the change still in place. */
export class LaterBatches {
  /** By table, key and position: what the last batch left in a cell, and what undoing the batches so far puts there. */
  readonly #cells = new Map<string, { left: Cell; restored: Cell }>();
  #end?: number;

  /** Takes the copy of a batch, and returns it with the values that the later batches have left in its cells. */
  applyTo(batch: BatchRows): BatchRows {
    const { run, tables } = batch.manifest;
    this.#end ??= run!.end;
    if (!tables.some(mayUpdateTwice)) return batch;
    // A stamp of a later batch is to count as a time of this one.
    const manifest = { ...batch.manifest, run: { ...run!, end: this.#end } };
    return rewrite({ ...batch, manifest }, (table, rows) => {
      for (const row of mayUpdateTwice(table) ? rows : []) this.#meet(table, row);
      return rows;
    });
  }

  #meet(table: Table, row: RowChange): void {
    const isShared = isIndirect(table, row);
    for (const i of alteredIn(row)) {
      const id = `${nameOf(table)} ${keyOf(table.key, row)} ${i}`;
      const later = this.#cells.get(id);
      // If something else wrote the cell between two batches, the engine is to find that later work.
      if (later && later.restored !== row.after![i]) continue;
      if (later) row.after![i] = later.left;
      if (!later && !isShared) continue;
      this.#cells.set(detached(id), { left: detached(row.after![i]!), restored: detached(row.before![i]!) });
    }
  }
}

/** Whether this batch updates, or points at, a table from which the whole change deleted. */
export function mayRestOnOthers(batch: Manifest, whole: Manifest): boolean {
  const emptied = new Set(whole.tables.filter(({ deleted }) => deleted > 0).map(nameOf));
  return batch.tables.some((table) => (table.parentOf || table.updated > 0) && emptied.has(nameOf(table)));
}

/** What the undo of a batch is to do, read off its copy. Its commit is held to that as to a rehearsal. */
export function mirrorOf(batch: BatchRows): BatchRows & Pick<Changed, "warnings"> {
  const { manifest, parts } = rewrite(
    batch,
    (_, rows) => rows.map((row) => ({ before: row.after, after: row.before })),
  );
  for (const table of manifest.tables) {
    table.columns = table.columns.map((column) => ({ ...column, computed: undefined, repeats: undefined }));
  }
  const warning = "Some rows rest on rows that this undo brings back first, so they are checked only in their turn.";
  const doubtful = setByTriggers(manifest).map(([table, column]) =>
    `A trigger may set ${table}.${column} again, and it then does not go back to its old value.`
  );
  return { manifest: { ...manifest, isMirror: true }, parts, warnings: [warning, ...doubtful] };
}

/** Each table and column that triggers set in the rows that it updates. */
export function setByTriggers({ tables }: Manifest): [string, string][] {
  return tables.filter(({ updated }) => updated > 0).flatMap((table) =>
    table.columns.filter(isSetByTrigger).map((column): [string, string] => [nameOf(table), nameOf(column)])
  );
}
