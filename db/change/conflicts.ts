/** The facts that stop an undo, and the sentence for each. */
import { Rejection } from "../rejection.ts";
import { type ColumnLayout, type Layout, nameOf } from "./manifest.ts";
import { nameColumn, nameRow } from "./names.ts";
import type { Cell } from "./parts.ts";

type InRow = { layout: Layout; row: Cell[] };
type InCell = InRow & { column: ColumnLayout };

/** A table that is kept from agents has no `name`. */
export type Conflict =
  | { kind: "schema_changed" | "name_taken" | "key_ambiguous" | "write_blocked" | "rows_unreadable"; name: string }
  | { kind: "object_added" | "object_differs" | "object_in_use"; type: string; name: string }
  | { kind: "type_in_use" | "sequence_unread" | "rows_lost"; name: string }
  | { kind: "cast_failed"; columns: string[] }
  | { kind: "trigger_added" | "key_handed_over" | "orphans_left" | "partition" }
  | { kind: "children_added"; name?: string; count: number }
  | { kind: "database_refused"; name?: string; cause?: string }
  | { kind: "row_gone" | "row_moved" | "row_added" | "key_taken" | "parent_gone" | "parent_added" | "parent_replaced" }
    & InRow
  | { kind: "cell_differs" | "value_added" | "value_too_wide" } & InCell;

function describe(fact: Conflict): string {
  const name = "name" in fact && fact.name !== undefined ? JSON.stringify(fact.name) : undefined;
  const row = "row" in fact ? nameRow(fact.layout, fact.row) : "";
  const column = "column" in fact ? nameColumn(fact.column) : "";
  switch (fact.kind) {
    case "schema_changed":
      return `The schema of ${name} has changed since`;
    case "name_taken":
      return `Something named ${name} exists again`;
    case "trigger_added":
      return "The schema's triggers have changed since";
    case "object_added":
      return `The ${fact.type} ${name} was added since, to something that the undo would drop`;
    case "object_differs":
      return `The ${fact.type} ${name} cannot be made as it was`;
    case "object_in_use":
      return `The ${fact.type} ${name} would have to be dropped, and other objects use it`;
    case "type_in_use":
      return `The type ${name} would have to be made again, and a table that holds it is too large or cannot be read whole`;
    case "sequence_unread":
      return `This server's role cannot tell how far the sequence ${name} had counted`;
    case "cast_failed":
      return `A value cannot be converted back to the old type of ${fact.columns.join(" or ")}`;
    case "partition":
      return "An undo cannot make or drop partitions";
    case "row_gone":
      return `${row} was changed or removed since: no row has that key now`;
    case "row_moved":
      return `${row} seems to be another row now. Its table has no key, and VACUUM can renumber such rows`;
    case "cell_differs":
      return `${row} was changed or removed since: ${column} holds another value now`;
    case "row_added":
      return `${row} was added since, to a table that the undo would drop`;
    case "value_added":
      return `${row} has since been given a value in ${column}, which the undo would drop`;
    case "value_too_wide":
      return `${row} has since been given a value in ${column}, which its old type cannot hold`;
    case "key_taken":
      return `A kept row conflicts with what ${
        JSON.stringify(nameOf(fact.layout))
      } holds now: the key of ${row} is taken`;
    case "key_ambiguous":
      return `Several rows of ${name} now have the key of one kept row`;
    case "key_handed_over":
      return "The change gave a key to another row, and later rows point at it. They would belong to a stranger";
    case "parent_gone":
      return `${row} is gone, so a restored row's foreign key would point at nothing`;
    case "parent_added":
      return `${row} was added since, and the restored rows would belong to that stranger`;
    case "parent_replaced":
      return `${row} is another row now, and the restored rows would belong to that stranger`;
    case "children_added":
      return `The foreign key of ${fact.count} later rows of ${
        name ?? "another table"
      } would point at nothing. Undo any later change first`;
    case "orphans_left":
      return "It would leave rows whose foreign key points at nothing. Undo any later change first";
    case "rows_unreadable":
      return `It would remove or alter rows of ${name} that cannot be checked`;
    case "rows_lost":
      return `A trigger would delete rows of ${name} that the change did not add`;
    case "write_blocked":
      return `A trigger or policy of ${name} keeps rows from going back`;
    case "database_refused":
      return `A kept row conflicts with what ${name ?? "the database"} holds now: ${
        fact.cause ?? "a constraint or trigger refuses it"
      }`;
  }
}

export class UndoConflict extends Rejection {
  constructor(readonly fact: Conflict) {
    super("undo_conflict", `${describe(fact)}. An undo never overwrites later work, so nothing was changed.`);
  }
}

export function conflict(fact: Conflict): never {
  throw new UndoConflict(fact);
}

/** Why a change whose undo was tried cannot be undone. It goes on record, so it quotes no stored value. */
export function whyIrreversible(fact: Conflict): string {
  const cause = "layout" in fact
    ? `a row of ${nameOf(fact.layout)} would not go back (${fact.kind.replaceAll("_", " ")})`
    : fact.kind === "database_refused"
    ? fact.cause ?? "a constraint or trigger refuses it"
    : describe(fact).replace(/^./, (first) => first.toLowerCase());
  return `An undo was tried and failed: ${cause}.`;
}

export function warnOfOverruled(table: string, column: string): string {
  return `A trigger sets ${table}.${column}, so it does not go back to its old value.`;
}
