/** Chooses how a change is checked and run: rehearsed, described or as written. The commit goes the way that was shown. */
import type { Access, Change, Changed, Statement } from "../database.ts";
import { Positioned, Unrehearsable } from "../rejection.ts";
import { statementsWork } from "./change/statements.ts";
import { makeChange } from "./change/transaction.ts";
import type { Work } from "./change/work.ts";
import { RESET, ServerError } from "./connection.ts";
import { causeOf } from "./errors.ts";
import type { Guard } from "./guard.ts";
import type { Lease } from "./pool.ts";
import { undoWork } from "./undo/undo.ts";
import { beginAsWritten, checkRehearsable, describeAsWritten, lacksAdmin } from "./unrehearsed/as_written.ts";
import { describeConcurrent, indexesOf, isOnlyConcurrent, reverseIndexes } from "./unrehearsed/concurrent.ts";
import { piecesOf } from "./unrehearsed/pieces.ts";

const UNCOMMITTED_ENUM_VALUE = "55P04";

export interface Job {
  lease: Lease;
  access: Access;
  guard: Guard;
  keep?: (part: string) => void;
}

/** A change that is ready to go on record. */
export interface Begun {
  changed: Changed;
  /** The open transaction. A change that runs `inPieces` has none yet. */
  transaction?: string;
  /** What may run only once it is on record, since a rollback need not take it back. */
  finish?(): Promise<void>;
}

/** A change in batches has none here, since it is always rehearsed. */
function statementsOf(change: Change): Statement[] {
  return "reverse" in change ? reverseIndexes(indexesOf(change.reverse)) : change.keys ? [] : change.statements;
}

/** The statements, if the commit is not one transaction. */
export function inPieces(change: Change): Statement[] | undefined {
  const statements = statementsOf(change);
  const isSplit = change.shown === "as_written" && piecesOf(statements).some(({ isAlone }, i) => isAlone || i > 0);
  return isSplit || isOnlyConcurrent(statements) ? statements : undefined;
}

function describeIndexes({ lease, access, guard }: Job, change: Change): Promise<Changed> {
  const undone = "reverse" in change ? indexesOf(change.reverse) : [];
  return describeConcurrent(lease.connection, access, guard, statementsOf(change), undone);
}

function workOf(change: Change, guard: Guard, isRehearsal: boolean): Work {
  return "reverse" in change ? undoWork(change, isRehearsal) : statementsWork(change, guard, isRehearsal);
}

export async function rehearseChange(job: Job, change: Change): Promise<Changed> {
  const { lease, lease: { connection }, access, guard, keep } = job;
  const statements = statementsOf(change);
  if (isOnlyConcurrent(statements)) return await describeIndexes(job, change);
  let hasKept = false;
  try {
    checkRehearsable(statements);
    const purpose = { kind: "rehearsal" as const, seed: change.seed };
    const noted = (part: string): void => (hasKept = true, keep?.(part));
    return (await makeChange(lease, access, workOf(change, guard, true), purpose, noted)).changed;
  } catch (error) {
    const cause = causeOf(error);
    const isBeyond = cause instanceof Unrehearsable ||
      (cause instanceof ServerError && cause.code === UNCOMMITTED_ENUM_VALUE);
    if (!isBeyond || hasKept || !statements.some(({ kind }) => kind === "sql")) throw error;
    if (!access.scopes.includes("db:admin")) {
      const refusal = lacksAdmin(access, cause.message.replace(/\.?$/, "."));
      throw error instanceof Positioned ? new Positioned(error.position, refusal) : refusal;
    }
    await connection.run(RESET);
    return await describeAsWritten(connection, access, statements);
  }
}

export async function beginCommit(job: Job, change: Change): Promise<Begun> {
  const { lease, lease: { connection }, access, guard, keep } = job;
  const statements = statementsOf(change);
  if (isOnlyConcurrent(statements)) return { changed: await describeIndexes(job, change) };
  if (change.shown !== "as_written") {
    const rehearsed = change.shown && workOf(change, guard, true);
    const purpose = { kind: "commit" as const, seed: change.seed, rehearsed };
    return await makeChange(lease, access, workOf(change, guard, false), purpose, keep);
  }
  return inPieces(change)
    ? { changed: await describeAsWritten(connection, access, statements) }
    : await beginAsWritten(connection, access, statements, piecesOf(statements)[0]!);
}
