import { withdrawOutdated } from "../../auth/changes/policy.ts";
import { randomId } from "../../auth/digest.ts";
import { Ports } from "../../auth/store/ports.ts";
import { Store } from "../../auth/store/store.ts";
import { createApp } from "../../auth/web/app.ts";
import { ownerConsole } from "../../auth/web/console/routes.ts";
import { Site } from "../../auth/web/site.ts";
import { startFromBackup } from "./backup.ts";
import type { Invocation } from "./invocation.ts";
import { connectedConfig } from "../server/launch.ts";
import { controlsFor, openingDatabases, policiesIn } from "../server/controls.ts";
import { Standby } from "../server/standby.ts";
import { print, warn } from "./terminal.ts";

export async function run(invocation: Invocation): Promise<void> {
  const config = await connectedConfig(invocation);
  using store = new Store(config.stateDir);
  startFromBackup(config, store);
  store.sweep();
  for (const { name, approvers, approvals } of config.sources) {
    store.tidy(() => withdrawOutdated(store, { source: name, approvers, approvals }));
  }
  const withDatabase = openingDatabases(config, store, invocation.program);
  const secret = randomId("");
  const routesFor = ownerConsole(controlsFor(config, store, invocation.program), secret);
  await using site = new Site(
    (origin) =>
      createApp(
        { store, origin, shared: false, policyOf: policiesIn(config), withDatabase, warn },
        (web) => [routesFor(web)],
      ),
    { port: config.port, known: new Ports(store), warn },
  );
  site.resume();
  await using _ = new Standby({ config, store, program: invocation.program, pages: site, warn });
  const stopped = new Promise<void>((stop) =>
    (["SIGINT", "SIGTERM"] as const).forEach((signal) => Deno.addSignalListener(signal, stop))
  );
  warn("Open this link in your browser. It works once. Never give it to an agent. Ctrl+C closes the console.");
  print(await site.link(`/console/${secret}`));
  await stopped;
}
