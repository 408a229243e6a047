/** The options after the "?" of a connection URL. */
import { didYouMean } from "../nearest.ts";

const FORM = "Write it as postgres://USER@HOST:PORT/DATABASE, with any of @ / : ? # % & in a password percent-encoded.";
const SSL_MODES = ["disable", "allow", "prefer", "require", "no-verify", "verify-ca", "verify-full"] as const;

const USED = `host port user password dbname sslmode ssl sslaccept sslrootcert sslcert sslkey sslnegotiation
  channel_binding gssencmode target_session_attrs connect_timeout application_name options search_path schema
  currentSchema`.split(/\s+/);
/** These tune another client's pool, socket or driver. None of them bears on who is trusted or which data is meant. */
const IGNORED = `pgbouncer connection_limit pool_timeout socket_timeout statement_cache_size max_connection_lifetime
  max_idle_connection_lifetime keepalives keepalives_idle keepalives_interval keepalives_count tcp_user_timeout
  client_encoding fallback_application_name load_balance_hosts sslcompression sslsni prepareThreshold uselibpqcompat
  supa workaround`.split(/\s+/);

export interface Options {
  host?: string;
  port?: number;
  user?: string;
  dbname?: string;
  sslmode: "disable" | "prefer" | "require" | "verify-ca" | "verify-full";
  sslnegotiation?: "postgres" | "direct";
  channelBinding?: "disable" | "prefer" | "require";
  files: { sslrootcert?: string; sslcert?: string; sslkey?: string };
  connectSeconds?: number;
  applicationName?: string;
  searchPath?: string[];
  /** The server settings of `options`, by their names in lower case. */
  settings: Map<string, string>;
  /** The words of `options` by which a provider's proxy finds the database, such as Neon's `endpoint=`. */
  routing: string[];
}

export function unusable(why: string, next: string = FORM): Error {
  return new Error(`The PostgreSQL URL ${why}. ${next}`);
}

export function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw unusable("has a % that starts no escape");
  }
}

function readPairs(pairs: string[]): Map<string, string> {
  const given = new Map<string, string>();
  for (const pair of pairs) {
    const [name = "", ...value] = pair.split("=");
    if (value.length > 0 && (USED.includes(name) || IGNORED.includes(name))) {
      given.set(name, decode(value.join("=")));
      continue;
    }
    // It could be the rest of a password that holds an unescaped "?" or "&".
    const isSecret = given.has("password") || pairs.some((pair) => pair.includes("@") && !pair.startsWith("user="));
    if (isSecret || !/^[\w.-]{1,40}=/.test(pair)) throw unusable("has an option that is not known");
    throw unusable(`has the option "${name}", which is not supported`, didYouMean(name, USED).trim() || "Remove it.");
  }
  return given;
}

/** `options` holds the server's command-line switches, in which a backslash keeps a space from ending a word. */
function readSwitches(text: string): Pick<Options, "settings" | "routing"> {
  // Many URL encoders write a space as "+".
  const words = text.replace(/(^|\+)-c\+/g, " -c ").replace(/(?<=^|\s)-c\s+/g, "-c").match(/(\\.|[^\s\\])+/gs) ?? [];
  const [settings, routing] = [new Map<string, string>(), [] as string[]];
  for (const word of words) {
    const [, name, value] = /^-[c-]([\w.-]+)=(.*)$/s.exec(word.replace(/\\(.)/gs, "$1")) ?? [];
    if (name) settings.set(name.toLowerCase().replaceAll("-", "_"), value!);
    else if (/^\w+=/.test(word)) routing.push(word);
    else throw unusable("has `options` that cannot be read", "Write each setting as -c%20NAME%3DVALUE.");
  }
  return { settings, routing };
}

/** As the server reads the list: a name without quotes is folded to lower case. */
function readSchemas(list: string): string[] {
  return (list.match(/"([^"]|"")*"|[^,\s]+/g) ?? [])
    .map((name) => name.startsWith('"') ? name.slice(1, -1).replaceAll('""', '"') : name.toLowerCase());
}

export function readOptions(pairs: string[]): Options {
  const given = readPairs(pairs);
  const oneOf = <const T extends string>(name: string, values: readonly T[]): T | undefined => {
    const value = values.find((value) => value === given.get(name));
    if (value !== undefined || !given.has(name)) return value;
    throw unusable(`has a value of ${name} that is not supported`, `Use one of ${values.join(", ")}.`);
  };
  const number = (name: string, most: number): number | undefined => {
    const text = given.get(name);
    if (text === undefined || (/^\d+$/.test(text) && Number(text) <= most)) return Number(text) || undefined;
    throw unusable(`has a ${name} that is not a whole number up to ${most}`, "Correct it.");
  };
  oneOf("gssencmode", ["disable", "prefer"]);
  oneOf("target_session_attrs", ["any", "read-write", "primary", "prefer-standby"]);

  const [root, cert, sslkey] = ["sslrootcert", "sslcert", "sslkey"].map((name) => given.get(name) || undefined);
  // To Prisma, sslcert is the server's root certificate. To psql it is the client's own, and then it has a key.
  const files = sslkey ? { sslrootcert: root, sslcert: cert, sslkey } : { sslrootcert: root ?? cert };
  const ssl = oneOf("ssl", ["true", "1", "false", "0", ...SSL_MODES]);
  const asked = oneOf("sslmode", SSL_MODES) ?? ssl ?? (root === "system" ? "verify-full" : "prefer");
  const isStrict = oneOf("sslaccept", ["strict", "accept_invalid_certs"]) === "strict";
  const mode = ({
    "true": "verify-full",
    "1": "verify-full",
    "false": "disable",
    "0": "disable",
    "allow": "prefer",
    "no-verify": "require",
  } as Record<string, Options["sslmode"]>)[asked] ?? asked as Options["sslmode"];

  const { settings, routing } = readSwitches(given.get("options") ?? "");
  const path = given.get("search_path") ?? given.get("currentSchema") ?? settings.get("search_path");
  settings.delete("search_path");
  const schema = given.get("schema");
  const [host, user, dbname] = ["host", "user", "dbname"].map((name) => given.get(name));
  return {
    ...{ host, user, dbname, files, settings, routing },
    port: number("port", 65_535),
    sslmode: isStrict && mode !== "disable" ? "verify-full" : mode,
    sslnegotiation: oneOf("sslnegotiation", ["postgres", "direct"]),
    channelBinding: oneOf("channel_binding", ["disable", "prefer", "require"]),
    connectSeconds: number("connect_timeout", 86_400),
    applicationName: given.get("application_name"),
    searchPath: path ? readSchemas(path) : schema ? [schema] : undefined,
  };
}
