/** Whether a foreign key follows a computed key of its parent shows in the rows, and not in the SQL. */
import type { ColumnLayout, RowKind } from "../../change/manifest.ts";
import type { Connection } from "../connection.ts";
import type { Schema } from "../schema.ts";
import { fold } from "../sql_text.ts";
import type { TableDiff } from "./diff.ts";
import { changedValues } from "./integrity.ts";

const KINDS: RowKind[] = ["inserted", "updated"];

function columnOf({ layout }: TableDiff, name: string): ColumnLayout | undefined {
  return layout.columns.find(({ after }) => fold(after ?? "") === fold(name));
}

/** A lookup of a row that was there already is not computed, and a cascade from a random key is. */
export function followComputedKeys(connection: Connection, schema: Schema, diffs: TableDiff[]): void {
  if (diffs.length < 2) return;
  const byName = new Map(diffs.map((diff) => [fold(diff.layout.after ?? ""), diff]));
  for (const key of schema.foreignKeys) {
    const [child, parent] = [byName.get(fold(key.table)), byName.get(fold(key.parent))];
    if (!child || !parent || key.columns.length !== 1 || key.parentColumns.length !== 1) continue;
    const [column, target] = [columnOf(child, key.columns[0]!), columnOf(parent, key.parentColumns[0]!)];
    const fresh = changedValues(parent, "after", key.parentColumns);
    if (!column || !target?.computed || !fresh) continue;
    const kinds = KINDS.filter((kind) => {
      if (!column.computed?.includes(kind) && !target.computed!.includes("updated")) return false;
      const rows = child.rows.filter((set) => set.kind === kind);
      const values = changedValues({ ...child, rows }, "after", key.columns);
      return values && connection.first(`SELECT 1 FROM (${values}) WHERE v0 IN (${fresh})`);
    });
    column.computed = kinds.length > 0 ? kinds : undefined;
  }
}
