/** Who is at the other end of a request. Anyone can write a forwarded header, so only the named proxy's is believed. */
import { isIP } from "node:net";
import { LOOPBACK_HOSTS } from "../../auth/hosted/url.ts";

const FORWARDING = ["x-forwarded-for", "forwarded", "x-real-ip"];

export interface Peer {
  /** The client's, as far as it is known. */
  address: string;
  /** The connection comes from this machine or from the proxy, so it has not crossed a network in the clear. */
  near: boolean;
}

/** One spelling for each address. A socket that takes both kinds shows an IPv4 address inside an IPv6 one. */
function normal(address: string): string {
  const plain = address.replace(/^::ffff:(?=\d+\.)/i, "");
  return (isIP(plain) === 6 && URL.parse(`http://[${plain}]`)?.hostname.slice(1, -1)) || plain;
}

function isLoopback(address: string): boolean {
  return address === "::1" || address.startsWith("127.");
}

export function peerOf({ headers }: Request, remote: string, proxy: string | undefined): Peer {
  const direct = normal(remote);
  if (!proxy || direct !== normal(proxy)) return { address: direct, near: isLoopback(direct) };
  // The proxy adds the last entry, with a port or without. Any before it are the client's own words.
  const last = headers.get("x-forwarded-for")?.split(",").at(-1)?.trim() ?? "";
  const address = last.replace(/^\[(.+)\](?::\d+)?$|^([\d.]+):\d+$/, "$1$2");
  return { address: isIP(address) ? normal(address) : direct, near: true };
}

/** A program on this machine that calls for itself. What a proxy on this machine passes on comes from loopback too. */
export function isLocal({ url, headers }: Request, { address }: Peer): boolean {
  return isLoopback(address) && LOOPBACK_HOSTS.includes(URL.parse(url)?.hostname ?? "") &&
    !FORWARDING.some((name) => headers.has(name));
}
