/** Takes the parts of a change as they come, and stores them as a proposed copy. */
import {
  joinRows,
  KEPT_VERSION,
  type Layout,
  type Manifest,
  readHeader,
  readManifest,
  ROW_KINDS,
  type RowChange,
  writePart,
} from "../../db/database.ts";
import { randomId } from "../digest.ts";
import type { Copy } from "./copies.ts";
import type { State } from "./state.ts";

/** Parts wait in memory up to this length, so that a small change and its record are one write to disk. */
const BUFFER_LENGTH = 2_000_000;
const DAY_MS = 86_400_000;

export type Origin = Pick<Copy, "database" | "source" | "agent" | "connection" | "tool">;

type Table = Manifest["tables"][number];

const isSameTable = (a: Layout, b: Layout): boolean =>
  a.before === b.before && a.after === b.after && !a.parentOf && !b.parentOf;

export class CopyWriter {
  readonly id = randomId("undo_", 6);
  #parts: string[] = [];
  #buffered = 0;
  #length = 0;
  #started = false;

  /** Parts past `maxLength` are dropped, and the copy is then not `whole`. */
  constructor(
    private readonly state: State,
    private readonly origin: Origin,
    private readonly maxLength: number = Infinity,
  ) {}

  get whole(): boolean {
    return this.#length <= this.maxLength;
  }

  readonly keep = (part: string): void => {
    this.#length += part.length;
    if (!this.whole) return;
    this.#parts.push(part);
    if ((this.#buffered += part.length) > BUFFER_LENGTH) this.#flush();
  };

  /** Until `expiresAt` it can be read, and `Copies.promote` can turn it into a kept one. */
  finish(manifest: Manifest, expiresAt: number): void {
    this.state.quickTransaction(() => {
      this.#flush();
      propose(this.state, this.id, manifest, expiresAt);
    });
  }

  /** Stores one transaction of several, and brings the manifest of the whole up to date. */
  addBatch(batch: number, manifest: Manifest, parts: string[]): void {
    const { id, state } = this;
    state.quickTransaction(() => {
      this.#flush();
      const whole = addUp(state, id, manifest, 1);
      state.insert("copy_batches", { copy: id, batch, manifest: JSON.stringify(manifest) });
      // A part keeps its batch's own numbering, and is filed under that of the whole.
      for (const part of parts) {
        const own = manifest.tables[readHeader(part).table]!;
        this.#insert(part, whole.tables.findIndex((other) => isSameTable(other, own)), batch);
      }
    });
  }

  /** For rows that were shown and then left out. */
  addSkipped(layout: Layout, rows: RowChange[]): void {
    if (rows.length === 0) return;
    this.state.quickTransaction(() => {
      this.#flush();
      const columns = layout.columns.map((column) => ({ ...column, changes: undefined }));
      const empty = { ...layout, columns, deleted: 0, updated: 0, inserted: 0, skipped: rows.length };
      const table = addUp(this.state, this.id, { tables: [empty] }, 1).tables.findIndex((other) =>
        isSameTable(other, layout)
      );
      const found = rows.map(({ before, after }) => ({ after: before ?? after }));
      this.#insert(writePart({ table, kind: "skipped", count: rows.length }, joinRows(found)), table, null);
    });
  }

  /** After a purge in the meantime the foreign key fails, so a copy is never kept with parts missing. */
  #flush(): void {
    const { id, origin, state } = this;
    state.quickTransaction(() => {
      const [createdAt, expiresAt] = [Date.now(), Date.now() + DAY_MS];
      if (!this.#started) {
        state.insert("copies", { id, ...origin, summary: "", status: "writing", createdAt, expiresAt });
      }
      for (const part of this.#parts) this.#insert(part, readHeader(part).table, null);
    });
    [this.#parts, this.#buffered, this.#started] = [[], 0, true];
  }

  #insert(part: string, layout: number, batch: number | null): void {
    const { kind, count } = readHeader(part);
    this.state.insert("copy_parts", { copy: this.id, part, layout, kind, count, batch });
  }
}

export function propose(state: State, id: string, manifest: Manifest, expiresAt: number): void {
  const sql =
    "UPDATE copies SET status = 'proposed', manifest = ?, expiresAt = ? WHERE id = ? AND status IN ('writing', 'proposed')";
  state.run(sql, JSON.stringify(manifest), expiresAt, id);
}

function addCounts(whole: Table, batch: Table, sign: 1 | -1): void {
  for (const [i, { changes }] of batch.columns.entries()) {
    if (!changes) continue;
    const { count = 0, emptied = 0, rows = [] } = whole.columns[i]!.changes ?? {};
    const sum = { count: count + sign * changes.count, emptied: emptied + sign * changes.emptied };
    const examples = [...rows, ...changes.rows.map((number) => number + whole.updated)]
      .slice(0, Math.min(sum.count, Math.max(rows.length, changes.rows.length)));
    whole.columns[i]!.changes = sum.count > 0 ? { ...sum, rows: examples } : undefined;
  }
  for (const kind of [...ROW_KINDS, "skipped"] as const) whole[kind] = (whole[kind] ?? 0) + sign * (batch[kind] ?? 0);
}

/** Adds a batch to the manifest of the whole, or takes it out again. */
function addUp(state: State, id: string, batch: Partial<Manifest>, sign: 1 | -1): Manifest {
  const stored = state.get<{ manifest: string | null }>("SELECT manifest FROM copies WHERE id = ?", id);
  if (!stored) throw new Error("the copy was purged while it was being written");
  const whole: Manifest = stored.manifest
    ? readManifest(stored.manifest)
    : { version: KEPT_VERSION, tables: [], schema: [], engine: null, batches: 0 };
  if (batch.run) {
    Object.assign(whole, {
      batches: whole.batches! + sign,
      run: { ...batch.run, start: whole.run?.start ?? batch.run.start },
    });
  }
  for (const table of batch.tables!.filter(({ parentOf }) => !parentOf)) {
    const known = whole.tables.find((other) => isSameTable(other, table));
    if (known) addCounts(known, table, sign);
    else whole.tables.push(table);
  }
  const sql = "UPDATE copies SET manifest = ?, status = iif(status = 'writing', 'proposed', status) WHERE id = ?";
  state.run(sql, JSON.stringify(whole), id);
  return whole;
}

/** For a batch that was stored and then did not commit. */
export function removeBatch(state: State, id: string, batch: number): void {
  state.quickTransaction(() => {
    const sql = "DELETE FROM copy_batches WHERE copy = ? AND batch = ? RETURNING manifest";
    const removed = state.get<{ manifest: string }>(sql, id, batch);
    if (removed) addUp(state, id, readManifest(removed.manifest), -1);
    state.run("DELETE FROM copy_parts WHERE copy = ? AND batch = ?", id, batch);
  });
}
