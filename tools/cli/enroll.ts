import { setTimeout as sleep } from "node:timers/promises";
import { requestOwnerLink } from "../../auth/hosted/management.ts";
import type { Service } from "../../auth/hosted/service.ts";
import { Enrolment } from "../../auth/web/pages/enrol.ts";
import { Store } from "../../auth/store/store.ts";
import { Site } from "../../auth/web/site.ts";
import { userOf } from "./assemble.ts";
import type { Invocation } from "./invocation.ts";
import { serviceFor } from "./owner.ts";
import { print, warn } from "./terminal.ts";

const MINUTES = 10;

async function enrolHosted(service: Service, { confirmations, grants }: Store): Promise<void> {
  const waiting = confirmations.waiting().find(({ connection }) => grants.byId(connection)?.authority === "hosted");
  if (!waiting) {
    throw new Error(
      "No confirmation is waiting. With the hosted service you enrol a passkey on your first one: " +
        "have the agent make its call, then run `enroll` again.",
    );
  }
  const link = await requestOwnerLink(service, waiting.id, grants.byId(waiting.connection)!.user);
  warn(
    "Open this link yourself, and never give it to an agent. It enrols a passkey and then asks you about:",
    waiting.summary,
  );
  print(link);
}

async function enrolLocal(store: Store, user: string, port: number): Promise<void> {
  const enrolment = new Enrolment(store, user);
  const site = new Site(enrolment.routes, { port, warn });
  warn(`Open this link in your browser within ${MINUTES} minutes. It works once. Never give it to an agent.`);
  print(site.link(enrolment.path));
  const passkey = await Promise.race([enrolment.done, sleep(MINUTES * 60_000)]);
  await site.close();
  if (!passkey) throw new Error("The link expired unused. Run `enroll` again.");
  warn(`Enrolled the passkey ${passkey.fingerprint}. \`connect\` shows how to add an agent.`);
}

export async function run(invocation: Invocation): Promise<void> {
  const config = await invocation.config();
  using store = new Store(config.stateDir);
  if (config.account) await enrolHosted(serviceFor(invocation, config), store);
  else await enrolLocal(store, userOf(config, store), config.port);
}
