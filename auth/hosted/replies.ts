/** What the service's replies must look like before anything in them is believed or passed on. */
import * as z from "zod";
import type { Granted, Unavailable, Verdict } from "../authority.ts";
import { WINDOW_MS } from "../scopes.ts";
import { codeOf } from "./service.ts";
import { isProtectedUrl } from "./url.ts";

/** These are quoted in text for an agent, so they must not be able to end the quotation. */
const id = z.string().regex(/^[\w.:-]{1,120}$/);
const link = z.string().max(2000).regex(/^[!#-~]+$/).refine(isProtectedUrl);
const time = z.string().transform(Date.parse).pipe(z.number());
/** For what is shown but decides nothing: a malformed one is dropped. */
const ifValid = <T extends z.ZodType>(schema: T): z.ZodCatch<z.ZodOptional<T>> => schema.optional().catch(undefined);

export const ACCESS_TOKEN = /^ag_at_[\w.~+/=-]+$/;

export const consentSession = z.object({ session_url: link });
export const exchange = z.object({ access_token: z.string().regex(ACCESS_TOKEN) });
export const consent = z.object({ granted: z.boolean() });
export const ownerLink = z.object({ owner_session_url: link });

const envelope = z.looseObject({ active: z.boolean(), error: z.string().nullish() });
const confirmation = z.object({
  action_session_id: id,
  action_session_url: link,
  expires_at: time,
  enrollment_required: ifValid(z.boolean()),
});
const declined = z.object({ hold_until: time });
const success = z.object({
  user_id: z.string().min(1),
  connection_id: id.optional(),
  agent_id: z.string().nullish(),
  scopes: z.array(z.string()),
  exp: ifValid(z.number().min(0).max(1e11)),
  agent_label: ifValid(z.string().min(1)),
  designated_agent: ifValid(z.object({ name: z.string().min(1) })),
  consent: ifValid(consent),
  presence: z.object({ verified: z.unknown() }).nullish(),
  action_confirmation: ifValid(z.object({ action_session_id: id, consumed: z.literal(true) })),
  audit_row_id: ifValid(id),
});

export type Success = { kind: "success" } & z.infer<typeof success>;

export const MALFORMED: Unavailable = { kind: "unavailable", reason: "AgentAdmit's reply was malformed" };

export function readVerifyReply(body: unknown): Success | Exclude<Verdict, Granted> {
  const reply = envelope.safeParse(body).data;
  if (!reply) return MALFORMED;
  if (reply.error === "insufficient_scope") {
    const scopes = z.array(z.string()).catch([]).parse(reply.granted_scopes ?? reply.scopes);
    return { kind: "lacks_scope", scopes };
  }
  if (!reply.active) return { kind: "dead", reason: codeOf(reply.error) ?? "invalid_token" };
  // `active: true` with an error is a refusal, whatever else the reply holds.
  if (reply.error) return readRefusal(reply.error, reply);
  const fields = success.safeParse(reply).data;
  return fields ? { kind: "success", ...fields } : MALFORMED;
}

function readRefusal(error: string, reply: Record<string, unknown>): Exclude<Verdict, Granted> {
  switch (error) {
    case "bound_exceeded":
      return { kind: "ceiling_reached" };
    case "confirmation_declined":
      return { kind: "declined", until: declined.safeParse(reply.declined).data?.hold_until ?? Date.now() + WINDOW_MS };
    case "confirmation_required": {
      const block = confirmation.safeParse(reply.confirmation).data;
      if (!block) return MALFORMED;
      const { action_session_id: id, action_session_url: link, expires_at: expiresAt } = block;
      return { kind: "confirm", id, link, expiresAt, needsPasskey: block.enrollment_required === true };
    }
    case "confirmation_policy_unavailable":
      return { kind: "unavailable", reason: error };
    default:
      return { kind: "denied", reason: codeOf(error) ?? "no reason given" };
  }
}
