/** What statements, an insert and an undo have in common: work that is done in a transaction, which then looks. */
import type { Words } from "../../change/computed.ts";
import type { Text } from "../connection.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import type { Outcome } from "./outcome.ts";
import { placeOf } from "./rows.ts";

export type Side = "old" | "new";

/** What the work tells about itself. None of it decides which rows count as changed. */
export class Notes {
  /** Places at which to look first. */
  readonly places: Record<Side, string[]> = { old: [], new: [] };
  /** The tables that the statements name, in order. */
  readonly direct = new Set<number>();
  readonly statements: Words[] = [];
  readonly warnings: string[] = [];
  doubts: string[] = [];
  /** Whether a row that was written counts as updated even if its values are the same. */
  countsRewrites = false;

  /** `isTrial` is for the undo that a change tries at once, and takes back. */
  constructor(readonly isTrial: boolean = false) {}

  /** Takes a row of a RETURNING list that ends with tableoid and ctid. */
  returned(side: Side, row: Text[]): void {
    if (this.places[side].length < MAX_HINTS) this.places[side].push(placeOf(row.slice(-2)));
  }
}

const MAX_HINTS = 1_000_000;

export interface Work {
  changesSchema: boolean;
  /** Whether a human is told that the copy can be put back, so that this is always worth trying first. */
  isReviewed: boolean;
  /** May be called again, in a new transaction. */
  perform(visible: VisibleSchema, notes: Notes): Promise<void>;
  /** Throws if what the work did must not stand. */
  check(outcome: Outcome): void;
}
