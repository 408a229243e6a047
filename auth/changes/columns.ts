import { setImmediate as letOthersRun } from "node:timers/promises";
import type { Recorded } from "../../db/database.ts";

const EXAMPLES = 3;
const ROWS_BETWEEN_PAUSES = 5000;

/** Fills in `changes` for each column, so that no page has to read every row to say what is unusual. */
export async function countColumns({ manifest, rows }: Recorded): Promise<void> {
  for (const [at, { columns, updated }] of manifest.tables.entries()) {
    for (const column of columns) delete column.changes;
    let number = 0;
    for (const { before, after } of updated > 0 ? rows(at, "updated") : []) {
      for (let i = 0; i < columns.length; i++) {
        if (before![i] === after![i] || columns[i]!.implicit) continue;
        const changes = columns[i]!.changes ??= { count: 0, emptied: 0, rows: [] };
        if (after![i] === "null" || after![i] === '""') changes.emptied++;
        if (changes.count++ < EXAMPLES) changes.rows.push(number);
      }
      if (++number % ROWS_BETWEEN_PAUSES === 0) await letOthersRun();
    }
  }
}
