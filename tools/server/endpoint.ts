/** Where the service is reached and where it listens, as the `http` settings say. */
import { isIP } from "node:net";
import { LOOPBACK_HOSTS } from "../../auth/hosted/url.ts";
import type { Config } from "../../config.ts";

const DEFAULT_PORT = 8080;

export interface Endpoint {
  /** What clients and browsers use. */
  origin: string;
  /** The first must be free. Any other is left out on a machine that lacks that kind of address. */
  hosts: string[];
  port: number;
  tls?: { cert: string; key: string };
}

export function hasService({ http: { url, listen, tls } }: Config): boolean {
  return Boolean(url ?? listen ?? tls);
}

/** Throws if tokens would cross a network in the clear, or if no passkey could work. */
export function endpointOf({ http: { url, listen, tls, trusted_proxy: proxy }, account, file }: Config): Endpoint {
  const refuse = (why: string): never => {
    throw new Error(`Cannot serve as ${file} says: ${why}`);
  };
  const [, host, ownPort] = /^(.+):(\d+)$/.exec(listen ?? "") ?? [];
  const { origin, protocol, hostname, port: urlPort } = new URL(
    url ?? `${tls ? "https" : "http"}://localhost:${Math.min(Number(ownPort ?? DEFAULT_PORT), 65_535)}`,
  );
  const port = Number(ownPort ?? (urlPort || (protocol === "https:" ? 443 : 80)));
  if (port < 1 || port > 65_535) refuse("the port must be between 1 and 65535.");
  if (tls && protocol !== "https:") refuse("http.tls is set, so http.url must start with https.");
  if (!tls && host && !LOOPBACK_HOSTS.includes(host) && !(proxy && protocol === "https:")) {
    refuse(
      `http.listen would take plain http on ${host}, off loopback. Set http.tls, listen on 127.0.0.1 behind a proxy, ` +
        "or set http.trusted_proxy with an https http.url.",
    );
  }
  if (!account && isIP(hostname.replace(/^\[|\]$/g, ""))) {
    refuse("a passkey cannot belong to an IP address, so http.url needs a host name, such as localhost.");
  }
  // Browsers try IPv6 first, so whoever held that side of the port could pose as localhost.
  const isLocal = !host || host === "localhost" || (host === "127.0.0.1" && hostname === "localhost");
  return { origin, hosts: isLocal ? ["127.0.0.1", "[::1]"] : [host], port, tls };
}
