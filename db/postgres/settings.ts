/** How to reach the server, and the settings that every session starts with and returns to. */
import { isIP } from "node:net";
import type { ConnectionOptions } from "node:tls";
import type { ClientConfig } from "pg";
import { type Address, parseUrl } from "./url.ts";

const CONNECT_MILLISECONDS = 5000;

export interface Login {
  url: string;
  /** One in the URL wins. */
  password?: string;
}

export interface Settings {
  config: ClientConfig;
  /** With sslmode=prefer, a server that has no TLS is used without it. */
  allowsPlainText: boolean;
}

function tlsOf({ host, sslmode, files }: Address): ConnectionOptions | false {
  if (sslmode === "disable") return false;
  const read = (path: string | undefined): string | undefined => {
    try {
      return path && Deno.readTextFileSync(path);
    } catch {
      throw new Error(`Cannot read ${path}, which the PostgreSQL URL names. Check the path and its permissions.`);
    }
  };
  const name = host.replace(/^\[|\]$/g, "");
  const usesSystemRoots = files.sslrootcert === "system";
  return {
    host: name,
    ...isIP(name) ? {} : { servername: name },
    ca: usesSystemRoots ? undefined : read(files.sslrootcert),
    cert: read(files.sslcert),
    key: read(files.sslkey),
    // As in psql, naming a root certificate turns on the check of the chain.
    rejectUnauthorized: sslmode.startsWith("verify") || files.sslrootcert !== undefined,
    // Anyone can get a certificate from a public root, so then only the name proves anything.
    ...sslmode === "verify-full" || usesSystemRoots || !files.sslrootcert
      ? {}
      : { checkServerIdentity: () => undefined },
  };
}

/** Reads the certificate files now, so that the process needs no permission for them afterwards. */
export function settingsOf({ url, password }: Login, seconds: number): Settings {
  const address = parseUrl(url);
  const milliseconds = Math.ceil(seconds * 1000);
  const session = {
    statement_timeout: milliseconds,
    lock_timeout: Math.ceil(Math.min(2000, milliseconds / 2)),
    // The server ends a transaction whose client has stalled, and stops a query whose client has hung up.
    idle_in_transaction_session_timeout: milliseconds + 10_000,
    client_connection_check_interval: 100,
    // Values travel as text. These make that text exact, and make the server read SQL as sql_text.ts does.
    client_encoding: "UTF8",
    DateStyle: "ISO",
    IntervalStyle: "postgres",
    extra_float_digits: 1,
    bytea_output: "hex",
    standard_conforming_strings: "on",
    client_min_messages: "error",
    // Compiling a query cannot be interrupted.
    jit: "off",
  };
  const secret = address.password ?? password;
  return {
    allowsPlainText: address.sslmode === "prefer" && !address.files.sslrootcert,
    config: {
      host: address.host.replace(/^\[|\]$/g, ""),
      port: address.port,
      user: address.user,
      database: address.database,
      // A function keeps the driver from looking for a password in the environment or in ~/.pgpass.
      password: () => secret ?? "none was given",
      ssl: tlsOf(address),
      application_name: "demo-database-mcp",
      options: Object.entries(session).map(([name, value]) => `-c ${name}=${value}`).join(" "),
      connectionTimeoutMillis: CONNECT_MILLISECONDS,
    },
  };
}
