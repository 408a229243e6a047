/** What an agent is told when the answer is no. */
import type { Confirm, Granted, Invitation, Subject, Verdict } from "../authority.ts";
import type { Caller } from "./call.ts";
import { type Refusal, type RefusalCode, refuse } from "../refusal.ts";
import type { Request } from "../changes/rehearsal.ts";
import type { Scope } from "../scopes.ts";
import { type Confirmation, isCurrent, planOf, type Preview } from "../store/confirmations.ts";
import { brief, utc } from "../text.ts";

const ENROL = "The human has no passkey here yet: first ask them to run this server's `enroll` command " +
  "(`deno task enroll`) in their own terminal. ";

export const TOO_LATE = refuse("busy", "Your earlier calls took too long, so this one never ran. Call again.");

/** How this caller gets a new grant. */
export function renewal({ tokenIn }: Caller): string {
  return tokenIn === "arguments"
    ? "Call again without agentadmit_token to get a new authorization link for the human."
    : "Ask the human to clear this server's authorization in their MCP client and reconnect, which opens the grant page.";
}

export function explainInvitation({ link, token, needsPasskey }: Invitation): Refusal {
  const then = token
    ? `Once they have approved, repeat the call with agentadmit_token="${token}" and send that with every call.`
    : "The page gives them a one-time token. Ask them to paste it to you, and repeat the call with it as agentadmit_token.";
  const first = needsPasskey ? ENROL : "";
  return refuse(
    "authorization_required",
    `A human must grant access. ${first}Show them this link, which only they can complete:\n${link}\n${then}`,
  );
}

export function explainVerdict(
  verdict: Exclude<Verdict, Granted>,
  needs: Scope[],
  caller: Caller,
  subject: Subject,
): Refusal {
  switch (verdict.kind) {
    case "pending":
      return refuse(
        "authorization_pending",
        `The human has not approved yet. Show them this link:\n${verdict.link}\nThen repeat the call with the same token.`,
      );
    case "dead":
      return refuse("not_authorized", `The token is not valid (${verdict.reason}). ${renewal(caller)}`);
    case "denied":
      return refuse("not_authorized", `The authority refused this call (${verdict.reason}). Tell the human.`);
    case "lacks_scope": {
      const held = verdict.scopes.length > 0 ? ` It holds ${brief(verdict.scopes.join(", "), 200)}.` : "";
      const missing = needs.filter((scope) => !verdict.scopes.includes(scope));
      const isOffered = missing.every((scope) => subject.scopes.includes(scope));
      const next = isOffered ? renewal(caller) : "The owner's setting `scopes` does not offer that here.";
      return refuse(
        "insufficient_scope",
        `This call needs ${
          (missing.length > 0 ? missing : needs).join(" and ")
        }, which the grant lacks.${held} ${next}`,
      );
    }
    case "ceiling_reached":
      return refuse("bound_exceeded", `The number of calls that the human allowed is used up. ${renewal(caller)}`);
    case "declined":
      return refuse(
        "confirmation_declined",
        "The human declined this action on these rows, and nothing was changed. " +
          `It stays refused until ${utc(verdict.until)}. Do not retry or rephrase it; ask the human what they want.`,
      );
    case "confirm":
      return refuse(
        "not_authorized",
        `The service wants each use of ${needs[0]} confirmed, which only db:delete supports. ` +
          "Ask the owner to run `register-scopes`.",
      );
    case "unavailable":
      return refuse(
        "authority_unavailable",
        `The call could not be checked (${verdict.reason}), so nothing was run. Try again later, or tell the human.`,
      );
  }
}

/** Why the confirmation that came with a call did not let it run. */
export function whyNotAccepted(
  presented: Confirmation | undefined,
  request: Request | undefined,
  offeredNow: string,
): string {
  if (!presented) return "That action_attestation_id is not known. ";
  const { status, outcome, copy } = presented;
  const clock = planOf(presented)?.readsClock
    ? "The clock helps to choose the rows, so they can change during every wait: use a fixed time instead. "
    : "";
  if (status === "spent" && outcome === "executed") {
    return `That confirmation was used already: the change has run${
      copy ? `, with undo_id="${copy}"` : ""
    }. Do not repeat it unless it is wanted twice. `;
  }
  if (status === "spent" && !outcome) {
    return "That confirmation was used already. Read the rows to see whether the change ran. ";
  }
  if (outcome) {
    return `That confirmation ${
      status === "spent" ? "was used already, and nothing ran" : "is no longer open"
    }. ${outcome} ${clock}`;
  }
  if (presented.digest !== request?.digest) {
    return `That confirmation was for other arguments, or the rows have changed since. ${clock}`;
  }
  if (!isCurrent(presented)) return "That confirmation has expired. ";
  return presented.id === offeredNow
    ? "The human has not confirmed yet; the link is the same. "
    : "That confirmation was not accepted. ";
}

/** How an approved change fails when the database is no longer as it was rehearsed. */
export const STALE: RefusalCode[] = ["rows_changed", "sql_error", "undo_conflict", "nothing_matched"];

/** For the page as well as for the agent. */
export function whyNothingRan(code: RefusalCode): string {
  if (STALE.includes(code)) {
    return "The rows changed after it was asked, so it would no longer have done what was shown.";
  }
  return code === "busy" ? "Another program had the database locked." : `It failed with ${code}.`;
}

export function explainConfirm(
  { id, link, expiresAt, needsPasskey }: Confirm,
  { summary, preview, plan }: Request,
  why: string,
): Refusal {
  const { warnings = [], doubts = [] }: Partial<Preview> = JSON.parse(preview ?? "{}");
  const notes = (plan.mayRead ? [...warnings, ...doubts] : warnings).slice(0, 3).map((note) =>
    `Note: ${brief(note, 250)}\n`
  );
  const who = plan.approvals > 1 ? `${plan.approvals} different people` : "The human";
  return refuse(
    "confirmation_required",
    `${why}Nothing was changed. ${who} must confirm exactly this:\n${summary}\n${notes.join("")}${
      needsPasskey ? ENROL : ""
    }` +
      `Show them this link, open until ${utc(expiresAt)}:\n${link}\n` +
      `Once they have confirmed, repeat the same call with action_attestation_id="${id}".`,
  );
}

export function explainRespelt({ id, tool, summary }: Confirmation): Refusal {
  return refuse(
    "confirmation_pending",
    `The human was already asked about these rows:\n${summary}\nNothing was changed. Repeat that ${tool} call, ` +
      `with its own arguments and action_attestation_id="${id}". Until they confirm, it answers with its link.`,
  );
}

export const UNCONFIRMED = refuse(
  "not_authorized",
  "The authority allowed this call without the human's confirmation, so nothing was run. " +
    "Ask the owner to run `register-scopes`, which makes db:delete confirm each time.",
);
