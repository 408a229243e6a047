/** Showing a confirmation link through the client. The two generations of the protocol do that in opposite ways. */
import {
  CLIENT_CAPABILITIES_META_KEY,
  type ClientCapabilities,
  inputRequired,
  type InputRequiredResult,
  inputResponse,
  type Server,
  type ServerContext,
} from "@modelcontextprotocol/server";
import type { Caller } from "../../auth/gate/call.ts";
import { randomId } from "../../auth/digest.ts";

export interface Elicitation extends Pick<Caller, "offer"> {
  /** The confirmation that an earlier round of this call offered. The caller could as well have named it itself. */
  attestation?: string;
  /** What to answer in place of the gate's refusal. */
  interruption?: InputRequiredResult;
}

const messageFor = (summary: string): string => `Confirm or decline with your passkey: ${summary}`;

/** Up to 2025-11-25 the server sends the client a request, while the call stays open. */
export function byRequest(server: Server, { mcpReq }: ServerContext): Elicitation {
  if (!server.getClientCapabilities()?.elicitation?.url) return {};
  return {
    async offer({ link: url, summary }, signal) {
      const elicitationId = randomId("");
      // Only a request that is still unanswered may be cancelled.
      const unanswered = new AbortController();
      const cancel = (): void => unanswered.abort();
      signal.addEventListener("abort", cancel);
      const { action } = await server.elicitInput(
        { mode: "url", url, elicitationId, message: messageFor(summary) },
        { signal: unanswered.signal, relatedRequestId: mcpReq.id, timeout: 3600_000 },
      ).finally(() => signal.removeEventListener("abort", cancel));
      if (action !== "accept") return false;
      const complete = (): void => void server.createElicitationCompletionNotifier(elicitationId)().catch(() => {});
      if (signal.aborted) complete();
      else signal.addEventListener("abort", complete);
      return true;
    },
  };
}

/** From 2026-07-28 the call returns with the link, and the client repeats it with the human's answer. */
export function byRepeating({ mcpReq }: ServerContext): Elicitation {
  const envelope = mcpReq.envelope as Record<string, ClientCapabilities | undefined> | undefined;
  if (!envelope?.[CLIENT_CAPABILITIES_META_KEY]?.elicitation?.url) return {};
  const attestation = mcpReq.requestState();
  if (typeof attestation === "string") {
    const answer = inputResponse(mcpReq.inputResponses, "confirm");
    const accepted = answer.kind === "elicit" && answer.action === "accept";
    return { attestation: attestation.slice(0, 120), offer: accepted ? () => Promise.resolve(true) : undefined };
  }
  const elicitation: Elicitation = {
    offer({ id, link: url, summary }) {
      const confirm = inputRequired.elicitUrl({ url, message: messageFor(summary) });
      elicitation.interruption = inputRequired({ inputRequests: { confirm }, requestState: id });
      return Promise.resolve(false);
    },
  };
  return elicitation;
}
