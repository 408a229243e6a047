import { Evidence, witnessesOf } from "../../change/trace.ts";
import type { KeptCopy, Trace } from "../../database.ts";
import { UPTIME } from "../change/commit.ts";
import { definitionOf, readKept } from "../change/layout.ts";
import { RowReader } from "../change/rows.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { KeptTable } from "./kept_table.ts";
import { labelOf, readDefinitions, signatureOf } from "../change/definitions.ts";

/** An id from the future is one that the server lost in a crash. */
const STATUS = "SELECT CASE WHEN $1::xid8 < pg_snapshot_xmax(pg_current_snapshot()) THEN pg_xact_status($1::xid8) END";

/**
 * The server knows what became of a transaction. But after a crash of its own it can hand the same id out again, so
 * "committed" is believed only if the rows do not say otherwise.
 */
export async function traceCopy({ connection, catalog }: VisibleSchema, copy: KeptCopy): Promise<Trace> {
  const { tables, engine: { postgres: changes, uptime }, run } = readKept(copy);
  const status = run?.ids && (await connection.rows(STATUS, run.ids[0]!))[0]![0];
  if (status === "aborted") return "absent";
  if (status === "in progress") return "unknown";
  // SQL that ran as written has no rows to bear the server out.
  if (uptime && (await connection.rows(`SELECT ${UPTIME}`))[0]![0] !== uptime) return "unknown";
  const evidence = new Evidence();
  const definitions = changes.length > 0 ? await readDefinitions(connection, catalog) : [];
  const present = new Set(definitions.map((item) => labelOf(item) + signatureOf(item)));
  for (const { before, after } of changes) {
    const [was, is] = [before, after].map((item) => !!item && present.has(labelOf(item) + signatureOf(item)));
    evidence.add(after ? is! : !was, before ? was! : !is);
  }
  for (const { table, rows } of changes.length > 0 ? [] : witnessesOf(copy.parts())) {
    const kept = await KeptTable.find(catalog, tables[table]!, "after");
    if (definitionOf(kept.table) !== kept.layout.definition) continue;
    const found = await kept.locate(new RowReader(connection), rows.map(({ before, after }) => after ?? before!), "is");
    for (const [n, row] of rows.entries()) evidence.addRow(row, found[n]?.cells);
  }
  if (status === "committed") return evidence.trace === "absent" ? "unknown" : "committed";
  // Without the server's word, rows that are alike cannot show that none of them went, and the commit may still come.
  return evidence.trace === "committed" && tables.every(({ keyed }) => keyed) ? "committed" : "unknown";
}
