/** Which changes touched one row. A small change lists its rows in an index, and a large one is searched. */
import { hash } from "node:crypto";
import { setImmediate as letOthersRun } from "node:timers/promises";
import {
  type Cell,
  type Layout,
  nameOf,
  plainText,
  readManifest,
  readRows,
  ROW_KINDS,
  type RowChange,
  type RowKind,
  sizeOf,
} from "../../db/database.ts";
import { type Copies, type Copy, KEPT } from "./copies.ts";
import type { State } from "./state.ts";

const MAX_INDEXED_ROWS = 200;

/** Each value as plain text: by column, or in the order of the table's key. */
export type Key = Record<string, string> | string[];

export interface Touch {
  copy: Copy;
  /** The layout's position in the manifest, and the row's among those of its kind. */
  at: number;
  kind: RowKind;
  number: number;
  row: RowChange;
}

/** It leaves out the names and the order of the columns, which whoever asks may not know. */
function markOf(table: string, values: string[]): string {
  return hash("sha256", JSON.stringify([table.toLowerCase(), values.toSorted()]), "base64").slice(0, 12);
}

/** Its old key and its new one. A key that is kept from agents finds nothing. */
function keysOf({ columns, key }: Layout, { before, after }: RowChange): string[][] {
  const valuesIn = (cells: Cell[] | undefined): string[][] => cells ? [key.map((i) => plainText(cells[i]!))] : [];
  return key.some((i) => columns[i]!.hidden) ? [] : [before, after].flatMap(valuesIn);
}

/** Returns nothing if it is no key of this table. */
function inOrder(key: Key, layout: Layout): string[] | undefined {
  if (Object.keys(key).length !== layout.key.length) return undefined;
  if (Array.isArray(key)) return key;
  const byName = new Map(Object.entries(key).map(([column, value]) => [column.toLowerCase(), value]));
  const values = layout.key.flatMap((i) => byName.get(nameOf(layout.columns[i]!).toLowerCase()) ?? []);
  return values.length === layout.key.length ? values : undefined;
}

export class RowHistory {
  constructor(private readonly state: State, private readonly copies: Copies) {}

  /** Call this once the change has committed. */
  index(id: string): void {
    const { manifest, rows } = this.copies.recorded(id) ?? {};
    if (
      !manifest || manifest.version === 1 ||
      manifest.tables.reduce((sum, table) => sum + sizeOf(table), 0) > MAX_INDEXED_ROWS
    ) return;
    for (const [at, layout] of manifest.tables.entries()) {
      const changed = ROW_KINDS.filter((kind) => layout[kind] > 0).flatMap((kind) => [...rows!(at, kind)]);
      const marks = changed.flatMap((row) => keysOf(layout, row)).map((values) => markOf(nameOf(layout), values));
      for (const mark of new Set(marks)) this.state.insert("changed_rows", { mark, copy: id });
    }
    this.state.run("UPDATE copies SET indexed = 1 WHERE id = ?", id);
  }

  /** Newest first, in the copies that `isWanted`. Of several `keys`, the first that fits the table is looked for. */
  async of(
    table: string,
    keys: Key[],
    isWanted: (copy: Copy) => boolean,
    offset: number,
    limit: number,
  ): Promise<Touch[]> {
    const candidates = this.state.all<{ id: string }>(
      `SELECT id FROM copies WHERE rowid IN (
         SELECT c.rowid FROM changed_rows JOIN copies AS c ON c.id = copy WHERE mark IN (SELECT value FROM json_each(?))
         UNION ALL SELECT rowid FROM copies INDEXED BY copies_not_indexed WHERE NOT indexed) AND +${KEPT}
       ORDER BY +createdAt DESC, rowid DESC`,
      ...[JSON.stringify(keys.map((key) => markOf(table, Object.values(key)))), Date.now()],
    );
    const touches: Touch[] = [];
    for (const { id } of candidates) {
      const copy = this.copies.kept(id);
      const touch = copy && isWanted(copy) && await this.#find(copy, table, keys);
      if (touch && touches.push(touch) === offset + limit) break;
    }
    return touches.slice(offset);
  }

  async #find(copy: Copy, table: string, keys: Key[]): Promise<Touch | undefined> {
    const { tables, version } = readManifest(copy.manifest);
    const at = version === 1
      ? -1
      : tables.findIndex((layout) => !layout.parentOf && nameOf(layout).toLowerCase() === table.toLowerCase());
    const layout = tables[at];
    const values = layout && keys.map((key) => inOrder(key, layout)).find(Boolean);
    if (!values) return undefined;
    // A part that holds the row holds these cells. SQLite and JavaScript may escape the same odd character differently.
    const cells = values.filter((value) => /^[ -~]+$/.test(value)).map((value) => JSON.stringify(value).slice(1, -1));
    const sieves = cells.map((text) => new RegExp(`[[,"]${RegExp.escape(text)}[\\],"]`));
    const isSought = (own: string[]): boolean => own.every((value, i) => value === values[i]);
    for (const kind of ROW_KINDS.filter((kind) => layout[kind] > 0)) {
      for (const part of this.copies.partsOf(copy.id, at, kind)) {
        await letOthersRun();
        // It may have been purged in the meantime.
        const text = this.copies.kept(copy.id) && part.read();
        const rows = text && sieves.every((sieve) => sieve.test(text)) ? readRows(text) : [];
        const number = rows.findIndex((row) => keysOf(layout, row).some(isSought));
        if (number !== -1) return { copy, at, kind, number: part.start + number, row: rows[number]! };
      }
    }
  }
}
