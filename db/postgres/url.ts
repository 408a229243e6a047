/** Reads a connection URL as psql and Prisma do. It imports no driver, and no message from here holds the password. */
import { decode, type Options, readOptions, unusable } from "./url_options.ts";

/** SQLAlchemy names its driver after the scheme, JDBC before it, and Django has a scheme for PostGIS. */
const SCHEME = /^\s*(?:jdbc:)?(?:postgres(?:ql)?|postgis)(?:\+\w+)?:\/\//i;

export interface Address extends Omit<Options, "host" | "port" | "user" | "dbname"> {
  /** A name, an address, or the folder of a socket. An IPv6 address keeps its brackets. */
  host: string;
  port: number;
  user: string;
  database: string;
  password?: string;
}

export function isPostgresUrl(text: string): boolean {
  return SCHEME.test(text);
}

/** The same URL with a plain scheme, a host, and its password in the usual place. */
export function standardUrl(text: string): URL {
  // A URL that has a user and no host is none to JavaScript. The option `host` overrides whatever stands there.
  const plain = text.trim().replace(SCHEME, (scheme) => /postgresql/i.test(scheme) ? "postgresql://" : "postgres://")
    .replace(/^\w+:\/\/(?:[^/?]*@)?(?=(:\d+)?[/?](.*[?&])?host=[^&])/, "$&localhost");
  const url = isPostgresUrl(text) ? URL.parse(plain) : null;
  // An unescaped "/", "?" or "#" in a password moves the rest of it to where it would be taken for a name, and printed.
  if (!url || url.hash || url.pathname.includes("@") || (!url.username && url.search.includes("@"))) {
    throw unusable("cannot be read");
  }
  const pairs = url.search.slice(1).split("&").filter(Boolean);
  const at = pairs.findLastIndex((pair) => pair.startsWith("password="));
  readOptions(pairs);
  if (at === -1) return url;
  url.password = encodeURIComponent(decode(pairs[at]!.slice("password=".length))) || url.password;
  url.search = pairs.filter((pair) => !pair.startsWith("password=")).join("&");
  return url;
}

export function parseUrl(text: string): Address {
  const url = standardUrl(text);
  const { dbname, ...options } = readOptions(url.search.slice(1).split("&").filter(Boolean));
  const host = options.host || decode(url.hostname);
  if (!/^([\w.-]+|\[[\da-f:.]+\]|\/[^,\0]*)$/i.test(host)) {
    throw unusable("must name one host, or the folder of a socket as in ?host=/var/run/postgresql");
  }
  const user = options.user ?? decode(url.username);
  if (!user) throw unusable("names no user");
  const password = decode(url.password) || undefined;
  if (/^\[YOUR[-_ ]PASSWORD\]$/i.test(password ?? "")) throw unusable("still has the placeholder for its password");
  return {
    ...options,
    host: host.startsWith("/") ? host.replace(/(?<=.)\/+$/, "") : host.toLowerCase(),
    port: options.port ?? Number(url.port || 5432),
    user,
    database: dbname || decode(url.pathname.slice(1)) || user,
    password,
  };
}

/** What grants and records call the database. */
export function nameOfUrl(url: string): string {
  const { user, host, port, database } = parseUrl(url);
  const server = host.startsWith("/") ? encodeURIComponent(host) : host;
  return `postgres://${encodeURIComponent(user)}@${server}:${port}/${encodeURIComponent(database)}`;
}

export function passwordOfUrl(url: string): string | undefined {
  return parseUrl(url).password;
}

/** Fit to show. With `user`, it is that user's way to the same database. */
export function withoutPassword(text: string, user?: string): string {
  const url = standardUrl(text);
  url.password = "";
  if (user === undefined) return url.href;
  url.username = encodeURIComponent(user);
  url.search = url.search.slice(1).split("&").filter((pair) => !pair.startsWith("user=")).join("&");
  return url.href;
}

export function socketOfUrl(url: string): string | undefined {
  const { host, port } = parseUrl(url);
  return host.startsWith("/") ? `${host}/.s.PGSQL.${port}` : undefined;
}

/** As Deno's permissions name it. */
export function hostOfUrl(url: string): string {
  const { host, port } = parseUrl(url);
  return host.startsWith("/") ? `unix:${socketOfUrl(url)}` : `${host}:${port}`;
}

export function filesOfUrl(url: string): string[] {
  return Object.values(parseUrl(url).files).filter((file) => file !== undefined && file !== "system");
}
