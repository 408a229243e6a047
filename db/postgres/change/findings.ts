/** Records what a change did, with all that its undo and its commit will need. Statements, inserts and undos all end here. */
import { KEPT_VERSION, sizeOf } from "../../change/manifest.ts";
import { readHeader } from "../../change/parts.ts";
import { Recorder } from "../../change/recorder.ts";
import { BEYOND_REACH } from "../../change/statements.ts";
import { markVariation, newCells } from "../../change/variation.ts";
import type { Changed } from "../../database.ts";
import { forbidden } from "../../rejection.ts";
import { causeOf, isCollision, isRefusal } from "../errors.ts";
import { isPlain, judgeBlindSpots, tryUndo } from "../undo/trial.ts";
import { bytesInMemory, MAX_BYTES } from "./budget.ts";
import { isDescribed } from "../unrehearsed/described.ts";
import { schemaChangeOf } from "./definitions.ts";
import type { Extras } from "./layout.ts";
import { type Observation, observe } from "./observe.ts";
import { type Found, recordRows } from "./outcome.ts";
import { Notes, type Work } from "./work.ts";

/** Up to this size, the undo of a reviewed change is always tried. */
const [FEW_ROWS, FEW_BYTES] = [500, 8_000_000];
const TOO_LARGE_TO_UNDO = "Its undo would hold over 250 MB of rows at once. With batch_rows it can be undone.";
/** One word that could be a uuid, a hash or random bytes. */
const MAY_BE_RANDOM = /(?=[\w+/=$.-]*[a-zA-Z])(?=[\w+/=$.-]*\d)[\w+/=$.-]{6,}|[\w+/=$.-]{12,}/;

export interface Purpose {
  /** A rehearsal is rolled back, a commit repeats one, and an insert has none. */
  kind: "rehearsal" | "commit" | "insert";
  seed: string;
  /** For the commit of a described change, its work without what was postponed. */
  rehearsed?: Work;
}

/** A guess. If it misses, a value that differs by nature is taken for one that must not. */
function mayVary({ run, notes }: Observation, { diffs }: Found, recorder: Recorder): boolean {
  if (run.usesSeed || Object.keys(run.sequences!).length > 0) return true;
  const mayCall = notes.statements.some((words) => words.includes("(")) ||
    diffs.some(({ is }) => is?.triggers.length || is?.hasRules || is?.columns.some(({ expression }) => expression));
  return mayCall &&
    recorder.samples.some((part) =>
      newCells(recorder.tables[readHeader(part).table]!, part).some(([, cell]) => MAY_BE_RANDOM.test(cell))
    );
}

/** Runs the work again on the same snapshot, with another seed. */
async function findVariation(
  first: Observation,
  work: Work,
  { seed }: Purpose,
  recorder: Recorder,
  parts: string[],
): Promise<void> {
  await first.before.connection.execute("ROLLBACK TO start");
  const again: string[] = [];
  const second = new Recorder((part) => first.budget.spend(again[again.push(part) - 1]!.length));
  try {
    await recordRows(await observe(first, work, new Notes(), `${seed} again`), second);
  } catch (error) {
    // With other random numbers it breaks a constraint. The commit will have the first ones.
    if (first.run.usesSeed && isRefusal(causeOf(error)) && !isCollision(error)) return;
    throw error;
  }
  markVariation({ tables: recorder.tables, parts }, { tables: second.tables, parts: again });
}

/** `partsOf` gives the recorder's parts again. */
export async function record(
  observation: Observation,
  work: Work,
  purpose: Purpose,
  recorder: Recorder,
  partsOf: () => Promise<string[]>,
): Promise<Changed> {
  const { before, after, notes, writes, redefinitions, run } = observation;
  const hosts = redefinitions.flatMap(({ before: was }) => before.catalog.get(was?.host ?? 0) ?? []);
  if (hosts.some((host) => before.hidden.hasTable(host))) forbidden(BEYOND_REACH);
  const found = await recordRows(observation, recorder);
  const { diffs, unseen } = found;
  work.check({
    after,
    notes,
    writes,
    tables: recorder.tables,
    unseen,
    redefinitions,
    isDescribed: isDescribed(observation),
  });

  const plain = await isPlain(observation, diffs);
  const isOneTable = diffs.length === 1 && diffs[0]!.is?.foreignKeys.every(({ table, parent }) => table !== parent);
  const inParts = plain &&
    diffs.every(({ layout }) =>
      layout.updated === sizeOf(layout) && layout.keyed || (isOneTable && layout.deleted === sizeOf(layout))
    );
  const engine: Extras = { postgres: redefinitions, inParts: inParts || undefined };
  const verdict = judgeBlindSpots(observation, found);
  if (!inParts && bytesInMemory(recorder.tables, recorder.bytes) > MAX_BYTES) {
    verdict.irreversible ??= TOO_LARGE_TO_UNDO;
  }
  // Only trying the undo counts the rows that point at a key which went from one row to another.
  const mayReuseKeys = diffs.some(({ layout, is }) =>
    layout.deleted > 0 && layout.deleted < sizeOf(layout) && is?.foreignKeys.some(({ parent }) => parent === is.oid)
  );
  const isSmall = recorder.tables.reduce((sum, table) => sum + sizeOf(table), 0) <= FEW_ROWS &&
    recorder.bytes <= FEW_BYTES;
  const needsTrial = mayReuseKeys || { rehearsal: isSmall || !plain, insert: !plain, commit: false }[purpose.kind];
  if (needsTrial && !verdict.irreversible && diffs.length + redefinitions.length > 0) {
    const manifest = { version: KEPT_VERSION, run, tables: recorder.tables, schema: [], engine };
    const tried = await tryUndo(observation, found, manifest, await partsOf());
    verdict.irreversible = tried.irreversible;
    if (!tried.irreversible) verdict.warnings.push(...tried.warnings);
  }
  if (purpose.kind === "rehearsal" && mayVary(observation, found, recorder)) {
    await findVariation(observation, work, purpose, recorder, await partsOf());
  }
  return recorder.finish({
    run,
    schema: redefinitions.map(schemaChangeOf),
    uncounted: unseen.map(({ table }) => table.name),
    broken: [],
    engine,
    basis: [
      observation.database,
      diffs.map(({ was }) => was && [was.oid, was.columns.map(({ definition }) => definition), was.triggers]),
    ],
    irreversible: verdict.irreversible,
    warnings: [...new Set([...notes.warnings, ...verdict.warnings])],
    doubts: notes.doubts,
  });
}
