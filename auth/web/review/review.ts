/** A change, laid out for the person who decides on it or looks back at it: what matters most comes first. */
import type { Effect } from "../../../db/database.ts";
import type { Plan, Preview } from "../../store/request.ts";
import { counted } from "../../text.ts";
import { type Content, type Html, html } from "../html.ts";
import { lossesIn, odditiesIn, showTotals } from "./effect.ts";
import type { Reviewed } from "./reviewed.ts";
import { showSample } from "./row_pages.ts";
import { showSchemaChange, showStatements } from "./sql.ts";
import { verbatim } from "./text.ts";

export interface Review {
  effect: Effect;
  /** Present while the change is still to come, or under way. */
  plan?: Pick<Plan, "copyDays" | "batches" | "declinedRows">;
  preview?: Preview;
  /** Absent if the visitor may see no stored value, or none is kept. */
  rows?: Reviewed;
  facts: Html;
}

function showFindings(tone: "loss" | "caution", heading: string, findings: Content[]): Content {
  const items = findings.filter(Boolean).map((finding) => html`<li>${finding}</li>`);
  return items.length > 0 && html`<section class="findings ${tone}"><h2>${heading}</h2><ul>${items}</ul></section>`;
}

function showRisks({ effect, plan, preview, rows }: Review): Content {
  const { warnings = [], doubts = [], irreversible } = preview ?? {};
  if (!plan) return showFindings("caution", "Warnings that it came with", warnings);
  const { copyDays, batches, declinedRows } = plan;
  return [
    showFindings("loss", "What is lost", [
      ...lossesIn(effect, rows),
      copyDays === null && html`<b>No copy will be kept. This change cannot be undone.</b> ${irreversible}`,
    ]),
    showFindings("caution", "Look closely", [
      ...rows ? doubts.map(({ text }) => `${text} Approve only if it is the same one.`) : [],
      ...warnings,
      !!declinedRows && `${counted(declinedRows, "of its rows was", "of its rows were")} declined in an earlier request.`,
      !!batches &&
      html`<b>It is not atomic.</b> It runs in ${counted(batches, "batch", "batches")}, and if it stops halfway, the
        finished ones stay. A row that differs from what you see here is left out.`,
      ...odditiesIn(effect, rows),
    ]),
  ];
}

/** Each part has an id, by which the page's script replaces only those that have changed. */
export function showReview(review: Review): Html {
  const { effect, plan, preview, rows, facts } = review;
  const proposal = preview && "statements" in preview.proposal ? preview.proposal : undefined;
  const [totals, schema] = [showTotals(effect, rows), rows?.manifest.schema ?? []];
  const part = (heading: string, content: Content): Content => content && [html`<h2>${heading}</h2>`, content];
  const quote = (text: string | undefined): Content => text && html`<q>${verbatim(text, true)}</q>`;
  return html`
    <div id="overview">
      ${showRisks(review)}
      ${part(plan ? "What will happen, cascades and triggers included" : "What happened", totals)}
      ${part("The agent's reason, which nobody has checked", quote(proposal?.reason))}
      ${part("It undoes this change", quote(preview?.undoes))}
    </div>
    <aside id="facts">${facts}</aside>
    <div id="sql">
      ${part("Schema", schema.length > 0 && schema.map(showSchemaChange))}
      ${part("SQL", proposal && showStatements(proposal.statements))}
    </div>
    <div id="rows">${rows && showSample(rows)}</div>
  `;
}
