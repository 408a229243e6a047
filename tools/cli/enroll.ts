import { setTimeout as sleep } from "node:timers/promises";
import { requestOwnerLink } from "../../auth/hosted/management.ts";
import type { Service } from "../../auth/hosted/service.ts";
import { ENROLMENT_MINUTES } from "../../auth/store/enrolments.ts";
import { Store } from "../../auth/store/store.ts";
import { PERSON } from "../../auth/text.ts";
import { createEnrolmentApp } from "../../auth/web/app.ts";
import { Site } from "../../auth/web/site.ts";
import type { Config } from "../../config.ts";
import { servicePages, userOf } from "../server/assemble.ts";
import type { Invocation } from "./invocation.ts";
import { connectedConfig } from "../server/launch.ts";
import { serviceFor } from "../server/controls.ts";
import { print, warn } from "./terminal.ts";

async function enrolHosted(service: Service, { confirmations, grants }: Store): Promise<void> {
  const waiting = confirmations.open().find(({ connection }) => grants.byId(connection)?.authority === "hosted");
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

async function enrolLocal(config: Config, store: Store, person: string): Promise<void> {
  if (!PERSON.test(person)) throw new Error("--name takes one word of letters and digits, which may hold . _ @ or -.");
  const { enrolments } = store;
  await using site = new Site((origin) => createEnrolmentApp({ store, origin, shared: false, warn }), {
    port: config.port,
    warn,
  });
  const service = servicePages(config);
  const secret = enrolments.open(person, userOf(config, store));
  // Ctrl+C takes the link back, wherever it is served.
  for (const signal of ["SIGINT", "SIGTERM"] as const) Deno.addSignalListener(signal, () => enrolments.close(secret));
  warn(
    `${
      person === "owner" ? "Open" : `Have ${person} open`
    } this link within ${ENROLMENT_MINUTES} minutes. It works once. Never give it to an agent.`,
  );
  if (service) warn("It is a page of the service, so `serve --http` must be running.");
  print(await (service ?? site).link(`/enroll/${secret}`));
  for (;; await sleep(100)) {
    const { passkey, expiresAt } = enrolments.bySecret(secret)!;
    if (passkey) return warn(`Enrolled the passkey ${passkey} for ${person}. \`connect\` shows how to add an agent.`);
    if (expiresAt <= Date.now()) throw new Error("The link was not used, and no longer works. Run `enroll` again.");
  }
}

export async function run(invocation: Invocation): Promise<void> {
  const config = await connectedConfig(invocation);
  const { name } = invocation.flags;
  using store = new Store(config.stateDir);
  // Under the hosted service, a named person's passkey is for signing in to the console.
  if (config.account && !name) await enrolHosted(serviceFor(config), store);
  else await enrolLocal(config, store, name ?? "owner");
}
