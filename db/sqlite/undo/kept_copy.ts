/** Reads a kept copy of either format as a manifest of the present one, and rows as SQL. */
import { type Manifest, readManifest } from "../../change/manifest.ts";
import { type PartKind, readHeader, readRows } from "../../change/parts.ts";
import { literalOf } from "../change/cells.ts";
import type { Extras } from "../change/findings.ts";

export interface KeptManifest extends Manifest {
  engine: Extras;
}

/** Rows as SQL, `(1,'a'),(2,'b')`. In format 1 the two sides of an update are in different parts. */
export interface Tuples {
  table: number;
  kind: PartKind;
  before?: string;
  after?: string;
}

interface Manifest1 {
  tables: { table: string; sql: string; columns: string[]; key: (string | null)[] }[];
  dropped?: { table: string; definitions: string[] };
  triggers: string[];
  orphans: number;
  rebuild: string[];
  sequences: Extras["sequences"];
}

function upgrade({ tables, dropped, triggers, orphans, rebuild, sequences }: Manifest1): KeptManifest {
  const [definition, ...attached] = dropped?.definitions ?? [];
  return {
    version: 1,
    tables: tables.map(({ table, sql, columns, key }) => {
      const isDropped = table === dropped?.table;
      const implicit = key[0] === null && /^(rowid|_rowid_|oid)$/.test(columns[0]!) &&
        !new RegExp(`\\b${columns[0]}\\b`).test(sql);
      return {
        before: table,
        after: isDropped ? undefined : table,
        definition: isDropped ? undefined : sql,
        columns: columns.map((name, i) => ({
          before: name,
          after: isDropped ? undefined : name,
          implicit: implicit && i === 0,
        })),
        key: [...key.keys()],
        // The format has no counts. Any of its tables may have rows.
        ...{ deleted: 1, updated: 1, inserted: 1 },
      };
    }),
    schema: [
      ...dropped ? [{ type: "table", before: dropped.table, beforeSql: definition }] : [],
      ...attached.map((sql) => {
        const type = /^CREATE\s+TRIGGER/i.test(sql) ? "trigger" : "index";
        return { type, table: dropped!.table, before: sql, beforeSql: sql };
      }),
    ],
    engine: { triggers, orphans, sequences, indexes: rebuild, settings: {} },
  };
}

export function readKept(manifest: string): KeptManifest {
  const read = readManifest(manifest);
  return read.version === 1 ? upgrade(read as unknown as Manifest1) : read as KeptManifest;
}

export function readTuples(copy: KeptManifest, part: string): Tuples {
  if (copy.version === 1) {
    const { table: name, kind, rows } = JSON.parse(part);
    const table = copy.tables.findIndex(({ before }) => before === name);
    return kind === "written"
      ? { table, kind: "inserted", after: rows }
      : { table, kind: kind === "removed" ? "deleted" : "updated", before: rows };
  }
  const rows = readRows(part);
  const side = (which: "before" | "after"): string | undefined =>
    rows[0]![which] && rows.map((row) => `(${row[which]!.map(literalOf)})`).join();
  return { ...readHeader(part), before: side("before"), after: side("after") };
}
