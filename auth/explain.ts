/** What an agent is told when the answer is no. */
import type { Confirm, Granted, Invitation, Verdict } from "./authority.ts";
import { type Confirmation, isCurrent } from "./store/confirmations.ts";
import { type Refusal, refuse } from "./refusal.ts";
import { brief, utc } from "./text.ts";

const ASK_AGAIN = "Call again without agentadmit_token to get a new authorization link for the human.";
const ENROL = "The human has no passkey here yet: first ask them to run this server's `enroll` command " +
  "(`deno task enroll`) in their own terminal. ";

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

export function explainVerdict(verdict: Exclude<Verdict, Granted>, scope: string): Refusal {
  switch (verdict.kind) {
    case "pending":
      return refuse(
        "authorization_pending",
        `The human has not approved yet. Show them this link:\n${verdict.link}\nThen repeat the call with the same token.`,
      );
    case "dead":
      return refuse("not_authorized", `The token is not valid (${verdict.reason}). ${ASK_AGAIN}`);
    case "denied":
      return refuse("not_authorized", `The authority refused this call (${verdict.reason}). Tell the human.`);
    case "lacks_scope": {
      const held = verdict.scopes.length > 0 ? ` It holds ${brief(verdict.scopes.join(", "), 200)}.` : "";
      return refuse("insufficient_scope", `This call needs ${scope}, which the grant lacks.${held} ${ASK_AGAIN}`);
    }
    case "ceiling_reached":
      return refuse("bound_exceeded", `The number of calls that the human allowed is used up. ${ASK_AGAIN}`);
    case "declined":
      return refuse(
        "confirmation_declined",
        "The human declined this action on these rows, and nothing was changed. " +
          `It stays refused until ${utc(verdict.until)}. Do not retry or rephrase it; ask the human what they want.`,
      );
    case "confirm":
      return refuse(
        "not_authorized",
        `The service wants each use of ${scope} confirmed, which only db:delete supports. ` +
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
export function whyNotAccepted(presented: Confirmation | undefined, digest: string, offeredNow: string): string {
  if (!presented) return "That action_attestation_id is not known. ";
  if (presented.status === "spent") return "That confirmation was used already. ";
  if (presented.digest !== digest) return "That confirmation was for other arguments, or the rows have changed since. ";
  if (!isCurrent(presented)) return "That confirmation has expired. ";
  return presented.id === offeredNow ? "The human has not confirmed yet. " : "That confirmation was not accepted. ";
}

export function explainConfirm({ id, link, expiresAt, needsPasskey }: Confirm, summary: string, why: string): Refusal {
  return refuse(
    "confirmation_required",
    `${why}Nothing was changed. The human must confirm exactly this:\n${summary}\n${needsPasskey ? ENROL : ""}` +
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
