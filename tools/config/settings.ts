/** The keys of the config file, and what each may hold. */
import * as z from "zod";
import { DEFAULT_API_URL, isProtectedUrl } from "../../auth/hosted/url.ts";
import { SCOPE_NAMES } from "../../auth/scopes.ts";
import { didYouMean } from "../../db/nearest.ts";
import { withoutSecrets } from "./yaml.ts";

/** The vendor's SDKs read the same file. Their keys are accepted and have no effect here. */
const VENDOR_KEYS =
  ("app_name api_base_url private_key_path public_key_path introspection_url durations token_prefix_connection token_prefix_access " +
    "connection_token_ttl algorithm audience route_prefix discovery_path user_lookup_field default_tier tiers storage")
    .split(" ");

const text = z.union([z.string(), z.int().transform(String)], {
  error: ({ input }) => input === null ? "is empty" : "must be text",
}).pipe(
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

/** What a source can say. What is not about one database and its login is taken from the top level if it does not. */
const SOURCE = z.strictObject({
  database: path.optional(),
  password_file: path.optional(),
  same_as: text.optional(),
  owner_role: text.refine((name) => new TextEncoder().encode(name).length < 64, "is too long for a role's name")
    .optional(),
  statistics: z.boolean("must be true or false").optional(),
  trusted: section(names("masked_users").optional(), undefined),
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
    trusted_proxy: z.union([z.ipv4(), z.ipv6()], "must be an IP address, such as 10.0.0.2").optional(),
    step_up: z.boolean().default(false),
    client_hosts: section(z.array(z.hostname("is not a host name"), "must be a list, such as [claude.ai]"), []),
  }),
  notify: z.strictObject({ url: url.optional() }),
  limits: z.strictObject({
    query_seconds: between(0.01, 3600).default(10),
    max_rows: between(1, 1_000_000, z.int()).default(200),
    max_bytes: between(500, 50_000_000, z.int()).default(40_000),
    confirm_wait_seconds: between(0, 3600).default(40),
    confirm_minutes: between(0.01, 7 * 24 * 60).default(15),
  }),
  undo: z.strictObject({
    days: between(0, 3650).default(7),
    max_bytes: between(0, 1e12, z.int()).optional(),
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

export type Settings = z.output<typeof SETTINGS>;
export type SourceSettings = z.output<typeof SOURCE>;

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

/** Throws the first fault. */
export function parseSettings(given: object): Settings {
  const own = Object.entries(given).filter(([key]) => !VENDOR_KEYS.includes(key));
  const { data: settings, error } = SETTINGS.safeParse(Object.fromEntries(own));
  if (!settings) throw new Error(explain(error.issues[0]!));
  return settings;
}
