/** Does a change in the open transaction, the same way for the rehearsal and for the commit. */
import { Recorder } from "../../change/recorder.ts";
import { markVariation } from "../../change/variation.ts";
import type { Changed, KeptCopy } from "../../database.ts";
import type { ChangeJob, JobHooks } from "../job.ts";
import { runUndo } from "../undo/undo.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { Chance } from "./chance.ts";
import { turnsKeysOff } from "./pragmas.ts";
import { runStatements } from "./statements.ts";

export function copyOf(manifest: string, { nextPart }: JobHooks): KeptCopy {
  return {
    manifest,
    *parts(): Generator<string> {
      for (let part; (part = nextPart()) !== undefined;) yield part;
    },
  };
}

/** Such a change runs with foreign keys off. */
export function checksKeysItself(change: ChangeJob): boolean {
  return "manifest" in change || turnsKeysOff(change.statements);
}

/** `file` tells the database from a later one at the same path. */
export function makeChange(
  visible: VisibleSchema,
  { op, change }: { op: "rehearse" | "apply"; change: ChangeJob },
  file: string,
  recorder: Recorder,
  hooks: JobHooks,
): Changed {
  const { connection } = visible;
  const chance = new Chance(connection, change.seed);
  const isRehearsal = op === "rehearse" && "statements" in change;
  if (isRehearsal) connection.exec("SAVEPOINT start");
  const findings = "statements" in change
    ? runStatements(visible, change, chance, recorder, !isRehearsal || change.keys !== undefined)
    : { ...runUndo(visible, { ...change, reverse: copyOf(change.manifest, hooks) }, recorder), run: chance.run };
  if (isRehearsal && recorder.parts) {
    const second = new Recorder();
    connection.exec("ROLLBACK TO start");
    try {
      runStatements(visible, change, new Chance(connection, `${change.seed} again`), second, true);
    } catch { /* With other random numbers it breaks a constraint. The commit will have these. */ }
    if (second.parts) {
      markVariation({ tables: recorder.tables, parts: recorder.parts }, { tables: second.tables, parts: second.parts });
    }
  }
  return recorder.finish({ ...findings, basis: [file, findings.basis] });
}
