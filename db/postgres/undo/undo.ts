/** Reverses one change from its kept copy. Triggers fire, and what they do is part of the undo's own effect. */
import { conflict, warnOfOverruled } from "../../change/conflicts.ts";
import { UndoPolicy } from "../../change/undo_policy.ts";
import type { Reversal } from "../../database.ts";
import { bytesInMemory } from "../change/budget.ts";
import { type KeptManifest, loadCopy, type LoadedCopy, readKept } from "../change/layout.ts";
import type { Notes, Work } from "../change/work.ts";
import { isRefusal, messageOf } from "../errors.ts";
import { Postponer } from "../unrehearsed/postponer.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { checkTables } from "./facts.ts";
import { type Overruled, type Restored, restoreRows } from "./rows.ts";
import { SchemaUndo } from "./schema.ts";
import { checkSchema } from "./schema_check.ts";

async function asConflict<T>({ hidden }: VisibleSchema, isTrial: boolean, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (!isRefusal(error)) throw error;
    // What a trial finds goes on record, and these two classes of error can quote a stored value.
    const isQuiet = hidden.appearsIn(error.message) || (isTrial && /^(22|P0)/.test(error.code!));
    conflict({ kind: "database_refused", cause: isQuiet ? undefined : messageOf(error) });
  }
}

async function restore(
  visible: VisibleSchema,
  manifest: KeptManifest,
  tables: Restored[],
  notes: Notes,
  postponer: Postponer,
  isTrial: boolean,
): Promise<Overruled[]> {
  const { connection } = visible;
  if (manifest.engine.postgres.length === 0) {
    return await restoreRows(connection, visible.catalog, tables, notes, isTrial);
  }
  const schema = new SchemaUndo(visible, manifest, tables, postponer);
  // Taking the schema back can rewrite a table, and so move its rows.
  const moved = tables.map(({ layout, rows }) => ({ layout, rows }));
  const overruled = await restoreRows(connection, await schema.beforeRows(), moved, notes, isTrial);
  await schema.afterRows();
  return overruled;
}

/** For a trial, `trial` is the manifest itself, in which the rows on reused keys are then counted. */
export function undoWork(
  { reverse, isBatch }: Reversal,
  isRehearsal: boolean,
  trial?: KeptManifest,
): Work & { overruled: Overruled[] } {
  const manifest = trial ?? readKept(reverse);
  const { postgres: redefinitions, inParts } = manifest.engine;
  let policy: UndoPolicy, checked: { copy: LoadedCopy; tables: Restored[] } | undefined;
  const work: ReturnType<typeof undoWork> = {
    changesSchema: redefinitions.length > 0,
    overruled: [],
    async prepare(visible, budget) {
      const { access, catalog, hidden } = visible;
      policy = new UndoPolicy(manifest, isBatch);
      const isHidden = (name: string): boolean => {
        const relation = catalog.find(name);
        const columns = manifest.tables.filter(({ after }) => after === name).flatMap(({ columns }) => columns);
        return !!relation &&
          (hidden.hasTable(relation) || columns.some(({ after }) => hidden.hasColumn(relation, after ?? "")));
      };
      if (!trial) {
        policy.checkAccess(access, isHidden);
        budget.allowRereading();
      }
      await checkSchema(visible, manifest);
      if (inParts) return;
      const length = Iterator.from(reverse.parts()).reduce((sum, part) => sum + part.length, 0);
      budget.reserve(bytesInMemory(manifest.tables, length));
      const [copy] = loadCopy(manifest, reverse);
      checked = {
        copy: copy!,
        tables: await asConflict(visible, !!trial, () => checkTables(visible, copy!, policy, !!trial)),
      };
    },
    async perform(visible, notes) {
      notes.writesOnce = true;
      work.overruled = [];
      const postponer = new Postponer(visible, isRehearsal ? notes.postponed : undefined);
      await asConflict(visible, !!trial, async () => {
        // A table with checks still pending cannot be altered.
        await visible.connection.execute("SET CONSTRAINTS ALL IMMEDIATE");
        for (const copy of checked ? [checked.copy] : loadCopy(manifest, reverse)) {
          const tables = checked?.tables ?? await checkTables(visible, copy, policy, !!trial);
          work.overruled.push(...await restore(visible, manifest, tables, notes, postponer, !!trial));
        }
      });
      notes.doubts = policy.doubts;
      for (const { table, column } of work.overruled) notes.warnings.push(warnOfOverruled(table, column));
    },
    check({ unseen, tables }) {
      policy.checkEffect(tables);
      // A cascade takes no notice of policies or privileges, and the server's counts include what it reached.
      const reached = unseen.find(({ table, counts }) =>
        counts.deleted > (tables.find(({ after }) => after === table.name)?.deleted ?? 0) ||
        (!table.traceable && counts.updated > 0)
      );
      if (reached) conflict({ kind: "rows_unreadable", name: reached.table.name });
    },
  };
  return work;
}
