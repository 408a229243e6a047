import { OwnerConsole } from "../../auth/web/console/routes.ts";
import { approvalRoutes } from "../../auth/web/app.ts";
import { Store } from "../../auth/store/store.ts";
import { Site } from "../../auth/web/site.ts";
import type { Invocation } from "./invocation.ts";
import { controlsFor } from "./owner.ts";
import { print, warn } from "./terminal.ts";

export async function run(invocation: Invocation): Promise<void> {
  const config = await invocation.config();
  using store = new Store(config.stateDir);
  store.sweep();
  const owner = new OwnerConsole(store, controlsFor(invocation, config, store));
  const site = new Site({ ...owner.routes, ...approvalRoutes(store) }, { port: config.port, warn });
  const stopped = new Promise<void>((stop) => Deno.addSignalListener("SIGINT", stop));
  warn("Open this link in your browser. It works once. Never give it to an agent. Ctrl+C closes the console.");
  print(site.link(owner.path));
  await stopped;
  await site.close();
}
