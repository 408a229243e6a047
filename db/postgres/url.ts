/** Reads a connection URL as psql does. It imports no driver, and no message from here holds the password. */

const SSL_MODES = ["disable", "prefer", "require", "verify-ca", "verify-full"] as const;
const FILE_OPTIONS = ["sslrootcert", "sslcert", "sslkey"] as const;
const OPTIONS: string[] = ["sslmode", "password", "user", ...FILE_OPTIONS];
const FORM = "Write it as postgres://USER@HOST:PORT/DATABASE, with any of @ / : ? # % in a password percent-encoded.";

export type SslMode = typeof SSL_MODES[number];

export interface Address {
  /** An IPv6 address keeps its brackets. */
  host: string;
  port: number;
  user: string;
  database: string;
  password?: string;
  sslmode: SslMode;
  files: Partial<Record<typeof FILE_OPTIONS[number], string>>;
}

export function isPostgresUrl(text: string): boolean {
  return /^\s*postgres(ql)?:\/\//i.test(text);
}

export function parseUrl(text: string): Address {
  const url = isPostgresUrl(text) ? URL.parse(text) : null;
  // An unescaped "/", "?" or "#" in a password moves the rest of it to where it would be taken for a name, and printed.
  if (!url || url.hash || url.pathname.includes("@") || (!url.username && url.search.includes("@"))) {
    throw unusable("cannot be read");
  }
  if (!/^([\w.-]+|\[[\da-f:.]+\])$/i.test(url.hostname)) throw unusable("must name one host, to be reached by TCP");
  const options = new Map(
    url.search.slice(1).split("&").filter(Boolean).map((pair): [string, string] => {
      const [name = "", ...value] = pair.split("=");
      return [name, decode(value.join("="))];
    }),
  );
  if ([...options.keys()].some((name) => !OPTIONS.includes(name))) {
    throw unusable(`has an option that is not one of ${OPTIONS.join(", ")}`);
  }
  const user = options.get("user") ?? decode(url.username);
  if (!user) throw unusable("names no user");
  const sslmode = SSL_MODES.find((mode) => mode === (options.get("sslmode") ?? "prefer"));
  if (!sslmode) throw unusable(`has an sslmode that is not one of ${SSL_MODES.join(", ")}`);
  return {
    host: url.hostname.toLowerCase(),
    port: Number(url.port || 5432),
    user,
    database: decode(url.pathname.slice(1)) || user,
    password: options.get("password") || decode(url.password) || undefined,
    sslmode,
    files: Object.fromEntries(
      FILE_OPTIONS.filter((name) => options.get(name)).map((name) => [name, options.get(name)]),
    ),
  };
}

/** What grants and records call the database. */
export function nameOfUrl(url: string): string {
  const { user, host, port, database } = parseUrl(url);
  return `postgres://${encodeURIComponent(user)}@${host}:${port}/${encodeURIComponent(database)}`;
}

export function hostOfUrl(url: string): string {
  const { host, port } = parseUrl(url);
  return `${host}:${port}`;
}

export function filesOfUrl(url: string): string[] {
  return Object.values(parseUrl(url).files).filter((file) => file !== "system");
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw unusable("has a % that starts no escape");
  }
}

function unusable(why: string): Error {
  return new Error(`The PostgreSQL URL ${why}. ${FORM}`);
}
