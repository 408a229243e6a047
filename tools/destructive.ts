/** What the destructive tools share: a change becomes a plan by being rehearsed, and only the plan can run. */
import type { DestructiveAction } from "../auth/call.ts";
import type { Preview } from "../auth/effect.ts";
import { counted } from "../auth/text.ts";
import type { Change, Rehearsal, TableEffect, Value } from "../db/sqlite/process/protocol.ts";
import { quoteText } from "../db/sqlite/sql_text.ts";
import { STRING } from "./schema/fields.ts";
import { summarizeRehearsed, summarizeRequest } from "../auth/summary.ts";
import type { ToolContext } from "./tool.ts";

const SHOWN_VALUE_LENGTH = 2000;

export const CONFIRMED_OUTPUT = { effect: { type: "object" }, confirmed_by: STRING };

function literal(value: Value): string {
  const text = typeof value === "string"
    ? quoteText(value)
    : value === null
    ? "NULL"
    : typeof value === "object"
    ? String(value.integer ?? value.real ?? `blob, in base64: ${value.blob}`)
    : String(Number(value));
  const more = text.length - SHOWN_VALUE_LENGTH;
  return more > 0 ? `${text.slice(0, SHOWN_VALUE_LENGTH)}… and ${counted(more, "more character")}` : text;
}

function previewOf(change: Change, { effect, samples, copyBytes }: Rehearsal, undo: ToolContext["undo"]): Preview {
  const kept = undo.days > 0 && copyBytes !== null && copyBytes <= undo.max_bytes;
  return {
    effect,
    samples,
    where: "where" in change ? change.where : undefined,
    params: "params" in change ? change.params.map(literal) : [],
    set: "set" in change ? Object.entries(change.set).map(([column, value]) => [column, literal(value)]) : [],
    copyDays: kept ? undo.days : null,
  };
}

/** `headline` picks the tool's own result fields from the effect on the table that the call names. */
export function destructive(
  change: Change,
  bench: ToolContext,
  headline: (target: TableEffect) => object,
): Pick<DestructiveAction, "summary" | "sql" | "rehearse"> {
  return {
    summary: summarizeRequest(change),
    sql: "where" in change ? change.where : undefined,
    async rehearse(permit) {
      const { mayRead } = permit;
      const rehearsal = await bench.run<Rehearsal>({ op: "rehearse", change, mayRead }, permit);
      if (!rehearsal.ok) return rehearsal;
      const { effect, rows, schema, aim } = rehearsal.value;
      const preview = previewOf(change, rehearsal.value, bench.undo);
      const job = { op: "apply", change, mayRead, rows, schema, keep: preview.copyDays !== null } as const;
      return {
        ok: true,
        value: {
          summary: summarizeRehearsed(change, preview),
          preview,
          rows,
          schema,
          aim,
          async run(confirmed) {
            const answer = await bench.run(job, confirmed);
            return answer.ok ? { ok: true, value: { ...headline(effect.tables[0]!), effect } } : answer;
          },
        },
      };
    },
  };
}
