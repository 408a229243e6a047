/** Turns the rows that an engine found changed into parts, counts and a fingerprint. */
import { Buffer } from "node:buffer";
import { createHash, hash } from "node:crypto";
import type { Changed } from "../database.ts";
import {
  type Effect,
  KEPT_VERSION,
  type Layout,
  type Manifest,
  nameOf,
  type Run,
  type SchemaChange,
  sizeOf,
} from "./manifest.ts";
import { abridgeParents } from "./parents.ts";
import { type PartHeader, readHeader, writePart } from "./parts.ts";
import { tooLarge } from "./statements.ts";
import { labelTimes } from "./variation.ts";

/** Every row is put aside for the human to review, so there has to be a bound. */
const MAX_BYTES = 1_000_000_000;

export interface Findings extends Partial<Pick<Changed, "irreversible" | "warnings" | "doubts">> {
  run: Run;
  schema: SchemaChange[];
  uncounted: string[];
  broken: NonNullable<Effect["broken"]>;
  /** The definitions and the identity of the database, on which the human's yes depends too. */
  basis: unknown;
  engine: unknown;
}

const ifAny = <T>(items: T[]): T[] | undefined => items.length > 0 ? items : undefined;

export function effectOnSchema(schema: SchemaChange[]): NonNullable<Effect["schema"]> {
  return schema.map((item) => ({
    type: item.type,
    name: nameOf(item),
    change: !item.before ? "created" : item.after ? "altered" : "dropped",
  }));
}

function effectOf({ tables, schema }: Manifest, { uncounted, broken }: Findings): Effect {
  const gone = new Set(schema.filter(({ type, after }) => type === "table" && !after).map(({ before }) => before));
  return {
    tables: tables.filter((table) => sizeOf(table) > 0 || (!table.after && gone.has(table.before)))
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
    schema: ifAny(effectOnSchema(schema)),
  };
}

export class Recorder {
  readonly tables: Manifest["tables"] = [];
  /** The parts so far, if the engine has asked for them by setting this. */
  parts?: string[];
  readonly #hash = createHash("sha256");
  /** The first part of each table's new rows, by which its times are labelled. */
  readonly #samples = new Map<string, string>();
  #bytes = 0;

  constructor(readonly keep?: (part: string) => void) {}

  /** Returns the layout's position. */
  addTable(layout: Layout): number {
    return this.tables.push({ ...layout, deleted: 0, updated: 0, inserted: 0 }) - 1;
  }

  /** `rows` are separated by commas, and come in an order that the next run will repeat. */
  addRows(header: PartHeader, rows: string): void {
    const { table, kind, count } = header;
    const layout = this.tables[table]!;
    const part = writePart(header, kind === "parent" ? abridgeParents(layout, rows) : rows);
    if ((this.#bytes += Buffer.byteLength(part)) > MAX_BYTES) throw tooLarge("Its rows come to over 1 GB");
    this.keep?.(part);
    this.parts?.push(part);
    if (kind === "parent" || kind === "skipped") return;
    layout[kind] += count;
    this.#hash.update(`\n${nameOf(layout)} ${kind}\n`).update(rows);
    if (kind !== "deleted") this.#samples.getOrInsert(`${table} ${kind}`, part);
  }

  get bytes(): number {
    return this.#bytes;
  }

  get samples(): string[] {
    return [...this.#samples.values()];
  }

  finish(findings: Findings): Changed {
    const { schema, engine, run, irreversible, warnings = [], doubts = [], uncounted, broken } = findings;
    for (const part of this.samples) labelTimes(this.tables[readHeader(part).table]!, part, run);
    const manifest = { version: KEPT_VERSION, run, tables: this.tables, schema, engine };
    const basis = hash("sha256", JSON.stringify([findings.basis, uncounted, broken]), "hex");
    const fingerprint = this.#hash.update(JSON.stringify([schema, basis])).digest("hex");
    const effect = effectOf(manifest, findings);
    return { effect, manifest, fingerprint, basis, bytes: this.#bytes, irreversible, warnings, doubts };
  }
}
