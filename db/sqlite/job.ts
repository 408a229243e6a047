/** One method call of `Database` as plain data, so that it can cross to another process. */
import type { Access, Changed, Insertion, Limits, Query, Statement } from "../database.ts";

/** A change is its statements, or the manifest of the copy to reverse. */
export interface ChangeJob {
  statements?: Statement[];
  manifest?: string;
}

export type Job =
  & { access: Access; /** Whether the changed rows are wanted. */ keep?: boolean }
  & (
    | { op: "list"; offset: number }
    | { op: "describe"; table: string }
    | { op: "query"; query: Query }
    | { op: "insert"; insertion: Insertion }
    | { op: "rehearse" } & ChangeJob
    | { op: "apply"; /** Absent for the owner's undo, which has no rehearsal. */ fingerprint?: string } & ChangeJob
  );

/** What a job can ask of whoever sent it. */
export interface JobHooks {
  keep(part: string): void;
  /** The next part of the copy to reverse. */
  nextPart(): string | undefined;
  /** Returns only if the change is to commit. */
  intend(changed: Changed): void;
}

export interface Setup extends Limits {
  path: string;
  /** A file with this `application_id` is never served. */
  forbiddenApplicationId: number;
}
