/** Settings from flags, the environment and agentadmit.yaml, in that order of precedence. */
import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import * as z from "zod";
import type { Account } from "./auth/hosted/service.ts";
import { DEFAULT_API_URL, isProtectedUrl } from "./auth/hosted/url.ts";
import { type Scope, SCOPE_NAMES } from "./auth/scopes.ts";
import { didYouMean } from "./db/nearest.ts";
import { isPostgresUrl, nameOfUrl } from "./db/postgres/url.ts";

const MAX_FILE_BYTES = 1_000_000;
/** The vendor's SDKs read the same file. Their keys are accepted and have no effect here. */
const VENDOR_KEYS =
  ("app_name api_base_url private_key_path public_key_path introspection_url durations token_prefix_connection token_prefix_access " +
    "connection_token_ttl algorithm audience route_prefix discovery_path user_lookup_field default_tier tiers storage")
    .split(" ");

const text = z.union([z.string(), z.int().transform(String)], "must be text").pipe(
  z.string().trim().min(1, "is empty"),
);
const path = text.refine((value) => !/^~[/\\]/.test(value), "starts with ~, which only a shell expands; write it out");
const url = text.refine(isProtectedUrl, "must be an https URL, or http on localhost");
const between = (min: number, max: number, number: z.ZodNumber = z.number()): z.ZodNumber =>
  number.min(min, `must be at least ${min}`).max(max, `must be at most ${max}`);
/** YAML reads a key whose lines are all commented out as null. */
const section = <T extends z.ZodType>(schema: T, empty: unknown): z.ZodType<z.output<T>> =>
  z.preprocess((value) => value ?? empty, schema);

const names = (example: string): z.ZodArray<typeof text> => z.array(text, `must be a list, such as [${example}]`);
export const PERSON = /^[\p{L}\p{N}][\p{L}\p{N}._@-]{0,59}$/u;

/** What a source can say. All but `database` and `password_file` is taken from the top level if it does not. */
export const SOURCE = z.strictObject({
  database: path.optional(),
  password_file: path.optional(),
  only: names("customers, orders").min(1, "is empty, which would leave nothing to serve").optional(),
  hide: section(names("secret, users.email"), []),
  // The vendor's SDKs describe each scope with an object under the same key, which sets no ceiling.
  scopes: z.preprocess(
    (value) => Array.isArray(value) && value.length > 0 && value.every((item) => item?.name) ? undefined : value,
    z.array(z.enum(SCOPE_NAMES, `must be one of ${SCOPE_NAMES.join(", ")}`), "must be a list, such as [db:read]").min(
      1,
      "is empty",
    ).optional(),
  ),
  approvers: z.array(text.refine((name) => PERSON.test(name), "is not a name"), "must be a list, such as [ana, raj]")
    .min(1, "is empty").optional(),
  approvals: between(1, 10, z.int()).optional(),
});

export const SECTIONS = {
  http: z.strictObject({
    url: url.refine((value) => URL.parse(value)?.href === `${URL.parse(value)?.origin}/`, "must have no path")
      .optional(),
    listen: text.refine(
      (value) => /^(\[[\da-f:]+\]|[\w.-]+):\d{1,5}$/i.test(value),
      "must be an address and a port, such as 127.0.0.1:8080",
    ).optional(),
    tls: z.strictObject({ cert: path, key: path }).optional(),
  }),
  notify: z.strictObject({ url: url.optional() }),
  limits: z.strictObject({
    query_seconds: between(0.01, 3600).default(10),
    max_rows: between(1, 1_000_000, z.int()).default(200),
    max_bytes: between(500, 50_000_000, z.int()).default(40_000),
    confirm_wait_seconds: between(0, 3600).default(40),
  }),
  undo: z.strictObject({
    days: between(0, 3650).default(7),
    max_bytes: between(0, 1e12, z.int()).default(100_000_000),
  }),
};

export const SETTINGS = z.strictObject({
  app_id: text.nullish(),
  api_key: text.nullish(),
  agentadmit_api_url: url.default(DEFAULT_API_URL),
  agentadmit_verify_url: url.optional(),
  max_retries: between(0, 10, z.int()).default(3),
  user_id: text.optional(),
  ...SOURCE.shape,
  sources: z.record(z.string().regex(/^[a-z\d][\w-]{0,39}$/i), SOURCE.extend({ database: path }), {
    error: (issue) => issue.code === "invalid_key" ? "is not a name: use letters, digits, - and _" : undefined,
  }).optional(),
  http: section(SECTIONS.http, {}),
  notify: section(SECTIONS.notify, {}),
  state_dir: path.default("state"),
  port: between(0, 65535, z.int()).default(0),
  limits: section(SECTIONS.limits, {}),
  undo: section(SECTIONS.undo, {}),
});

type Settings = z.output<typeof SETTINGS>;

/** One database, or one view of one. */
export interface Source {
  /** Empty where the config has no `sources`. */
  name: string;
  /** A path or a URL. A URL may hold a password, so it is never shown as it is. */
  database: string;
  /** No database was named, so this is the demo.db that may be created. */
  isDemo: boolean;
  passwordFile?: string;
  only?: string[];
  hide: string[];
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

/** A line of the file, without whatever could be a key, a password or a webhook. */
function withoutSecrets(line: string): string {
  return line.replace(/(aa_(test|live)_|:\/\/|api_key|password).*/, "$1…").replaceAll("\u00a0", "<no-break space>")
    .trim().slice(0, 120);
}

/** Returns undefined if there is no such file. */
async function readYaml(file: string): Promise<object | undefined> {
  try {
    if (Deno.statSync(file).size > MAX_FILE_BYTES) throw new Error("it is over 1 MB, so it is not a config file");
  } catch (error) {
    if (error instanceof Deno.errors.NotFound) return undefined;
    throw error;
  }
  const source = Deno.readTextFileSync(file);
  if (/[\0\uFFFD]/.test(source)) throw new Error("it is not UTF-8 text; save it as UTF-8");
  const { loadAll, YAMLException } = await import("js-yaml");
  let documents;
  try {
    documents = loadAll(source).filter((document) => document !== null);
  } catch (error) {
    // Its own message quotes the lines around the fault, where the API key may be.
    if (!(error instanceof YAMLException)) throw error;
    const lines = source.split(/\r?\n/);
    // The parser often gives up some lines after the real cause.
    const odd = lines.findIndex((line) => /^\s*```|^[^#]*\u00a0/.test(line));
    const at = odd === -1 ? error.mark?.line ?? 0 : odd;
    const cause = odd === -1
      ? error.reason
      : lines[odd]!.includes("```")
      ? "a code fence was pasted with it"
      : "it has a no-break space";
    throw new Error(`it is not valid YAML: ${cause}, on line ${at + 1}: ${withoutSecrets(lines[at] ?? "")}`);
  }
  const [settings = {}, another] = documents;
  if (typeof settings === "object" && !Array.isArray(settings) && !another) return settings!;
  const first = source.split(/\r?\n/).find((line) => /^\s*[^#\s]/.test(line)) ?? "";
  const cause = first.includes("\u00a0") ? ", and this one has a no-break space" : "";
  throw new Error(`it must be one set of \`key: value\` lines${cause}: ${withoutSecrets(first)}`);
}

function explain(issue: z.core.$ZodIssue): string {
  const where = issue.path.join(".");
  if (issue.code === "invalid_type" && issue.message.startsWith("Invalid input")) {
    const kinds: Record<string, string> = {
      number: "a number, with no quotes or unit",
      int: "a whole number",
      object: "a set of `key: value` lines",
    };
    return `${where} must be ${kinds[issue.expected] ?? `a ${issue.expected}`}`;
  }
  if (issue.code !== "unrecognized_keys") return `${where} ${issue.message}`;
  const nested = Object.entries(SECTIONS).flatMap(([name, { shape }]) =>
    Object.keys(shape).map((key) => `${name}.${key}`)
  );
  const key = [...issue.path, issue.keys[0]].join(".");
  const inSource = Object.keys(SOURCE.shape).map((name) => `${where}.${name}`);
  const known = issue.path[0] === "sources"
    ? inSource
    : where
    ? nested
    : [...Object.keys(SETTINGS.shape), ...VENDOR_KEYS, ...nested];
  return `there is no setting ${JSON.stringify(withoutSecrets(key))}.${didYouMean(key, known)}`.replace(/\.$/, "");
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

function sourcesOf(settings: Settings, overrides: Overrides, folder: string, hosted: boolean): Source[] {
  if (settings.sources && (settings.database || overrides.database)) {
    throw new Error("it has `sources`, so it takes no `database`, --db or DEMO_DB_PATH. Choose one with --source");
  }
  const given = settings.sources ??
    { "": { ...settings, hide: [], database: overrides.database ?? settings.database } };
  const sources = Object.entries(given).map(([name, own]): Source => {
    const { database = "demo.db", password_file: passwordFile, only = settings.only } = own;
    const { scopes = settings.scopes ?? SCOPE_NAMES, approvals = settings.approvals ?? 1 } = own;
    const listed = own.approvers ?? settings.approvers;
    const approvers = listed && [...new Set(listed)];
    const prefix = name && `sources.${name}.`;
    if (isPostgresUrl(database)) nameOfUrl(database);
    else if (/^\w+:\/\//.test(database)) {
      throw new Error(`${prefix}database must be a SQLite path or a postgres:// URL`);
    }
    if (approvals > (approvers?.length ?? Infinity)) {
      throw new Error(`${prefix}approvals is more than there are approvers`);
    }
    if (hosted && (approvers || approvals > 1)) {
      throw new Error("approvers and approvals need the local authority: the hosted service asks its one user");
    }
    return {
      ...{ name, only, scopes, approvers, approvals },
      database: isPostgresUrl(database) ? database : resolve(folder, database),
      isDemo: database === "demo.db",
      passwordFile: passwordFile && resolve(folder, passwordFile),
      hide: [...settings.hide, ...own.hide],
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
    const own = Object.entries(given ?? {}).filter(([key]) => !VENDOR_KEYS.includes(key));
    const { data: settings, error } = SETTINGS.safeParse(Object.fromEntries(own));
    if (!settings) throw new Error(explain(error.issues[0]!));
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
    throw new Error(`Cannot use ${file}: ${(error as Error).message}`.replace(/(?<!\?)$/, "."), { cause: error });
  }
}
