import { registerScopes } from "../../auth/hosted/management.ts";
import { CONFIRMED_SCOPE, scopesInUse } from "../../auth/scopes.ts";
import type { Invocation } from "./invocation.ts";
import { connectedConfig } from "../server/launch.ts";
import { serviceFor } from "../server/controls.ts";
import { print } from "./terminal.ts";

export async function run(invocation: Invocation): Promise<void> {
  const config = await connectedConfig(invocation);
  const scopes = scopesInUse(config.sources);
  await registerScopes(serviceFor(config), scopes);
  print(`Registered ${scopes.join(", ")}. Each use of ${CONFIRMED_SCOPE} needs a confirmation.`);
}
