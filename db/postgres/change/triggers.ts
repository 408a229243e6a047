/**
 * Privileges do not bind a trigger's OLD and NEW, a function that runs as its owner, a rule or a cascade. Each could
 * copy a hidden value into view, so while something is hidden a change may fire only what evidently reads none.
 */
import type { RowKind } from "../../change/manifest.ts";
import { BEYOND_REACH, type Words } from "../../change/statements.ts";
import { forbidden } from "../../rejection.ts";
import type { Table, Trigger } from "../catalog.ts";
import { restricts } from "../hidden.ts";
import { wordsOf } from "../sql_text.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import type { Counts } from "./counters.ts";
import { routinesCalledBy } from "./routines.ts";

const EVENTS: [RowKind, number][] = [["inserted", 4], ["deleted", 8], ["updated", 16]];
/** Compiled functions that read only the columns which the trigger names. */
const READ_THEIR_ARGUMENTS = /^(moddatetime|tsvector_update_trigger(_column)?|suppress_redundant_updates_trigger)$/;

/** A view has no counts, and any of its triggers may have fired. */
export function firedTriggers(table: Table, counts: Counts | undefined): Trigger[] {
  return table.triggers.filter(({ type }) =>
    table.kind === "view" || EVENTS.some(([kind, bit]) => type & bit && counts?.[kind])
  );
}

/** Whether OLD and NEW are used only for a column that is not hidden, to be returned, or to be compared. */
function readsOnlyShownColumns(words: Words, hidden: string[]): boolean {
  const text = words.join(" ").replace(
    /\b(row \( )?(new|old)( \. \*)?( \))? is (not )?distinct from (row \( )?(new|old)( \. \*)?/g,
    "",
  )
    .replace(/\breturn (coalesce \( (new|old) , (new|old) \)|new|old) ;/g, "");
  return !/(^| )(new|old)( \. \*|(?! \.)( |$))/.test(text) && !hidden.some((name) => words.includes(name));
}

/** For SQL that privileges do not bind. A table with hidden columns may be written by column, and not read. */
function reachesHidden({ catalog, hidden }: VisibleSchema, words: Words): boolean {
  const names = new Set(words);
  return catalog.relations.filter(({ bareName }) => names.has(bareName)).some((relation) => {
    const columns = hidden.columnsOf(relation);
    const isOnlyWritten = (at: number): boolean =>
      words[at + 1] === "set" || (words[at + 1] === "(" && words.slice(at - 3, at).includes("into")) ||
      (words[at + 1] === "." && words[at + 2] !== "*");
    const isRead = words.some((word, at) => word === relation.bareName && !isOnlyWritten(at)) || names.has("returning");
    return hidden.hasTable(relation) || (columns.length > 0 && (isRead || columns.some((name) => names.has(name))));
  });
}

async function isHarmless(
  visible: VisibleSchema,
  table: Table,
  trigger: Trigger,
  runsAsOwner: boolean,
): Promise<boolean> {
  const hidden = visible.hidden.columnsOf(table);
  const head = wordsOf(trigger.sql.replaceAll("'", " "));
  if (hidden.some((name) => head.includes(name)) || (hidden.length > 0 && head.includes("referencing"))) return false;
  const isUnbound = runsAsOwner || trigger.isDefiner;
  if (!trigger.isReadable) return READ_THEIR_ARGUMENTS.test(trigger.function) || (hidden.length === 0 && !isUnbound);
  const words = wordsOf(trigger.body);
  if (hidden.length > 0 && !readsOnlyShownColumns(words, hidden)) return false;
  const called = await routinesCalledBy(visible.connection, [words]);
  if (!isUnbound && !called.some(({ isDefiner }) => isDefiner)) return true;
  return [words, ...called.map((routine) => routine.words)]
    .every((words) => !words.includes("execute") && !reachesHidden(visible, words));
}

export async function checkHidden(visible: VisibleSchema, tables: Table[], writes: Map<number, Counts>): Promise<void> {
  const { access, hidden } = visible;
  for (const table of restricts(access) ? tables : []) {
    const counts = writes.get(table.oid);
    const cascades = table.foreignKeys.filter(({ table: child, parent, onDelete, onUpdate }) =>
      child === table.oid &&
      ((/[cnd]/.test(onDelete) && writes.get(parent)?.deleted) ||
        (/[cnd]/.test(onUpdate) && writes.get(parent)?.updated))
    );
    const names = hidden.columnsOf(table);
    const overwritesHidden = counts?.updated &&
      cascades.some(({ columns }) => columns.some((name) => names.includes(name)));
    if (overwritesHidden || (table.hasRules && table.kind === "table" && names.length > 0)) forbidden(BEYOND_REACH);
    for (const trigger of firedTriggers(table, counts)) {
      // A cascade runs as the owner of the table, and so do the triggers that it fires.
      if (access.trusted?.includes(trigger.name) || await isHarmless(visible, table, trigger, cascades.length > 0)) {
        continue;
      }
      forbidden(
        `${BEYOND_REACH} A trigger may read it. If that one shows nothing, the owner can list it under \`trusted\`.`,
      );
    }
  }
}
