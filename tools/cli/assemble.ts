/** Puts the database, the authority and the gate together as a config says. */
import type { Authority } from "../../auth/authority.ts";
import { Gate } from "../../auth/gate.ts";
import { STATE_APPLICATION_ID } from "../../auth/store/state.ts";
import type { Store } from "../../auth/store/store.ts";
import type { Config } from "../../config.ts";
import type { SupervisorClient } from "../../db/sqlite/process/client.ts";
import type { Ready, Setup } from "../../db/sqlite/process/protocol.ts";
import { seed } from "../../db/sqlite/seed.ts";
import type { ToolContext } from "../tool.ts";

const SWEEP_EVERY_MS = 10 * 60_000;

type Warn = (message: string) => void;

export interface Service extends AsyncDisposable {
  gate: Gate;
  bench: ToolContext;
}

/** Rejects with a message for the owner. */
export async function openDatabase(
  database: SupervisorClient,
  config: Config,
  probes: Setup["probes"],
): Promise<Ready> {
  if (config.isDemo) seed(config.database);
  const { query_seconds: seconds, max_rows: maxRows, max_bytes: maxBytes } = config.limits;
  const setup = { path: config.database, hide: config.hide, seconds, maxRows, maxBytes, probes };
  const answer = await database.open({ ...setup, forbiddenApplicationId: STATE_APPLICATION_ID });
  if (answer.ok) return answer.value;
  throw new Error(answer.message);
}

export function userOf(config: Config, store: Store): string {
  return config.user ?? store.state.setting("user");
}

/** Only the one that is chosen is loaded, so there is nothing to fall back to. */
async function authorityFor(config: Config, store: Store, warn: Warn): Promise<Authority> {
  const owner = { user: userOf(config, store), database: config.database };
  if (config.account) {
    const { HostedAuthority } = await import("../../auth/hosted/authority.ts");
    return new HostedAuthority(config.account, store, owner);
  }
  const { LocalAuthority } = await import("../../auth/local/authority.ts");
  return new LocalAuthority(store, owner, { port: config.port, warn });
}

/** `config.database` is the real path, to which grants are bound. */
export async function assemble(database: SupervisorClient, store: Store, config: Config, warn: Warn): Promise<Service> {
  const authority = await authorityFor(config, store, warn);
  const settings = { database: config.database, confirmWaitSeconds: config.limits.confirm_wait_seconds };
  const gate = new Gate(authority, store, settings, warn);
  store.sweep();
  const sweeper = setInterval(() => store.sweep(), SWEEP_EVERY_MS);
  return {
    gate,
    bench: { undo: config.undo, run: (job, { signal, hooks }) => database.run(job, signal, hooks) },
    async [Symbol.asyncDispose]() {
      clearInterval(sweeper);
      await gate.drained();
      await authority.close();
    },
  };
}
