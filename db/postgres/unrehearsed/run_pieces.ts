/** Runs a change that is not one transaction, once it is signed and on record. */
import { type Access, type Answer, type Failure, failure, type Statement } from "../../database.ts";
import { commit, LostCommit, settle } from "../change/commit.ts";
import type { Lease, Pool } from "../pool.ts";
import { Alone } from "./alone.ts";
import { atStatement, beginAsWritten, stepOf } from "./as_written.ts";
import { LONG_SECONDS } from "./description.ts";
import { type Piece, piecesOf } from "./pieces.ts";

const UNCHANGED = /, and nothing was changed| Nothing was changed\./g;

export interface Runner {
  access: Access;
  pool: Pool;
  /** Lends a connection for as long as the call goes on, and turns errors into answers. */
  run<T>(job: (lease: Lease) => Promise<T>, seconds?: number): Promise<Answer<T>>;
}

/** Clearing up goes on after a stop. Resolves to nothing if it failed. */
function afterwards<T>({ pool }: Runner, job: (lease: Lease) => Promise<T>): Promise<T | undefined> {
  return pool.lend(undefined, job, LONG_SECONDS).catch(() => undefined);
}

function unfinished({ message }: Failure, state: string): Failure {
  return failure("outcome_unknown", `${message.replace(UNCHANGED, "")} ${state}`);
}

async function runAlone(runner: Runner, all: Statement[], index: number, alone: Alone): Promise<Answer<unknown>> {
  const answer = await runner.run(
    ({ connection }) => atStatement(all, index, () => alone.run(connection)),
    LONG_SECONDS,
  );
  if (answer.ok) return answer;
  const isDone = await afterwards(runner, ({ connection }) => alone.clearUp(connection));
  if (isDone !== undefined) return isDone ? { ok: true, value: null } : answer;
  return unfinished(answer, "An invalid index may be left. Sending the change again removes it.");
}

async function runTogether(runner: Runner, all: Statement[], piece: Piece): Promise<Answer<unknown>> {
  const answer = await runner.run(async ({ connection }) => {
    const { transaction, finish } = await beginAsWritten(connection, runner.access, all, piece);
    await finish();
    return commit(connection, transaction);
  });
  return answer.ok && answer.value instanceof LostCommit ? settle(runner.pool, answer.value) : answer;
}

/** If all that has run so far is index builds, a failure drops those indexes, and so changes nothing. */
export async function runPieces(runner: Runner, all: Statement[]): Promise<Answer<null>> {
  const done: (Alone | undefined)[] = [];
  for (const piece of piecesOf(all)) {
    const [first, settings] = [piece.indexes[0]!, piece.settings.map((index) => stepOf(all[index]!))];
    const alone = piece.isAlone ? new Alone(runner.access, stepOf(all[first]!), settings) : undefined;
    const answer = await (alone ? runAlone(runner, all, first, alone) : runTogether(runner, all, piece));
    if (!answer.ok && piece.commits) {
      const earlier = done.length > 0 ? ", and so do the statements before it" : "";
      return unfinished(
        answer,
        `What statement ${first + 1} has committed stays${earlier}. Read the rows before you go on.`,
      );
    }
    if (answer.ok) {
      done.push(alone);
      continue;
    }
    const takeBack = async ({ connection }: Lease): Promise<true> => {
      for (const build of done) await build!.takeBack(connection);
      return true;
    };
    if (done.length === 0 || (done.every((one) => one?.isBuild) && await afterwards(runner, takeBack))) return answer;
    return unfinished(answer, `The statements before number ${first + 1} are committed and stay. Send only the rest.`);
  }
  return { ok: true, value: null };
}
