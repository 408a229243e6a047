/** Turns the rows that an engine found changed into parts, counts and a fingerprint. */
import { Buffer } from "node:buffer";
import { createHash, hash } from "node:crypto";
import type { Changed } from "../database.ts";
import { Rejection } from "../rejection.ts";
import { type Effect, KEPT_VERSION, type Layout, type Manifest, nameOf, type SchemaChange } from "./manifest.ts";
import { type Cell, type PartHeader, readRows, writePart } from "./parts.ts";

/** Every row is put aside for the human to review, so there has to be a bound. */
const MAX_BYTES = 1_000_000_000;

export interface Findings extends Partial<Pick<Changed, "irreversible" | "warnings" | "doubts" | "readsClock">> {
  schema: SchemaChange[];
  uncounted: string[];
  broken: NonNullable<Effect["broken"]>;
  /** The definitions and the identity of the database, on which the human's yes depends too. */
  basis: unknown;
  engine: unknown;
}

const ifAny = <T>(items: T[]): T[] | undefined => items.length > 0 ? items : undefined;

function effectOf({ tables, schema }: Manifest, { uncounted, broken }: Findings): Effect {
  const gone = new Set(schema.filter(({ type, after }) => type === "table" && !after).map(({ before }) => before));
  return {
    tables: tables.filter((table) =>
      table.deleted + table.updated + table.inserted > 0 || (!table.after && gone.has(table.before))
    )
      .map((table) => ({
        table: nameOf(table),
        deleted: table.deleted,
        updated: table.updated,
        inserted: table.inserted,
      })),
    uncounted: ifAny(uncounted),
    dropped: ifAny(
      schema.filter(({ table, after }) => table && !after && gone.has(table))
        .map((item) => ({ type: item.type, name: nameOf(item) })),
    ),
    broken: ifAny(broken),
    schema: ifAny(schema.map((item) => ({
      type: item.type,
      name: nameOf(item),
      change: !item.before ? "created" : item.after ? "altered" : "dropped",
    }))),
  };
}

export class Recorder {
  readonly tables: Manifest["tables"] = [];
  readonly #hash = createHash("sha256");
  /** A computed key changes the order of the rows, so rows with computed cells are compared as a set. */
  readonly #unordered: string[] = [];
  #section = "";
  #bytes = 0;

  constructor(readonly keep?: (part: string) => void) {}

  /** Returns the layout's position. */
  addTable(layout: Layout): number {
    return this.tables.push({ ...layout, deleted: 0, updated: 0, inserted: 0 }) - 1;
  }

  /** `rows` are separated by commas, and come in an order that the next run will repeat. */
  addRows(header: PartHeader, rows: string): void {
    const { table, kind, count } = header;
    const part = writePart(header, rows);
    if ((this.#bytes += Buffer.byteLength(rows)) > MAX_BYTES) {
      throw new Rejection("not_permitted", "The changed rows come to over 1 GB, too much to review. Change fewer.");
    }
    this.keep?.(part);
    if (kind === "parent") return;
    const layout = this.tables[table]!;
    layout[kind] += count;
    const section = `\n${JSON.stringify(nameOf(layout))} ${kind}\n`;
    const computed = layout.columns.map((column) => column.computed?.includes(kind));
    if (computed.includes(true)) {
      const fixed = (cells: Cell[] = []): Cell[] => cells.filter((_, i) => !computed[i]);
      for (const { before, after } of readRows(part)) {
        this.#unordered.push(hash("sha256", `${section}${fixed(before)}\n${fixed(after)}`, "base64"));
      }
    } else this.#hash.update(section === this.#section ? "," : this.#section = section).update(rows);
  }

  finish(findings: Findings): Changed {
    const { schema, engine, basis, irreversible, warnings = [], doubts = [], readsClock = false } = findings;
    const manifest = { version: KEPT_VERSION, tables: this.tables, schema, engine };
    const effect = effectOf(manifest, findings);
    for (const row of this.#unordered.sort()) this.#hash.update(row);
    const fingerprint = this.#hash.update(JSON.stringify([effect, schema, basis, irreversible, warnings, doubts]))
      .digest("hex");
    const exact = this.#unordered.length === 0;
    return { effect, manifest, fingerprint, exact, bytes: this.#bytes, irreversible, warnings, doubts, readsClock };
  }
}

export function expectFingerprint(changed: Changed, fingerprint: string): Changed {
  if (changed.fingerprint === fingerprint) return changed;
  throw new Rejection(
    "rows_changed",
    "The rows changed after the human confirmed, so nothing was done. Call again to ask anew.",
  );
}
