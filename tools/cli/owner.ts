/** What the owner can do both from a command and from the console. */
import type { Controls } from "../../auth/web/console/routes.ts";
import { standingOf } from "../../auth/store/grants.ts";
import { revokeConnection } from "../../auth/hosted/management.ts";
import { Service } from "../../auth/hosted/service.ts";
import type { Store } from "../../auth/store/store.ts";
import type { Config } from "../../config.ts";
import { restore } from "../../db/sqlite/change/undo.ts";
import type { Invocation } from "./invocation.ts";
import { demand, hostsOf, USUAL_HOSTS } from "./launch.ts";

export function serviceFor({ program, words }: Invocation, config: Config): Service {
  if (!config.account) {
    throw new Error(
      `This needs the hosted service, and ${config.file} has no app_id and api_key. ` +
        "Copy agentadmit.example.yaml there and paste yours. The local authority needs no registration.",
    );
  }
  demand(program, { read: true, write: true, net: [...new Set([...hostsOf(config), ...USUAL_HOSTS])] }, words);
  return new Service(config.account);
}

export function controlsFor(invocation: Invocation, config: Config, store: Store): Controls {
  return {
    async revoke(id) {
      const grant = store.grants.byId(id);
      // The API key reaches every user of the app, so only a connection that was seen here is revoked from here.
      if (grant?.status !== "granted" && grant?.status !== "revoked") {
        throw new Error(`There is no grant ${JSON.stringify(id)}. \`grants\` lists them.`);
      }
      if (grant.authority === "hosted") await revokeConnection(serviceFor(invocation, config), id);
      store.grants.revoke(grant, "Revoked by the owner");
      return standingOf(grant) === "revoked"
        ? `${id} was revoked already.`
        : `Revoked ${id}. The next call from ${grant.agent} is refused.`;
    },
    restore(id) {
      const { database, summary } = store.copies.restore(id, restore);
      return `Restored ${id} to ${database}, which undoes: ${summary}`;
    },
  };
}
