/** What statements, an insert and an undo have in common: work that is done in a transaction, which then looks. */
import type { Manifest } from "../../change/manifest.ts";
import type { Words } from "../../change/statements.ts";
import type { Doubt } from "../../database.ts";
import type { Table } from "../catalog.ts";
import type { Text } from "../connection.ts";
import type { Postponed } from "../unrehearsed/postponer.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { type Budget, MAX_ROWS } from "./budget.ts";
import type { Counts } from "./counters.ts";
import type { Redefinition } from "./definitions.ts";
import type { Location } from "./conditions.ts";

export type Side = "old" | "new";

/** What the work tells about itself. None of it decides which rows count as changed. */
export class Notes {
  /** Where to look first. */
  readonly locations: Record<Side, Location[]> = { old: [], new: [] };
  /** The tables and views that the statements name, in order. */
  readonly direct = new Set<number>();
  readonly statements: Words[] = [];
  /** False once a statement may have set a column that it does not name, or one outside its own table. */
  assignsPlainly = true;
  /** The text of the statements and their parameters. */
  readonly texts: string[] = [];
  readonly warnings: string[] = [];
  doubts: Doubt[] = [];
  /** The statements that were left for the commit. */
  readonly postponed: Postponed[] = [];
  /** Whether a row that was written counts as updated even if its values are the same. */
  countsRewrites = false;
  /** Set if no row was written twice by the statements that returned `locations`. */
  writesOnce = false;

  /** Takes a row of a RETURNING list that ends with its location. */
  returned(side: Side, row: Text[]): void {
    if (this.locations[side].length < MAX_ROWS) this.locations[side].push(row.at(-1)!);
  }
}

/** A table with written rows that the role cannot see. */
export interface Unseen {
  table: Table;
  counts: Counts;
}

export interface Outcome {
  after: VisibleSchema;
  notes: Notes;
  writes: Map<number, Counts>;
  tables: Manifest["tables"];
  unseen: Unseen[];
  redefinitions: Redefinition[];
  /** Set if it does something to a big table that neither rows nor definitions show. */
  isDescribed?: boolean;
}

export interface Work {
  changesSchema: boolean;
  /** Checks that come first. Whatever they write and take back is not counted. */
  prepare?(visible: VisibleSchema, budget: Budget): Promise<void>;
  /** May be called again, after a rollback. */
  perform(visible: VisibleSchema, notes: Notes): Promise<void>;
  /** Throws if what the work did must not stand. */
  check(outcome: Outcome): void;
}
