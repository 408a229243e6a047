/** Puts a database, an authority and a gate together for each source, as a config says. */
import { Changes } from "../../auth/changes/changes.ts";
import { Runner } from "../../auth/changes/runner.ts";
import type { ActorSetup } from "../../auth/gate/actor.ts";
import { Gate } from "../../auth/gate/gate.ts";
import type { Pages } from "../../auth/local/authority.ts";
import type { Resource } from "../../auth/oauth/resources.ts";
import { notifier } from "./notify.ts";
import { Ports } from "../../auth/store/ports.ts";
import { STATE_APPLICATION_ID } from "../../auth/store/state.ts";
import type { Store } from "../../auth/store/store.ts";
import { Site } from "../../auth/web/site.ts";
import type { Place, Policy, WebOptions } from "../../auth/web/web.ts";
import type { Config, Source } from "../../config.ts";
import type { Access, Database } from "../../db/database.ts";
import { type Location, openDatabase, type Opened, type OpenOptions, seedDatabase } from "../../db/open.ts";
import { warn as warnOwner } from "../cli/terminal.ts";

const SWEEP_EVERY_MS = 10 * 60_000;

type Warn = (message: string) => void;

interface Parts {
  config: Config;
  source: Source;
  database: Database;
  store: Store;
  pages: Pages;
  warn: Warn;
}

export function locationOf({ password }: Config, { database, passwordFile }: Source): Location {
  return { database, password, passwordFile };
}

/** All that any call of this source may see and do. */
export function accessOf({ scopes, only, hide, trusted, statistics, ownerRole }: Source): Access {
  return { scopes, only, hide, trusted, statistics, ownerRole };
}

/** Rejects with a message for the owner. Once it resolves, it needs no file but `password_file` and a socket. */
export async function openSource(
  config: Config,
  source: Source,
  { warn = warnOwner, ...how }: Pick<OpenOptions, "supervisor" | "probes"> & { warn?: Warn } = {},
): Promise<Opened> {
  const location = locationOf(config, source);
  if (source.isDemo) await seedDatabase(location);
  const { query_seconds: seconds, max_rows: maxRows, max_bytes: maxBytes } = config.limits;
  const limits = { seconds, maxRows, maxBytes };
  const opened = await openDatabase({
    ...location,
    limits,
    access: accessOf(source),
    sameAs: source.sameAs,
    forbiddenApplicationId: STATE_APPLICATION_ID,
    ...how,
  });
  if (opened.outage) warn(`${opened.outage} Its calls are refused until it answers.`);
  return opened;
}

export function userOf(config: Config, store: Store): string {
  return config.user ?? store.state.setting("user");
}

/** Passkeys that were made for a service's host name work nowhere else, so links lead there. */
export function servicePages({ http: { url } }: Config): Pages | undefined {
  if (!url || new URL(url).hostname === "localhost") return undefined;
  return { rp: new URL(url).hostname, link: (path) => Promise.resolve(new URL(path, url).href) };
}

/** For `WebOptions.withDatabase`, in a server. */
export function servedDatabases(setups: (ActorSetup & { subject: Place })[]): Required<WebOptions>["withDatabase"] {
  return ({ source, database }, work) => {
    const setup = setups.find(({ subject }) => subject.source === source && subject.database === database);
    if (setup) return work(setup);
    throw new Error("That database is not served here. The owner can undo it from `console`, or with `restore`.");
  };
}

/** The pages that a server on stdio serves itself. They can also show the requests of other servers. */
export function loopbackPages(config: Config, store: Store, warn: Warn, own?: [Source, Database]): Site {
  const served = (own ? [own] : []).map(([source, database]) => ({
    ...{ store, database, undo: config.undo, ownerRole: source.ownerRole },
    subject: { ...source, source: source.name, database: database.name },
  }));
  const policyOf = (source: string, database: string): Policy | undefined =>
    served.find(({ subject }) => subject.source === source && subject.database === database)?.subject;
  const options = { store, shared: false, policyOf, withDatabase: servedDatabases(served), warn };
  const appAt = async (origin: string) => (await import("../../auth/web/app.ts")).createApp({ ...options, origin });
  return new Site(appAt, { port: config.port, known: new Ports(store), warn });
}

/** Only the authority that is chosen is loaded, so there is nothing to fall back to. */
export async function resourceOf({ config, source, database, store, pages, warn }: Parts): Promise<Resource> {
  const { name, scopes, approvers, approvals } = source;
  const subject = {
    user: userOf(config, store),
    database: database.name,
    engine: database.engine,
    source: name,
    scopes,
    approvers,
    approvals,
    confirmMinutes: config.limits.confirm_minutes,
  };
  const authority = config.account
    ? new (await import("../../auth/hosted/authority.ts")).HostedAuthority(config.account, store, subject)
    : new (await import("../../auth/local/authority.ts")).LocalAuthority(store, subject, pages);
  return { subject, authority, notify: notifier(config.notify.url, warn) };
}

/** Disposing of it waits until every call is answered and recorded. */
export async function assemble(parts: Parts): Promise<{ gate: Gate } & AsyncDisposable> {
  const { config, source, database, store, warn } = parts;
  const { subject, authority, notify } = await resourceOf(parts);
  const { limits: { max_bytes: maxBytes, confirm_wait_seconds: confirmWaitSeconds }, undo } = config;
  const changes = new Changes();
  const gate = new Gate({
    database,
    authority,
    store,
    subject,
    ...accessOf(source),
    undo,
    maxBytes,
    confirmWaitSeconds,
    notify,
    warn,
  }, changes);
  const runner = new Runner(gate);
  store.sweep();
  const sweeper = setInterval(() => store.sweep(), SWEEP_EVERY_MS);
  return {
    gate,
    async [Symbol.asyncDispose]() {
      clearInterval(sweeper);
      changes.stopAll("The server was shut down.");
      await runner[Symbol.asyncDispose]();
      await gate.drained();
      await authority.close();
    },
  };
}
