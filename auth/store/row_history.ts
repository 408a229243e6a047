/** Which changes touched one row. A small change lists its rows in an index, and a large one is searched. */
import { hash } from "node:crypto";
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

/** A key by column, each value as plain text. */
export type Key = Record<string, string>;

export interface Touch {
  copy: Copy;
  /** The layout's position in the manifest, and the row's among those of its kind. */
  at: number;
  kind: RowKind;
  number: number;
  row: RowChange;
}

function markOf(table: string, key: Key): string {
  const pairs = Object.entries(key).map(([column, value]) => [column.toLowerCase(), value]).sort();
  return hash("sha256", JSON.stringify([table.toLowerCase(), pairs]), "base64").slice(0, 12);
}

/** Under its old key and its new one. A key that is kept from agents finds nothing. */
function marksOf({ columns, key, ...named }: Layout, { before, after }: RowChange): string[] {
  const keyIn = (cells: Cell[]): Key => Object.fromEntries(key.map((i) => [nameOf(columns[i]!), plainText(cells[i]!)]));
  return key.some((i) => columns[i]!.hidden)
    ? []
    : [before, after].flatMap((cells) => cells ? markOf(nameOf(named), keyIn(cells)) : []);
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
      for (const row of ROW_KINDS.filter((kind) => layout[kind] > 0).flatMap((kind) => [...rows!(at, kind)])) {
        for (const mark of marksOf(layout, row)) this.state.insert("changed_rows", { mark, copy: id });
      }
    }
    this.state.run("UPDATE copies SET indexed = 1 WHERE id = ?", id);
  }

  /** Newest first, in one source or in all. */
  *of(table: string, key: Key, within?: Pick<Copy, "database" | "source">): Generator<Touch> {
    const mark = markOf(table, key);
    const candidates = this.state.all<{ id: string }>(
      `SELECT id FROM copies WHERE ${KEPT} AND database = coalesce(?, database) AND source = coalesce(?, source) AND rowid IN (
         SELECT c.rowid FROM changed_rows JOIN copies AS c ON c.id = copy WHERE mark = ?
         UNION ALL SELECT rowid FROM copies INDEXED BY copies_not_indexed WHERE NOT indexed)
       ORDER BY createdAt DESC, rowid DESC`,
      ...[Date.now(), within?.database ?? null, within?.source ?? null, mark],
    );
    for (const { id } of candidates) {
      const copy = this.copies.kept(id);
      const touch = copy && this.#find(copy, table, key, mark);
      if (touch) yield touch;
    }
  }

  #find(copy: Copy, table: string, key: Key, mark: string): Touch | undefined {
    const { tables, version } = readManifest(copy.manifest);
    const at = version === 1
      ? -1
      : tables.findIndex((layout) => !layout.parentOf && nameOf(layout).toLowerCase() === table.toLowerCase());
    const layout = tables[at];
    const [value = ""] = Object.values(key);
    // A part that holds the row holds this text. SQLite and JavaScript may escape the same odd character differently.
    const text = /^[ -~]*$/.test(value) ? JSON.stringify(value).slice(1, -1) : "";
    const isWhole = new RegExp(`(^|[[,"])${RegExp.escape(text)}${text && '[\\],"]'}`);
    for (const kind of layout ? ROW_KINDS : []) {
      let start = 0;
      const sql = "SELECT rowid, count FROM copy_parts WHERE copy = ? AND layout = ? AND kind = ? ORDER BY rowid";
      for (const { rowid, count } of this.state.all<{ rowid: number; count: number }>(sql, copy.id, at, kind)) {
        const found = this.state.get<{ part: string }>(
          "SELECT part FROM copy_parts WHERE rowid = ? AND instr(part, ?)",
          rowid,
          text,
        );
        const rows = found && isWhole.test(found.part) ? readRows(found.part) : [];
        const holds = (cells?: Cell[]): boolean => layout!.key.some((i) => cells && plainText(cells[i]!) === value);
        const number = rows.findIndex((row) =>
          (holds(row.before) || holds(row.after)) && marksOf(layout!, row).includes(mark)
        );
        if (number !== -1) return { copy, at, kind, number: start + number, row: rows[number]! };
        start += count;
      }
    }
  }
}
