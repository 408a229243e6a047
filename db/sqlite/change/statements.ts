/** Runs the statements of a change, the same way for the rehearsal and for the commit, and finds what they did. */
import { sizeOf } from "../../change/manifest.ts";
import type { Findings, Recorder } from "../../change/recorder.ts";
import { BEYOND_REACH, nothingChanged, positionOf } from "../../change/statements.ts";
import type { Statement, Statements } from "../../database.ts";
import { forbidden, Positioned } from "../../rejection.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { restrict } from "./batch.ts";
import type { Chance } from "./chance.ts";
import { record } from "./findings.ts";
import { checkKeyDefinitions, newlyBound, withSoundKeys } from "./integrity.ts";
import { readDirective, turnsKeysOff } from "./pragmas.ts";
import { type HandOver, handOvers } from "./rebuild.ts";
import { Execution, explainDangling, seenAs } from "./execution.ts";
import { compile } from "./compile.ts";
import { withoutTemporaries } from "./temporary.ts";

function runOne(run: Execution, statement: Statement, keysAreOff: boolean, handOver: HandOver | undefined): void {
  const { connection } = run.visible;
  const directive = readDirective(statement, keysAreOff);
  if (directive) return run.obey(directive);
  const created = run.visible.schema.tables.filter(({ name, kind }) =>
    kind === "virtual" && !run.log.before.find(name)
  );
  const compiled = compile(run.visible, statement, created.map(({ name }) => name));

  const work = (): void => void connection.prepare(compiled.sql).run(...compiled.values);
  const altered = compiled.schema?.altered;
  if (!altered || !(handOver || run.renamesAlone)) return run.execute(compiled, work);
  // Other tables, views and triggers must go on naming the table that is replaced, even while it is missing.
  const selfReferring = handOver === "to" &&
    run.visible.schema.foreignKeysOf(altered).some((key) => key.parent === key.table);
  connection.exec(`PRAGMA legacy_alter_table = ${run.renamesAlone || !selfReferring}`);
  try {
    run.execute(compiled, work);
  } finally {
    connection.exec("PRAGMA legacy_alter_table = OFF");
  }
}

/** `mayBeEmpty` lets a change through that changes nothing. */
export function runStatements(
  start: VisibleSchema,
  { statements: given, keys }: Statements,
  chance: Chance,
  recorder: Recorder,
  mayBeEmpty: boolean,
): Findings {
  const { connection, access, schema: before } = start;
  const statements = keys ? [restrict(start, given[0]!, keys)] : withoutTemporaries(given, before);
  const run = new Execution(start, chance);
  const replaced = handOvers(statements);
  const sound = turnsKeysOff(statements) ? withSoundKeys(connection, before) : undefined;
  for (const [index, statement] of statements.entries()) {
    try {
      runOne(run, statement, sound !== undefined, replaced.get(index));
    } catch (error) {
      throw new Positioned(positionOf(keys ? statements : given, index), error);
    }
  }
  const { log, concealed } = run;
  const now = log.schema === before ? start : seenAs(access, start, log.schema);
  const skipped = run.ignores ? log.skipped() : [];
  const { readsClock, usesSeed } = chance.run;
  const diffs = log.diffs(statements.some(({ kind }) => kind !== "sql") ? "all" : readsClock ? "with a time" : "none");
  if (usesSeed) recorder.parts = [];
  if (sound) {
    checkKeyDefinitions(connection, before, now.schema, sound);
    const dangling = [...run.dangling(diffs), ...newlyBound(connection, before, now.schema, diffs)];
    const advice =
      " While a table is rebuilt or foreign keys are off nothing cascades, so delete or update those rows in the change too.";
    if (dangling.length > 0) throw explainDangling(now, dangling, advice);
  } else run.checkDeferred(diffs);

  const findings = record(run.baseline, {
    now,
    diffs,
    concealed,
    uncounted: log.uncounted,
    definitions: log.definitions,
  }, recorder);
  const why = "by an IGNORE rule, which passes over a row that would break a constraint, or by a trigger";
  const skips = skipped.map(([table, count]) =>
    `${count} matching ${count === 1 ? "row" : "rows"} of ${table} would be skipped ${why}`
  );
  const writesStorage = run.reindexes || findings.uncounted.includes("sqlite_sequence");
  if (
    !mayBeEmpty && !writesStorage && findings.schema.length === 0 &&
    recorder.tables.every((table) => sizeOf(table) === 0)
  ) {
    const inserts = run.ignores && statements[0]!.kind === "sql"
      ? `No row matches, or every row was skipped ${why}`
      : undefined;
    throw nothingChanged(keys ? statements : given, skips[0] ?? inserts);
  }
  if ([...log.uncounted.keys()].some((name) => start.hidden.hasTable(name))) forbidden(BEYOND_REACH);
  const warnings = [...findings.warnings, ...run.warnings, ...skips.map((skip) => `${skip}.`)];
  return { ...findings, warnings, run: chance.run };
}
