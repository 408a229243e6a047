/** What a change would do, for the agent alone. */
import { Buffer } from "node:buffer";
import { cellToJson, nameOf, ROW_KINDS } from "../../db/database.ts";
import type { Rehearsal } from "./rehearsal.ts";

const ROWS_OF_EACH_KIND = 3;
const CELL_BYTES = 200;

/** Of an updated row it gives the key and the cells that change. */
function* samplesOf({ manifest, rows }: Rehearsal["rows"]): Generator<object> {
  for (const [at, { columns, key, ...layout }] of manifest.tables.entries()) {
    for (const kind of ROW_KINDS.filter((kind) => layout[kind] > 0)) {
      for (const row of rows(at, kind, 0, ROWS_OF_EACH_KIND)) {
        const shown = [...columns.entries()].filter(([i, { hidden, implicit }]) =>
          !hidden && (key.includes(i) || (!implicit && row.before?.[i] !== row.after?.[i]))
        );
        const [before, after] = (["before", "after"] as const).map((side) =>
          row[side] &&
          Object.fromEntries(shown.flatMap(([i, column]) =>
            column[side] === undefined ? [] : [[column[side], cellToJson(row[side]![i]!, CELL_BYTES)]]
          ))
        );
        yield { table: nameOf(layout), change: kind, before, after };
      }
    }
  }
}

export function resultOfDryRun(
  { effect, rows, preview: { warnings, irreversible } }: Rehearsal,
  maxBytes: number,
): object {
  const result = {
    effect,
    sample: [] as object[],
    warnings: [...irreversible ? [`No undo. ${irreversible}`] : [], ...warnings],
    can_undo: !irreversible,
  };
  let room = maxBytes - Buffer.byteLength(JSON.stringify(result));
  for (const row of samplesOf(rows)) {
    if ((room -= Buffer.byteLength(JSON.stringify(row)) + 1) >= 0) result.sample.push(row);
  }
  return result;
}
