/** The work of a list of statements. */
import { sizeOf } from "../../change/manifest.ts";
import { isFromScript } from "../../change/script.ts";
import { nothingChanged, positionOf } from "../../change/statements.ts";
import type { Statements } from "../../database.ts";
import { Positioned } from "../../rejection.ts";
import { Disconnected, type Step } from "../connection.ts";
import type { Guard } from "../guard.ts";
import { asOwner } from "../owner_role.ts";
import { warnOfHiddenRows } from "../row_security.ts";
import { Postponer } from "../unrehearsed/postponer.ts";
import { restrict } from "./batch.ts";
import { assignsPlainly, compile } from "./compile.ts";
import { checkTypeIsOpen } from "./held_types.ts";
import { classify } from "./kinds.ts";
import { checkSize, checkStaysInside } from "./preflight.ts";
import { readSetting, ScriptSettings } from "./script_settings.ts";
import type { Work } from "./work.ts";

const POLICY = " Row-level security may hide rows from this server's role.";

/** Only a rehearsal is refused for changing nothing. At the commit that is a difference like any other. */
export function statementsWork({ statements, keys }: Statements, guard: Guard, isRehearsal: boolean): Work {
  const kinds = statements.map((statement) => classify(statement).kind);
  const hasSchemaChange = kinds.includes("schema");
  const hints = kinds.every((kind) => kind === "rows");
  const [only] = statements.length === 1 && hints && !keys ? statements : [];
  let mayBeHidden = false;
  const positioned = (index: number) => (error: unknown): never => {
    throw error instanceof Disconnected ? error : new Positioned(positionOf(statements, index), error);
  };
  return {
    changesSchema: hasSchemaChange,
    async prepare(visible) {
      if (!isRehearsal || !only) return;
      await compile(visible, only, guard, false).then((compiled) => checkSize(visible, compiled)).catch(positioned(0));
    },
    async perform(visible, notes) {
      notes.countsRewrites = statements[0]?.kind !== "sql";
      notes.writesOnce = statements.length === 1;
      const settings = new ScriptSettings();
      const postponer = new Postponer(visible, isRehearsal && hasSchemaChange ? notes.postponed : undefined, settings);
      for (const [index, given] of statements.entries()) {
        if (given.kind === "sql" && kinds[index] === "setting") {
          settings.note(readSetting(given.sql)!);
          await visible.connection.run(settings.around([])).catch(positioned(index));
          continue;
        }
        try {
          const compiled = await compile(
            visible,
            keys ? await restrict(visible, given, keys) : given,
            guard,
            hints,
          );
          const { sql, values, words, target, returns, warnings = [] } = compiled;
          if (target) notes.direct.add(target.root);
          mayBeHidden ||= target !== undefined && !hasSchemaChange && (await visible.catalog.table(target)).rowSecurity;
          await checkTypeIsOpen(visible, words);
          await checkStaysInside(visible, compiled);
          const isBackfill = kinds[index] === "rows" && (hasSchemaChange || isFromScript(given));
          const unseen = isBackfill ? await warnOfHiddenRows(visible.connection, words) : [];
          const step: Step = { sql, values, onRow: returns && ((row) => notes.returned(returns, row)) };
          await postponer.run(step, (step) => kinds[index] === "schema" ? asOwner(visible, step) : [step]);
          notes.statements.push(words);
          notes.assignsPlainly &&= assignsPlainly(compiled);
          notes.texts.push(sql, ...values.filter((value) => value !== null && value.length < 30) as string[]);
          notes.warnings.push(...warnings, ...unseen.filter((text) => !notes.warnings.includes(text)));
        } catch (error) {
          positioned(index)(error);
        }
      }
    },
    check({ tables, unseen, redefinitions, notes, after, isDescribed }) {
      if (!isRehearsal || keys || isDescribed || tables.some(sizeOf) || unseen.length + redefinitions.length > 0) {
        return;
      }
      const skips = notes.statements.some((words) => words.includes("nothing")) ||
        [...notes.direct].some((oid) => after.catalog.get(oid)?.hasRules);
      const refusal = nothingChanged(
        statements,
        skips ? "No row matches, or every row was skipped by ON CONFLICT or a rule" : undefined,
      );
      throw mayBeHidden ? Object.assign(refusal, { message: refusal.message + POLICY }) : refusal;
    },
  };
}
