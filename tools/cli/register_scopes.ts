import { registerScopes } from "../../auth/hosted/management.ts";
import { CONFIRMED_SCOPE, SCOPE_NAMES } from "../../auth/scopes.ts";
import type { Invocation } from "./invocation.ts";
import { connectedConfig } from "../server/launch.ts";
import { serviceFor } from "../server/controls.ts";
import { print } from "./terminal.ts";

export async function run(invocation: Invocation): Promise<void> {
  await registerScopes(serviceFor(await connectedConfig(invocation)));
  print(`Registered ${SCOPE_NAMES.join(", ")}. Each use of ${CONFIRMED_SCOPE} needs a confirmation.`);
}
