/** Reaches the server and logs in, as securely as the URL asks. */
import { isIP } from "node:net";
import type { ConnectionOptions } from "node:tls";
import pg from "pg";
import { watchPassword } from "./password_file.ts";
import { type Address, parseUrl } from "./url.ts";

const CONNECT_SECONDS = 5;

/** A password in the URL wins, and then the file. */
export interface Credentials {
  url: string;
  password?: string;
  passwordFile?: string;
}

function tlsOf({ host, sslmode, files }: Address): ConnectionOptions | false {
  // As in psql, a socket is never encrypted.
  if (sslmode === "disable" || host.startsWith("/")) return false;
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

/** The driver uses channel binding where it is offered, and never insists. The function returned does. */
function requireBinding({ connection }: pg.Client): (isLoggedIn: boolean) => void {
  let isOffered = false, isProved = false;
  connection.on("authenticationSASL", ({ mechanisms }) => isOffered = mechanisms.includes("SCRAM-SHA-256-PLUS"));
  connection.on("authenticationSASLFinal", () => isProved = isOffered);
  return (isLoggedIn) => {
    if (isLoggedIn ? isProved : isOffered) return;
    throw new Error("The URL has channel_binding=require, and the server does not offer that");
  };
}

export class Login {
  readonly address: Address;
  readonly #tls: ConnectionOptions | false;
  readonly #password: () => string | undefined;

  /** Reads the certificate files now, so that the process needs no permission for them afterwards. */
  constructor({ url, password, passwordFile }: Credentials) {
    const address = this.address = parseUrl(url);
    this.#password = passwordFile && !address.password
      ? watchPassword(passwordFile)
      : () => address.password ?? password;
    this.#tls = tlsOf(address);
  }

  async connect(signal?: AbortSignal): Promise<pg.Client> {
    const { sslmode, files, channelBinding } = this.address;
    try {
      return await this.#connect(this.#tls, signal);
    } catch (error) {
      const allowsPlainText = sslmode === "prefer" && !files.sslrootcert && channelBinding !== "require";
      if (allowsPlainText && /does not support SSL/.test((error as Error).message)) return this.#connect(false, signal);
      throw error;
    }
  }

  async #connect(ssl: ConnectionOptions | false, signal: AbortSignal | undefined): Promise<pg.Client> {
    const { host, port, user, database, channelBinding, sslnegotiation, routing, connectSeconds } = this.address;
    signal?.throwIfAborted();
    const client = new pg.Client({
      ...{ port, user, database, ssl },
      ...ssl && { sslnegotiation, enableChannelBinding: channelBinding === "prefer" || channelBinding === "require" },
      host: host.replace(/^\[|\]$/g, ""),
      // A function keeps the driver from looking for a password in the environment or in ~/.pgpass.
      password: (): string => {
        checkBinding?.(false);
        return this.#password() || "none was given";
      },
      application_name: this.address.applicationName ?? "demo-database-mcp",
      // A pooler refuses settings here, or drops them in silence. Each transaction makes its own.
      options: routing.join(" ") || undefined,
      connectionTimeoutMillis: (connectSeconds ?? CONNECT_SECONDS) * 1000,
    });
    const checkBinding = channelBinding === "require" ? requireBinding(client) : undefined;
    const hangUp = (): void => void client.connection.stream.destroy();
    client.on("error", hangUp);
    signal?.addEventListener("abort", hangUp);
    try {
      await client.connect();
      checkBinding?.(true);
      return client;
    } catch (error) {
      hangUp();
      throw error;
    } finally {
      signal?.removeEventListener("abort", hangUp);
    }
  }
}
