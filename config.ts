/** Settings from flags, the environment and agentadmit.yaml, in that order of precedence. */
import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import * as z from "zod";
import type { Account } from "./auth/hosted/service.ts";
import { DEFAULT_API_URL, isProtectedUrl } from "./auth/hosted/url.ts";
import { didYouMean } from "./db/nearest.ts";

const MAX_FILE_BYTES = 1_000_000;
/** The vendor's SDKs read the same file. Their keys are accepted and have no effect here. */
const VENDOR_KEYS = ("app_name api_base_url scopes durations token_prefix_connection token_prefix_access " +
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

export const SECTIONS = {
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
  database: path.optional(),
  state_dir: path.default("state"),
  port: between(0, 65535, z.int()).default(0),
  limits: section(SECTIONS.limits, {}),
  undo: section(SECTIONS.undo, {}),
  hide: section(z.array(text, "must be a list, such as [secret, users.email]"), []),
});

type Settings = z.output<typeof SETTINGS>;

/** Every path is absolute. */
export interface Config extends Pick<Settings, "port" | "limits" | "undo" | "hide"> {
  /** Where the settings are, or would be if there were any. */
  file: string;
  hasFile: boolean;
  database: string;
  /** No database was named, so this is the demo.db that may be created. */
  isDemo: boolean;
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
  apiKey?: string;
  user?: string;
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
    throw new Error(`it is not valid YAML: ${error.reason}, on line ${(error.mark?.line ?? 0) + 1}`);
  }
  const [settings = {}, another] = documents;
  if (typeof settings === "object" && !Array.isArray(settings) && !another) return settings!;
  throw new Error("it must be one set of `key: value` lines");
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
  const known = where ? nested : [...Object.keys(SETTINGS.shape), ...VENDOR_KEYS, ...nested];
  return `there is no setting ${JSON.stringify(key)}.${didYouMean(key, known)}`.replace(/\.$/, "");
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
    const { port, limits, undo, hide } = settings;
    return {
      file,
      hasFile: given !== undefined,
      database: overrides.database ?? resolve(dirname(file), settings.database ?? "demo.db"),
      isDemo: !overrides.database && (settings.database ?? "demo.db") === "demo.db",
      stateDir: resolve(dirname(file), settings.state_dir),
      user: overrides.user ?? settings.user_id,
      account: accountOf(settings, overrides.apiKey),
      ...{ port, limits, undo, hide },
    };
  } catch (error) {
    throw new Error(`Cannot use ${file}: ${(error as Error).message}`.replace(/(?<!\?)$/, "."), { cause: error });
  }
}
