/** Settings from flags, the environment and agentadmit.yaml, in that order of precedence. */
import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Account } from "./auth/hosted/service.ts";
import { DEFAULT_SCOPES, type Scope } from "./auth/scopes.ts";
import { didYouMean } from "./db/nearest.ts";
import { isPostgresUrl, nameOfUrl, standardUrl } from "./db/postgres/url.ts";
import { findVariable, whyNoPath } from "./tools/config/database.ts";
import { parseSettings, type Settings, type SourceSettings } from "./tools/config/settings.ts";
import { readYaml } from "./tools/config/yaml.ts";

export { SECTIONS, SETTINGS } from "./tools/config/settings.ts";

/** One database, or one view of one. */
export interface Source {
  /** Empty where the config has no `sources`. */
  name: string;
  /** A path or a URL. A URL may hold a password, so it is never shown as it is. */
  database: string;
  /** No database was named, so this is the demo.db that may be created. */
  isDemo: boolean;
  passwordFile?: string;
  /** The name that the database had before it moved. */
  sameAs?: string;
  only?: string[];
  hide: string[];
  trusted?: string[];
  statistics?: boolean;
  ownerRole?: string;
  scopes: Scope[];
  approvers?: string[];
  approvals: number;
}

/** Every path is absolute. */
export interface Config extends Pick<Settings, "port" | "limits" | "undo" | "http" | "notify"> {
  /** Where the settings are, or would be if there were any. */
  file: string;
  hasFile: boolean;
  /** With --source, that one alone. */
  sources: Source[];
  /** From PGPASSWORD. */
  password?: string;
  stateDir: string;
  user?: string;
  /** Present if the hosted service is the authority. */
  account?: Account;
}

/** What flags and the environment say, with paths made absolute. */
export interface Overrides {
  folder: string;
  file?: string;
  database?: string;
  source?: string;
  password?: string;
  apiKey?: string;
  user?: string;
}

/** Either key, even an empty one, means that the owner wants the hosted service. It never falls back to local. */
function accountOf(settings: Settings, key: Settings["api_key"] = settings.api_key): Account | undefined {
  if (settings.app_id === undefined && key === undefined) return undefined;
  const real = (value: string | null | undefined, form: RegExp): string | undefined =>
    value && form.test(value) && !/PASTE_YOUR|\.\.\./.test(value) ? value : undefined;
  const [appId, apiKey] = [real(settings.app_id, /^[\w-]+$/), real(key, /^aa_(test|live)_[!-~]+$/)];
  if (appId && apiKey) {
    const { agentadmit_api_url: apiUrl, agentadmit_verify_url: verifyUrl, max_retries: maxRetries } = settings;
    return { appId, apiKey, apiUrl, verifyUrl, maxRetries };
  }
  const missing = [!appId && "app id (app_…) as app_id", !apiKey && "API key (aa_test_… or aa_live_…) as api_key"];
  throw new Error(
    `paste your AgentAdmit ${missing.filter(Boolean).join(" and your ")}. ` +
      "To work with no account, remove both keys and unset AGENTADMIT_API_KEY",
  );
}

/** A URL in its standard form, or an absolute path. `key` is for the message. */
function locate(database: string, key: string, folder: string): string {
  const fault = isPostgresUrl(database) ? findVariable(database) : whyNoPath(database);
  if (fault) throw new Error(`${key} ${fault}`);
  if (!isPostgresUrl(database)) return resolve(folder, database);
  nameOfUrl(database);
  return standardUrl(database).href;
}

/** What only a PostgreSQL source has. */
function postgresOf(own: SourceSettings, settings: Settings, prefix: string): Partial<Source> {
  const { same_as: old, owner_role: ownerRole = settings.owner_role, statistics = settings.statistics } = own;
  if (old !== undefined && !isPostgresUrl(old)) throw new Error(`${prefix}same_as must be the old postgres:// URL`);
  return { sameAs: old && nameOfUrl(old), ownerRole, statistics };
}

function whyNoAdmin(scopes: Scope[], isSqlite: boolean, hidesData: boolean): string | undefined {
  if (isSqlite) return "is for PostgreSQL, and the database is a SQLite file";
  if (hidesData) return "cannot stand beside hide or only: a function or a grant could reveal what they keep back";
  const missing = DEFAULT_SCOPES.filter((scope) => !scopes.includes(scope));
  return missing.length > 0 ? `also needs ${missing.join(", ")}` : undefined;
}

function sourcesOf(settings: Settings, overrides: Overrides, folder: string, hosted: boolean): Source[] {
  if (settings.sources && (settings.database || overrides.database)) {
    throw new Error("it has `sources`, so it takes no `database`, --db or DEMO_DB_PATH. Choose one with --source");
  }
  if (settings.sources && settings.same_as) throw new Error("same_as is about one database. Put it in that source");
  const database = overrides.database ?? settings.database;
  const isReplaced = settings.database !== undefined && overrides.database !== undefined;
  // `same_as` is about the file's own database. Another that --db names must not inherit its grants.
  const isOther = settings.same_as !== undefined && isReplaced &&
    !([database!, settings.database!].every(isPostgresUrl) && nameOfUrl(database!) === nameOfUrl(settings.database!));
  const given = settings.sources ?? { "": { ...settings, hide: [], database, ...isOther && { same_as: undefined } } };
  const sources = Object.entries(given).map(([name, own]): Source => {
    const { database = "demo.db", password_file: passwordFile, only = settings.only } = own;
    const { scopes = settings.scopes ?? DEFAULT_SCOPES, approvals = settings.approvals ?? 1 } = own;
    const listed = own.approvers ?? settings.approvers;
    const approvers = listed && [...new Set(listed)];
    const prefix = name && `sources.${name}.`;
    const misplaced = (["same_as", "owner_role", "statistics"] as const).find((key) => own[key]);
    const location = locate(database, `${prefix}database`, folder);
    // `role` can start from an administrator's URL alone, before the file names a database.
    if (misplaced && !isPostgresUrl(location) && own.database && !isReplaced) {
      throw new Error(`${prefix}${misplaced} is for PostgreSQL, and the database is a SQLite file`);
    }
    const hide = [...settings.hide, ...own.hide];
    const isSqlite = !isPostgresUrl(location) && !!own.database;
    const fault = scopes.includes("db:admin") && whyNoAdmin(scopes, isSqlite, hide.length > 0 || !!only);
    if (fault) throw new Error(`${prefix}scopes lists db:admin, which ${fault}`);
    if (approvals > (approvers?.length ?? Infinity)) {
      throw new Error(`${prefix}approvals is more than there are approvers`);
    }
    if (hosted && (approvers || approvals > 1)) {
      throw new Error("approvers and approvals need the local authority: the hosted service asks its one user");
    }
    return {
      ...{ name, only, scopes, approvers, approvals },
      ...(isPostgresUrl(location) || !own.database) && postgresOf(own, settings, prefix),
      database: location,
      isDemo: database === "demo.db",
      passwordFile: passwordFile && resolve(folder, passwordFile),
      hide,
      trusted: own.trusted ?? settings.trusted,
    };
  });
  if (sources.length === 0) throw new Error("sources is empty");
  if (overrides.source === undefined) return sources;
  const chosen = sources.filter(({ name }) => name === overrides.source);
  if (chosen.length > 0) return chosen;
  throw new Error(
    `it has no source ${JSON.stringify(overrides.source)}.${
      didYouMean(
        overrides.source,
        sources.map(({ name }) => name),
      )
    }`.replace(/\.$/, ""),
  );
}

/** For a command that works on one source. */
export function onlySource({ sources, file }: Config): Source {
  if (sources.length === 1) return sources[0]!;
  throw new Error(
    `${file} has several sources. Choose one with --source: ${sources.map(({ name }) => name).join(", ")}.`,
  );
}

export async function loadConfig(overrides: Overrides): Promise<Config> {
  const file = overrides.file ?? join(overrides.folder, "agentadmit.yaml");
  try {
    const given = await readYaml(file);
    if (!given && overrides.file) throw new Error("there is no such file. Check --config and AGENTADMIT_CONFIG");
    const misnamed = file.replace(/\.yaml$/, ".yml");
    const mayLook = Deno.permissions.querySync({ name: "read", path: misnamed }).state === "granted";
    if (!given && mayLook && existsSync(misnamed)) throw new Error(`there is no such file. Rename ${misnamed} to that`);
    const settings = parseSettings(given ?? {});
    const { port, limits, undo, notify, http: { tls, ...http } } = settings;
    const account = accountOf(settings, overrides.apiKey);
    const beside = (path: string): string => resolve(dirname(file), path);
    return {
      file,
      hasFile: given !== undefined,
      sources: sourcesOf(settings, overrides, dirname(file), account !== undefined),
      password: overrides.password,
      http: { ...http, tls: tls && { cert: beside(tls.cert), key: beside(tls.key) } },
      stateDir: beside(settings.state_dir),
      user: overrides.user ?? settings.user_id,
      ...{ account, port, limits, undo, notify },
    };
  } catch (error) {
    throw new Error(`Cannot use ${file}: ${(error as Error).message}`.replace(/(?<![?.])$/, "."), { cause: error });
  }
}
