/**
 * What an undo does about the things that have happened since its change. An engine finds the facts and writes the
 * rows. Whether a fact stops the undo, needs the human's word or is only told is decided here.
 */
import type { Access, Doubt } from "../database.ts";
import { Rejection } from "../rejection.ts";
import { conflict } from "./conflicts.ts";
import { type ColumnLayout, type Layout, type Manifest, nameOf, sizeOf } from "./manifest.ts";
import { nameRow, shorten } from "./names.ts";
import { isAsKept } from "./parents.ts";
import type { Cell, RowChange } from "./parts.ts";
import { BEYOND_REACH, requireScope } from "./statements.ts";
import { isSince, isTimeOfRun, timeIn } from "./times.ts";

const MAX_DOUBTS = 10;
/** Values that different rows share too often to tell anything. */
const COMMON = new Set(["0", "1", "0.0", '""', "true", "false"]);
const NAME_LIKE = /name|title|email|login|label/i;

/** What the catalog says about a table as it is now. */
export interface TableFacts {
  /** Its key comes from a sequence, AUTOINCREMENT or a random default, and so is not handed out twice. */
  keyIsFresh: boolean;
  /** The columns that a trigger of the table writes by itself when a row is updated. */
  stamped?: Set<string>;
  /** Whether some row is just as the change left this one. Asked where the key is a row id, which VACUUM can move. */
  holds?(row: Cell[]): boolean;
}

export class UndoPolicy {
  readonly #doubts = new Map<string, Doubt>();
  #more = 0;

  constructor(private readonly manifest: Manifest, private readonly isBatch?: boolean) {}

  get doubts(): Doubt[] {
    const text = `${this.#more} more rows are in the same doubt.`;
    return [...this.#doubts.values(), ...this.#more > 0 ? [{ id: text, text, isGrave: true }] : []];
  }

  /** An undo needs the scopes of the change that it amounts to, and cannot reach what has been hidden since. */
  checkAccess(access: Access, isHidden: (table: string) => boolean): void {
    const { tables, schema } = this.manifest;
    for (const scope of ["db:read", "db:write", ...schema.length > 0 ? ["db:schema"] : []]) requireScope(access, scope);
    if ([...tables.filter((table) => sizeOf(table) > 0), ...schema].some((item) => isHidden(nameOf(item)))) {
      throw new Rejection("not_permitted", BEYOND_REACH);
    }
  }

  /**
   * Takes the definitions of a table's triggers, as the change left them and as they are now. A new one would either
   * never hear of the restored rows, or do what the first page could not tell.
   */
  checkTriggers(then: string[], now: string[]): void {
    if (!new Set(now).isSubsetOf(new Set(then))) conflict({ kind: "trigger_added" });
  }

  /** Takes what the undo has done. Where triggers fire, they must not remove rows that came after the change. */
  checkEffect(effect: Manifest["tables"]): void {
    const { tables, schema } = this.manifest;
    const growth = (list: Manifest["tables"], name: string): number =>
      list.reduce((sum, table) => sum + (nameOf(table) === name ? table.inserted - table.deleted : 0), 0);
    for (const name of schema.length > 0 ? [] : effect.map(nameOf)) {
      if (growth(effect, name) + Math.max(0, growth(tables, name)) < 0) conflict({ kind: "rows_lost", name });
    }
  }

  /** The positions of the cells that hold a later time where the change left the time of its run. */
  laterTimes({ columns }: Layout, { after }: RowChange, now: Cell[]): number[] {
    const { run } = this.manifest;
    return [...columns.keys()].filter((i) => {
      const [left, found] = after![i] === now[i] ? [] : [timeIn(after![i]!), timeIn(now[i]!)];
      return left?.hasClock && found && isSince(found, run?.start ?? 0) && (!run || isTimeOfRun(left, run));
    });
  }

  /**
   * Takes a row that the change wrote and that is gone or differs now. Returns the positions of the cells that are to
   * stay as they are, or "leave" if the whole row is.
   */
  checkRow(layout: Layout, change: RowChange, now: Cell[] | undefined, table: TableFacts): number[] | "leave" {
    const { before, after } = change as RowChange & { after: Cell[] };
    // What triggers and cascades did for one row of a batch cannot be told from what they did for the others.
    const [only, other] = this.manifest.tables.filter((table) => sizeOf(table) > 0);
    const mayLeave = this.isBatch && !other && only!.updated === sizeOf(only!);
    if (!now) return mayLeave ? "leave" : conflict({ kind: "row_gone", layout, row: after });
    // The trigger may be another table's, as when each new comment touches its post.
    const isStamp = ({ after, byTrigger }: ColumnLayout): boolean =>
      !!(table.stamped?.has(after!) || before && byTrigger);
    const stamps = this.laterTimes(layout, change, now).filter((i) => isStamp(layout.columns[i]!));
    const differing = [...layout.columns.entries()]
      .filter(([i, { implicit, after: name }]) =>
        !implicit && name !== undefined && now[i] !== after[i] && !stamps.includes(i)
      );
    // A row or a column that the undo takes away must hold nothing but what the change put there.
    const [, column] =
      differing.find(([i, column]) => !before || column.before === undefined || before[i] !== after[i]) ?? [];
    if (column && mayLeave) return "leave";
    if (column) conflict({ kind: "cell_differs", layout, row: after, column });
    if (differing.length === 0 || table.keyIsFresh) return stamps;
    const changed = differing.map(([i]) => i);
    const hasRowId = layout.key.every((i) => layout.columns[i]!.implicit);
    if (hasRowId && table.holds?.(after)) return conflict({ kind: "row_moved", layout, row: after });
    // Another row may well hold what the change wrote, such as a status, but hardly a name.
    const telling = tellingColumns(layout, after, changed)
      .filter((i) => before![i] === after[i] || NAME_LIKE.test(nameOf(layout.columns[i]!)));
    // The cells that the change wrote still match, so it takes more to doubt this row than a parent.
    const isGrave = hasRowId ||
      changed.filter((i) => telling.includes(i) && isName(layout, after, telling, i)).length > 0 &&
        changed.length > telling.length / 2;
    this.#doubt(layout, changed, after, now, isGrave);
    return stamps;
  }

  /** Takes a row that restored rows will point at, as the copy has it and as it is now. */
  checkParent(layout: Layout, then: Cell[], now: Cell[], { keyIsFresh }: TableFacts): void {
    const changed = [...then.keys()].filter((i) => !isAsKept(then[i]!, now[i]!, this.manifest.version));
    const telling = tellingColumns(layout, then, changed);
    const edited = telling.filter((i) => changed.includes(i));
    const isRenamed = edited.some((i) => isName(layout, then, telling, i));
    if (isRenamed && edited.length === telling.length && edited.length > 1) {
      conflict({ kind: "parent_replaced", layout, row: then });
    }
    const isGrave = keyIsFresh
      ? isRenamed && edited.length > telling.length / 2
      : isRenamed || edited.length > Math.max(1, telling.length * 2 / 3);
    if (isGrave || (changed.length > 0 && !keyIsFresh)) this.#doubt(layout, changed, then, now, isGrave);
  }

  /** For restored rows whose parents could not be read, in whole or in part, then or now. */
  parentUnreadable(child: Layout): void {
    const text = `The rows that the restored rows of ${nameOf(child)} point at cannot be checked, because this ` +
      "server cannot read all of them. Another row may have taken such a key since.";
    this.#doubts.set(text, { id: text, text, isGrave: false });
  }

  /** Whether two rows are the same is a guess, so it decides only whether the owner has to accept the difference or is just told of it. */
  #doubt(layout: Layout, changed: number[], then: Cell[], now: Cell[], isGrave: boolean): void {
    const shown = changed.filter((i) => !layout.columns[i]!.hidden).slice(0, 4)
      .map((i) => `${nameOf(layout.columns[i]!)} was ${shorten(then[i]!)} and is ${shorten(now[i]!)}`);
    const values = shown.join("; ") || "a column that is kept from agents differs";
    const row = nameRow(layout, then);
    const text = isGrave
      ? `${row} was edited, or is another row under the same key: ${values}.`
      : `Rows of ${nameOf(layout)} were edited since, and keep those edits. In ${row}: ${values}.`;
    // A counter that goes on moving makes no new doubt, but another name does.
    const names = changed.filter((i) => now[i]!.startsWith('"') && !timeIn(now[i]!)).map((i) => now[i]);
    const id = isGrave ? `${row} ${names}` : `${nameOf(layout)} ${changed}`;
    if (this.#doubts.size < MAX_DOUBTS) this.#doubts.getOrInsert(id, { id, text, isGrave });
    else if (isGrave) this.#more++;
  }
}

/** The columns outside the key that say something about which row this is. */
function tellingColumns({ key, columns }: Layout, then: Cell[], changed: number[]): number[] {
  return [...then.keys()].filter((i) =>
    !key.includes(i) && !columns[i]!.implicit && then[i] !== "null" && (changed.includes(i) || !COMMON.has(then[i]!))
  );
}

/** The first column such as `name` or `email`, or else the first text. */
function isName({ columns }: Layout, then: Cell[], telling: number[], position: number): boolean {
  const texts = telling.filter((i) => then[i]!.startsWith('"') && !timeIn(then[i]!));
  return position === (texts.find((i) => NAME_LIKE.test(nameOf(columns[i]!))) ?? texts[0]);
}
