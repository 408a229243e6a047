/** Reverses one change from its kept copy. Triggers fire, and what they do is part of the undo's own effect. */
import { conflict } from "../../change/undo_policy.ts";
import { checkUndoAccess } from "../../change/statements.ts";
import type { KeptCopy } from "../../database.ts";
import { isRefusal, messageOf } from "../errors.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { type Copy, readCopy, readKept } from "../change/layout.ts";
import { checkRows } from "./facts.ts";
import { restoreRows, type Stuck } from "./rows.ts";
import { checkSchema, SchemaUndo } from "./schema.ts";
import type { Notes, Work } from "../change/work.ts";

async function asConflict<T>({ hidden }: VisibleSchema, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (!isRefusal(error)) throw error;
    const cause = hidden.appearsIn(error.message) ? "a constraint or trigger refuses it" : messageOf(error);
    conflict(`The copy conflicts with what the database holds now: ${cause}`);
  }
}

/** Writes without checking for later work. Returns the columns that triggers kept from going back. */
export function reverse(visible: VisibleSchema, copy: Copy, notes: Notes): Promise<Stuck[]> {
  const { connection } = visible;
  const tables = copy.tables.filter(({ layout }) => !layout.parentOf && !layout.stays);
  return asConflict(visible, async () => {
    // A table with checks still pending cannot be altered.
    await connection.execute("SET CONSTRAINTS ALL IMMEDIATE");
    if (copy.redefinitions.length === 0) return restoreRows(connection, visible.catalog, tables, notes);
    const schema = new SchemaUndo(connection, copy.redefinitions, tables.map(({ layout }) => layout));
    const stuck = await restoreRows(connection, await schema.beforeRows(), tables, notes);
    await schema.afterRows();
    return stuck;
  });
}

export function reversal(kept: KeptCopy): Work {
  const manifest = readKept(kept);
  const copy = readCopy(kept);
  return {
    changesSchema: copy.redefinitions.length > 0,
    isReviewed: true,
    async perform(visible, notes) {
      const { access, catalog, hidden } = visible;
      checkUndoAccess(access, manifest, (name) => {
        const relation = catalog.find(name);
        if (!relation) return false;
        const columns = manifest.tables.filter(({ after }) => after === name).flatMap(({ columns }) => columns);
        return hidden.hasTable(relation) || columns.some(({ after }) => hidden.hasColumn(relation, after ?? ""));
      });
      await checkSchema(visible, copy.redefinitions);
      notes.doubts = await asConflict(visible, () => checkRows(visible, copy));
      for (const { table, column } of await reverse(visible, copy, notes)) {
        notes.warnings.push(`A trigger sets ${table}.${column}, so it does not go back to its old value.`);
      }
    },
    check({ unseen }) {
      const reached = unseen.find(({ table, counts }) =>
        counts.deleted > 0 || (!table.traceable && counts.updated > 0)
      );
      if (reached) {
        conflict(`It would remove or alter rows of ${JSON.stringify(reached.table.name)} that cannot be checked`);
      }
    },
  };
}
