/** What an agent is told when the answer is no. */
import type { Granted, Invitation, Subject, Verdict } from "../authority.ts";
import { type Refusal, refuse } from "../refusal.ts";
import type { Scope } from "../scopes.ts";
import { brief, utc } from "../text.ts";
import type { Caller } from "./call.ts";

export const ENROL = "The human has no passkey here yet: first ask them to run this server's `enroll` command " +
  "(`deno task enroll`) in their own terminal. ";

export const MAX_TURN_WAIT_MS = 20_000;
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
          `It stays refused until ${utc(verdict.until)}. Do not retry or rephrase it; ${
            verdict.note
              ? `follow their note, or ask them.\nNote from the human: ${brief(verdict.note, 2000)}`
              : "ask the human what they want."
          }`,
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
