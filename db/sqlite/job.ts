/** One method call of `Database` as plain data, so that it can cross to another process. */
import type { Access, Changed, Insertion, KeyRange, Limits, Query, Statements } from "../database.ts";

/** A copy crosses as its manifest. The job asks for its parts one by one. */
export type ChangeJob = (Statements | { manifest: string; isBatch?: boolean }) & { seed: string };

export type Job =
  & { access: Access; /** Whether the changed rows are wanted. */ keep?: boolean }
  & (
    | { op: "list"; offset: number; search?: string }
    | { op: "describe"; table: string }
    | { op: "query"; query: Query }
    | { op: "insert"; insertion: Insertion }
    | { op: "rehearse" | "apply"; change: ChangeJob }
    | { op: "keys"; range: KeyRange }
    | { op: "trace"; manifest: string }
  );

/** What a job can ask of whoever sent it. */
export interface JobHooks {
  keep(part: string): void;
  /** The next part of the copy to reverse. */
  nextPart(): string | undefined;
  /** Returns only if the change is to commit. */
  intend(changed: Changed): void | Promise<void>;
}

export interface Setup extends Limits {
  path: string;
  /** A file with this `application_id` is never served. */
  forbiddenApplicationId: number;
}
