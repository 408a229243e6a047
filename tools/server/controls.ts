/** What the owner can do both from a command and from the console. */
import type { GateSetup } from "../../auth/gate/call_context.ts";
import { revokeConnection } from "../../auth/hosted/management.ts";
import { Service } from "../../auth/hosted/service.ts";
import { findCopy, restore } from "../../auth/changes/restore.ts";
import { SCOPE_NAMES } from "../../auth/scopes.ts";
import { standingOf } from "../../auth/store/grants.ts";
import type { Store } from "../../auth/store/store.ts";
import type { Controls } from "../../auth/web/console/routes.ts";
import type { Place, Policy, WebOptions } from "../../auth/web/web.ts";
import type { Config, Source } from "../../config.ts";
import { isPostgresUrl, nameOfUrl, SupervisorClient } from "../../db/open.ts";
import { childEnvironment, type Program } from "../../db/runtime/program.ts";
import { openSource } from "./assemble.ts";

/** The owner waits for a restore, however large. */
const RESTORE_SECONDS = 3600;

export function serviceFor(config: Config): Service {
  if (config.account) return new Service(config.account);
  throw new Error(
    `This needs the hosted service, and ${config.file} has no app_id and api_key. ` +
      "Copy agentadmit.example.yaml there and paste yours. The local authority needs no registration.",
  );
}

/** For `WebOptions.policyOf`. */
export function policiesIn({ sources }: Config): (source: string) => Policy | undefined {
  return (source) => sources.find(({ name }) => name === source);
}

/** A copy names its SQLite file. For PostgreSQL the way in is the login of a source for the same database. */
function sourceOf(config: Config, copy: Place): Source {
  const file = { name: "", database: copy.database, isDemo: false, hide: [], scopes: SCOPE_NAMES, approvals: 1 };
  const source = !isPostgresUrl(copy.database)
    ? file
    : config.sources.find(({ database, sameAs }) =>
      isPostgresUrl(database) && (sameAs ?? nameOfUrl(database)) === copy.database
    );
  if (!source) {
    throw new Error(
      `${config.file} has no source for ${copy.database}. Name its config with --config, or its URL with --db.`,
    );
  }
  return source;
}

/** For `WebOptions.withDatabase`, in a process that has no database open. */
export function openingDatabases(config: Config, store: Store, program: Program): Required<WebOptions>["withDatabase"] {
  return async (place, work) => {
    const [source, limits] = [sourceOf(config, place), { ...config.limits, query_seconds: RESTORE_SECONDS }];
    await using supervisor = new SupervisorClient(program, childEnvironment());
    await using opened = await openSource({ ...config, limits }, source, { supervisor });
    return await work({ store, database: opened.database, undo: config.undo, ownerRole: source.ownerRole });
  };
}

export function controlsFor(config: Config, store: Store, program?: Program): Controls {
  return {
    async revoke(id, by) {
      const grant = store.grants.byId(id);
      // The API key reaches every user of the app, so only a connection that was seen here is revoked from here.
      if (grant?.status !== "granted" && grant?.status !== "revoked") {
        throw new Error(`There is no grant ${JSON.stringify(id)}. \`grants\` lists them.`);
      }
      if (grant.authority === "hosted") await revokeConnection(serviceFor(config), id);
      store.grants.revoke(grant, `Revoked by ${by ?? "the owner"}`, by);
      return standingOf(grant) === "revoked"
        ? `${id} was revoked already.`
        : `Revoked ${id}. The next call from ${grant.agent} is refused.`;
    },
    async restore(id, options) {
      const copy = findCopy(store, id);
      return await openingDatabases(config, store, program!)(copy, (setup) => restore(setup, copy, options));
    },
  };
}

/** For the service's console, where each person has a say over those sources only for which they are an approver. */
export function approversControls(config: Config, store: Store, setups: GateSetup[]): Controls {
  const setupFor = ({ source, database }: Place, by: string): GateSetup => {
    const setup = setups.find(({ subject }) => subject.source === source && subject.database === database);
    if (!setup) throw new Error("That belongs to a database that is not served here. The owner has a command for it.");
    const { approvers } = setup.subject;
    if (!approvers || approvers.includes(by)) return setup;
    throw new Error(`You are signed in as ${by}, and only ${approvers.join(" or ")} can decide here.`);
  };
  return {
    async revoke(id, by) {
      const grant = store.grants.byId(id);
      if (grant) setupFor(grant, by!);
      return await controlsFor(config, store).revoke(id, by);
    },
    async restore(id, options) {
      const copy = findCopy(store, id);
      const setup = setupFor(copy, options.by!);
      const { approvals } = setup.subject;
      if (approvals > 1) {
        throw new Error(
          `A change here needs ${approvals} people. Ask an agent to undo ${id}, and confirm that together.`,
        );
      }
      return await restore(setup, copy, options);
    },
  };
}
