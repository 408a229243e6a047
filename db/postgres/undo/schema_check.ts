/** Refuses an undo if the definitions that the change left have been altered since, or cannot be taken back. */
import { conflict } from "../../change/conflicts.ts";
import { byLabel, labelOf, namedBy, readDefinitions, signatureOf } from "../change/definitions.ts";
import type { KeptManifest } from "../change/layout.ts";
import type { VisibleSchema } from "../visible_schema.ts";

export async function checkSchema({ connection, catalog }: VisibleSchema, manifest: KeptManifest): Promise<void> {
  const { version, engine: { postgres: changes } } = manifest;
  if (changes.length === 0) return;
  const now = byLabel(await readDefinitions(connection, catalog, namedBy(changes, catalog), version));
  const freed = new Set(changes.flatMap(({ after }) => after ? labelOf(after) : []));
  for (const change of changes) {
    const { before, after } = change;
    const found = after && now.get(labelOf(after));
    if (after && (!found || signatureOf(found) !== signatureOf(after))) {
      conflict({ kind: "schema_changed", name: after.name });
    }
    if (before && now.has(labelOf(before)) && !freed.has(labelOf(before))) {
      conflict({ kind: "name_taken", name: before.name });
    }
    if (
      before?.type === "sequence" &&
      before.clauses.some(({ isUnread, storage }) =>
        isUnread && !after?.clauses.some((clause) => clause.storage === storage)
      )
    ) conflict({ kind: "sequence_unread", name: before.name });
    // A new table goes with its partitions. Any other partition's rows cannot be told from those of its table.
    const host = found && catalog.get(found.host);
    const isNew = host && changes.some((other) => !other.before && other.after!.sql === catalog.get(host.root)!.sql);
    if (!(before && after) && (before ?? after)!.clauses.some(({ rank }) => rank === 0) && !isNew) {
      conflict({ kind: "partition" });
    }
  }
}
