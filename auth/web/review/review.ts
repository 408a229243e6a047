/** A change, laid out for the person who decides on it or looks back at it: what matters most comes first. */
import type { Effect, SchemaChange } from "../../../db/database.ts";
import type { Plan, Preview } from "../../store/request.ts";
import { counted } from "../../text.ts";
import { type Content, type Html, html } from "../html.ts";
import type { Tone } from "../layout.ts";
import { lossesIn, odditiesIn, showTotals } from "./effect.ts";
import type { Reviewed } from "./reviewed.ts";
import { showSample } from "./row_pages.ts";
import { showSchemaChange, showStatements } from "./sql.ts";
import { verbatim } from "./text.ts";

const HEADINGS = {
  future: "What will happen, cascades and triggers included",
  past: "What happened",
  never: "What it would have done",
};

export interface Review {
  /** Whether it is still to come or under way, has run, or ended without running. */
  tense: keyof typeof HEADINGS;
  effect: Effect;
  plan?: Pick<Plan, "copyDays" | "batches" | "declinedRows">;
  preview?: Preview;
  /** Absent if the visitor may see no stored value, or none is kept. */
  rows?: Reviewed;
  /** Where there are no `rows` to take them from. */
  schema?: SchemaChange[];
}

function showFindings(tone: Tone, heading: string, findings: Content[]): Content {
  const items = findings.filter(Boolean).map((finding) => html`<li>${finding}</li>`);
  return items.length > 0 && html`
    <section class="findings" data-tone="${tone}">
      <h2>${heading}</h2>
      <ul>${items}</ul>
    </section>
  `;
}

function showRisks({ tense, effect, plan, preview, rows }: Review): Content {
  const { warnings = [], doubts = [], irreversible } = preview ?? {};
  if (tense !== "future" || !plan) {
    const isLost = tense === "past" && (plan?.copyDays === null || !!effect.lost?.length);
    return [
      isLost && showFindings("bad", "What was lost", lossesIn(effect, rows)),
      showFindings("open", "Warnings that it came with", warnings),
    ];
  }
  const { copyDays, batches, declinedRows } = plan;
  return [
    showFindings("bad", "What is lost", [
      ...lossesIn(effect, rows),
      copyDays === null && html`<b>No copy will be kept. This change cannot be undone.</b> ${irreversible}`,
    ]),
    showFindings("open", "Look closely", [
      ...rows ? doubts.map(({ text }) => `${text} Approve only if it is the same one.`) : [],
      ...warnings,
      !!declinedRows &&
      `${counted(declinedRows, "of its rows was", "of its rows were")} declined in an earlier request.`,
      !!batches &&
      html`<b>It is not atomic.</b> It runs in ${counted(batches, "batch", "batches")}, and if it stops halfway, the
        finished ones stay. A row that differs from what you see here is left out.`,
      ...odditiesIn(effect, rows),
    ]),
  ];
}

const NOTHING: Review = { tense: "never", effect: { tables: [] } };

export function showReview(review: Review = NOTHING): Html {
  const { tense, effect, preview, rows } = review;
  const proposal = preview && "statements" in preview.proposal ? preview.proposal : undefined;
  const [totals, schema] = [showTotals(effect, rows), rows?.manifest.schema ?? review.schema ?? []];
  const part = (heading: string, content: Content): Content => content && [html`<h2>${heading}</h2>`, content];
  const quote = (text: string | undefined): Content => text && html`<q>${verbatim(text, true)}</q>`;
  return html`
    <div id="overview">
      ${showRisks(review)}
      ${part(HEADINGS[tense], totals)}
      ${part("The agent's reason, which nobody has checked", quote(proposal?.reason))}
      ${part("It undoes this change", quote(preview?.undoes))}
    </div>
    <div id="sql">
      ${part("Schema", schema.length > 0 && schema.map(showSchemaChange))}
      ${part("SQL", proposal && showStatements(proposal.statements))}
    </div>
    <div id="rows">${rows && showSample(rows)}</div>
  `;
}
