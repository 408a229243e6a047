/** The work of a list of statements. */
import { nothingChanged, positionOf } from "../../change/statements.ts";
import type { Statement } from "../../database.ts";
import { Positioned } from "../../rejection.ts";
import { Disconnected } from "../connection.ts";
import type { Guard } from "../guard.ts";
import { changesSchema, compile } from "./compile.ts";
import type { Work } from "./work.ts";

/** `confirmed` lets an empty effect through, to be refused as one that differs from the rehearsal's. */
export function statements(list: Statement[], guard: Guard, confirmed: boolean): Work {
  const hasSchemaChange = list.some(changesSchema);
  return {
    changesSchema: hasSchemaChange,
    isReviewed: true,
    async perform(visible, notes) {
      notes.countsRewrites = list[0]?.kind !== "sql";
      for (const [index, statement] of list.entries()) {
        try {
          const compiled = await compile(visible, statement, guard, !hasSchemaChange);
          const { sql, values, words, target, returns, warnings = [] } = compiled;
          await visible.connection.run([{ sql, values, onRow: returns && ((row) => notes.returned(returns, row)) }]);
          if (target) notes.direct.add(target.root);
          notes.statements.push(words);
          notes.warnings.push(...warnings);
        } catch (error) {
          throw error instanceof Disconnected ? error : new Positioned(positionOf(list, index), error);
        }
      }
    },
    check({ diffs, unseen, redefinitions, notes, after }) {
      if (confirmed || diffs.length + unseen.length + redefinitions.length > 0) return;
      const skips = notes.statements.some((words) => words.includes("nothing")) ||
        [...notes.direct].some((oid) => after.catalog.get(oid)?.hasRules);
      throw nothingChanged(
        list,
        skips ? "No row matches, or every row was skipped by ON CONFLICT or a rule" : undefined,
      );
    },
  };
}
