/** Finds the tables whose old rows a run of a schema change left unreadable. */
import { sizeOf } from "../../change/manifest.ts";
import type { Catalog } from "../catalog.ts";
import type { Need } from "./copying.ts";
import type { Observation } from "./observe.ts";
import { EVERY_ROW } from "./conditions.ts";

export function wasRewritten(oid: number, before: Catalog, after: Catalog): boolean {
  return before.relations.some((part) => part.root === oid && after.get(part.oid)?.storage !== part.storage);
}

/** It has destroyed them, or locked them against the connection that would read them. */
export async function tablesToCopy(observation: Observation): Promise<Need[]> {
  const { before: { catalog: before }, after: { catalog: after }, writes, redefinitions, locked } = observation;
  const { postponed } = observation.notes;
  const redefined = new Set([
    ...redefinitions.map(({ before }) => before?.host),
    ...postponed.map(({ table }) => table.root),
  ]);
  const suspects = before.relations.filter(({ oid, root, kind }) =>
    kind === "table" && oid === root && (locked.has(oid) || redefined.has(oid) || !after.get(oid))
  );
  const needs: Need[] = [];
  for (const was of await before.tables(suspects)) {
    const is = after.get(was.oid) && await after.table(after.get(was.oid)!);
    const isRenamed = (type: string): boolean =>
      redefinitions.some(({ before, after }) =>
        before?.id.startsWith("type") && before.id === after?.id && type.includes(before.name)
      );
    const isRetyped = was.columns.some(({ number, type, typeId }) =>
      is?.columns.some((now) =>
        now.number === number && now.type !== type && !(now.typeId === typeId && isRenamed(type))
      )
    );
    const foreseen = postponed.filter(({ table }) => table.root === was.oid);
    const dropped = was.columns.filter(({ number }) =>
      is &&
      (!is.columns.some((now) => now.number === number) || foreseen.some(({ dropped }) => dropped.includes(number)))
    ).map(({ name }) => name);
    const isMoved = wasRewritten(was.oid, before, after);
    const isEmptied = !is || isMoved && (await observation.reader.locations(is, EVERY_ROW, "LIMIT 1")).length === 0;
    const isConverted = isMoved || isRetyped || foreseen.some(({ rewrites, retypes }) => rewrites || retypes);
    const fate = isEmptied ? "emptied" : isConverted ? "converted" : "kept";
    const written = writes.has(was.oid) ? sizeOf(writes.get(was.oid)!) : 0;
    if (dropped.length > 0 || fate !== "kept" || (written > 0 && locked.has(was.oid))) {
      needs.push({
        table: was,
        dropped,
        fate,
        written,
        isPostponed: foreseen.some(({ dropped }) => dropped.length > 0),
      });
    }
  }
  return needs;
}
