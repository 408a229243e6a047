import { Store } from "../../auth/store/store.ts";
import type { Invocation } from "./invocation.ts";
import { connectedConfig } from "../server/launch.ts";
import { controlsFor } from "../server/controls.ts";
import { print } from "./terminal.ts";

export async function run(invocation: Invocation): Promise<void> {
  const [id] = invocation.operands;
  if (!id) throw new Error("Name the grant, as in `revoke ID`. `grants` lists them.");
  const config = await connectedConfig(invocation);
  using store = new Store(config.stateDir);
  print(await controlsFor(config, store).revoke(id));
}
