/** What an agent is told about its request. */
import type { Confirm } from "../authority.ts";
import { ENROL } from "../gate/explain.ts";
import { type Refusal, type RefusalCode, refuse } from "../refusal.ts";
import type { Confirmation, Draft, Progress } from "../store/request.ts";
import { brief, counted, utc } from "../text.ts";

/** How an approved change fails when the database is no longer as it was rehearsed. */
const STALE: RefusalCode[] = ["rows_changed", "sql_error", "undo_conflict", "nothing_matched"];

/** An error in SQL that was never run before is no sign of that, and asking again would only repeat it. */
export function isStale({ code }: Refusal, plan?: Draft["plan"]): boolean {
  return STALE.includes(code) && !(code === "sql_error" && plan?.effect.unrehearsed);
}

/** Why the confirmation that came with a call did not let it run. `offered` is the one that the agent is given now. */
export function whyNotAccepted(presented: Confirmation | undefined, offered?: Draft & Confirm): string {
  if (!presented) return "That action_attestation_id is not known. ";
  const { state, outcome, copy } = presented;
  if (state === "undone") return "That confirmation was used already: the change ran, and has been undone since. ";
  if (state === "done") {
    return `That confirmation was used already: the change has run${
      copy ? `, with undo_id="${copy}"` : ""
    }. Do not repeat it unless it is wanted twice. `;
  }
  if (state === "running" || state === "stopped") {
    return `That confirmation was used already. ${outcome ?? "Read the rows to see whether the change ran."} `;
  }
  if (state === "expired") return `That confirmation has expired. ${outcome ? `${outcome} ` : ""}`;
  if (outcome) {
    return `That confirmation ${
      state === "failed" ? "was used already, and nothing ran" : "is no longer open"
    }. ${outcome} `;
  }
  if (presented.digest !== offered?.digest) {
    return "That confirmation was for other arguments, or the rows have changed since. ";
  }
  if (presented.id !== offered.id) return "That confirmation was not accepted. ";
  return `The human has not confirmed yet; the link ${presented.link === offered.link ? "is the same" : "has moved"}. `;
}

/** For the page as well as for the agent. The database's own words are passed on only where no rehearsal could show them. */
export function whyNothingRan(refusal: Refusal, plan?: Draft["plan"]): string {
  const { code, message } = refusal;
  if (code === "rows_changed") return message;
  if (isStale(refusal, plan)) {
    return "The rows changed after it was asked, so it would no longer have done what was shown.";
  }
  if (code === "sql_error") return `The database refused it. ${brief(message, 600)}`;
  if (code === "not_authorized") return "The agent's access had ended.";
  if (code === "cancelled") return "The server stopped working on it before it committed.";
  if (code === "insufficient_scope") return "The agent no longer has a scope that the change needs.";
  if (code === "database_unavailable") return "The database could not be reached.";
  return code === "busy" ? "Another program had the database locked." : `It failed with ${code}.`;
}

export function explainConfirm(
  { id, link, expiresAt, needsPasskey }: Confirm,
  { summary, preview, plan }: Draft,
  why: string,
): Refusal {
  const { warnings, doubts, irreversible } = preview!;
  const notes = [
    ...irreversible ? [`No undo. ${irreversible}`] : [],
    ...warnings,
    ...plan!.mayRead ? doubts.map(({ text }) => text) : [],
  ]
    .slice(0, 4).map((note) => `Note: ${brief(note, 300)}\n`);
  const who = plan!.approvals > 1 ? `${plan!.approvals} different people` : "The human";
  return refuse(
    "confirmation_required",
    `${why}Nothing was changed. ${who} must confirm exactly this:\n${summary}\n${notes.join("")}${
      needsPasskey ? ENROL : ""
    }` +
      `Show them this link, open until ${utc(expiresAt)}:\n${link}\n` +
      `Once they have confirmed, repeat the same call with action_attestation_id="${id}".`,
  );
}

export function explainTwin({ id, tool, summary }: Confirmation): Refusal {
  return refuse(
    "confirmation_pending",
    `The human was already asked about these rows:\n${summary}\nNothing was changed. Repeat that ${tool} call, ` +
      `with its own arguments and action_attestation_id="${id}". Until they confirm, it answers with its link.`,
  );
}

export function describeProgress(isRunning: boolean, progress: Progress | undefined): string {
  const rows = progress &&
    (progress.total
      ? `${progress.done.toLocaleString("en")} of ${counted(progress.total, "row")}`
      : counted(progress.done, "row"));
  return `${isRunning ? "The change is running" : "The change is being rehearsed, and nothing is changed yet"}${
    rows ? `: ${rows} so far` : ""
  }.`;
}

export function explainProgress(isRunning: boolean, progress: Progress | undefined): Refusal {
  return refuse(
    "in_progress",
    `${describeProgress(isRunning, progress)} It goes on by itself. Repeat the same call to wait for its result.`,
  );
}

export const UNCONFIRMED = refuse(
  "not_authorized",
  "The authority allowed this call without the human's confirmation, so nothing was run. " +
    "Ask the owner to run `register-scopes`, which makes db:delete confirm each time.",
);
