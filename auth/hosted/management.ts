/** What the owner's commands ask of the service. Each throws its cause and the next step. */
import { CONFIRMED_SCOPE, DEFAULT_SCOPES, type Scope, SCOPES } from "../scopes.ts";
import { MALFORMED, ownerLink } from "./replies.ts";
import type { Service } from "./service.ts";

export async function registerScopes(service: Service, names: Scope[] = DEFAULT_SCOPES): Promise<void> {
  const scopes = names.map((name) => ({
    name,
    description: SCOPES[name],
    category: "Database",
    confirm_each_time: name === CONFIRMED_SCOPE,
  }));
  const reply = await service.postToApp("scopes", { scopes });
  if (!reply.ok) {
    throw new Error(`The scopes were not registered: ${reply.reason}. Check app_id, api_key and the network.`);
  }
}

export async function revokeConnection(service: Service, id: string): Promise<void> {
  const reply = await service.post("revoke", { connection_id: id, reason: "Revoked by the database's owner" });
  // A connection that the service does not know cannot be used either. A 404 with no code may be a proxy's.
  if (reply.ok ? (reply.body as { ok?: unknown } | null)?.ok !== false : reply.status === 404 && reply.code) return;
  const reason = reply.ok ? "AgentAdmit said no" : reply.reason;
  throw new Error(`${id} was NOT revoked: ${reason}. Try again, or revoke it on AgentAdmit's own site.`);
}

/** The link lets its holder add a passkey to the owner's account. It must never reach an agent or a log. */
export async function requestOwnerLink(service: Service, confirmation: string, user: string): Promise<string> {
  const path = `action-sessions/${encodeURIComponent(confirmation)}/owner-link`;
  const reply = await service.post(path, { app_user_id: user });
  const link = reply.ok ? ownerLink.safeParse(reply.body).data?.owner_session_url : undefined;
  if (link) return link;
  const reason = reply.ok ? MALFORMED.reason : reply.reason;
  throw new Error(`No owner link was made: ${reason}. Have the agent repeat its call, then run \`enroll\` again.`);
}

/** Asks something that needs the API key and changes nothing. */
export async function checkAccount(service: Service, user: string): Promise<void> {
  const reply = await service.checkConsent(user);
  if (!reply.ok) throw new Error(`${reply.reason}. Check api_key, agentadmit_api_url and the network.`);
}
