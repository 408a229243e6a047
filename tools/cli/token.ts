/** A bearer token for a client that has no browser. A human grants it on the same page as any other access. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Invitation } from "../../auth/authority.ts";
import { pathOf, type Resource } from "../../auth/oauth/resources.ts";
import { exchange } from "../../auth/oauth/tickets.ts";
import { type Grant, standingOf } from "../../auth/store/grants.ts";
import { Store } from "../../auth/store/store.ts";
import { brief, PERSON, utc } from "../../auth/text.ts";
import { onlySource } from "../../config.ts";
import { SupervisorClient } from "../../db/open.ts";
import { childEnvironment } from "../../db/runtime/program.ts";
import { openSource, resourceOf } from "../server/assemble.ts";
import { endpointOf } from "../server/endpoint.ts";
import { connectedConfig } from "../server/launch.ts";
import type { Invocation } from "./invocation.ts";
import { print, warn } from "./terminal.ts";

/** For a hosted grant that names no end. */
const LIFETIME_MS = 90 * 86_400_000;

type Granted = { grant: Grant; token: string };

async function waitForApproval({ grants }: Store, { grant: id, token }: Invitation): Promise<Granted> {
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    Deno.addSignalListener(signal, () => grants.decline(grants.byId(id!)!));
  }
  for (;; await sleep(100)) {
    const grant = grants.byId(id!);
    const standing = grant ? standingOf(grant) : "expired";
    if (standing === "granted") return { grant: grant!, token: token! };
    if (standing === "pending") continue;
    throw new Error(`The request ${standing === "expired" ? "has" : "was"} ${standing}, so there is no token.`);
  }
}

async function takePasted(resource: Resource, agent: string): Promise<Granted> {
  warn("AgentAdmit then shows a one-time token. Paste it here, and press Enter.");
  let text = "";
  for await (const chunk of Deno.stdin.readable.pipeThrough(new TextDecoderStream())) {
    if ((text += chunk).includes("\n")) break;
  }
  return await exchange(resource, text.trim(), agent);
}

export async function run(invocation: Invocation): Promise<void> {
  const { name = "", for: person } = invocation.flags;
  const agent = brief(name, 80);
  if (!agent) throw new Error("Say what will use the token, as in `token --name nightly-report`.");
  if (person && !PERSON.test(person)) throw new Error("--for takes a person's name, as `enroll --name` does.");
  const config = await connectedConfig(invocation);
  if (person && config.account) throw new Error("--for needs the local authority: the hosted service has one user.");
  const [source, { origin }] = [onlySource(config), endpointOf(config)];
  await using supervisor = new SupervisorClient(invocation.program, childEnvironment());
  await using opened = await openSource(config, source, { supervisor });
  using store = new Store(config.stateDir);
  const pages = { rp: new URL(origin).hostname, link: (path: string) => Promise.resolve(origin + path) };
  const resource = await resourceOf({ config, source, database: opened.database, store, pages, warn });

  const invitation = await resource.authority.invite(agent, "the terminal that ran `token`");
  if (invitation.kind !== "invitation") throw new Error(`AgentAdmit could not be asked (${invitation.reason}).`);
  if (invitation.needsPasskey) {
    store.grants.decline(store.grants.byId(invitation.grant!)!);
    throw new Error(`Nobody has a passkey for ${pages.rp} yet, so nothing can be granted. Run \`enroll\` first.`);
  }
  if (invitation.grant) {
    store.grants.amendOffer(invitation.grant, { bearer: true, for: person });
    resource.notify(`${agent} asks for a token${source.name && ` for ${source.name}`}.`, invitation.link);
    warn(
      `Have an approver open this link while \`serve --http\` runs. Its page must show ${invitation.grant.slice(-6)}.`,
    );
  }
  print(invitation.link);
  // A pipe that keeps only the last line would swallow it.
  if (!Deno.stdout.isTerminal()) warn(invitation.link);

  const { grant, token } = await (invitation.grant ? waitForApproval(store, invitation) : takePasted(resource, agent));
  const until = grant.expiresAt ?? Date.now() + LIFETIME_MS;
  const binding = { client: "token", source: source.name, grantId: grant.id };
  const bearer = store.state.transaction(() => store.oauthSecrets.issue("access", binding, { token }, until));
  warn(
    `This token holds ${grant.scopes} until ${utc(until)}, or until \`revoke ${grant.id}\`. It is not shown again.`,
    `Send it to ${origin}${pathOf(source.name)} in the header "Authorization: Bearer TOKEN".`,
  );
  print(bearer);
  await resource.authority.close();
}
