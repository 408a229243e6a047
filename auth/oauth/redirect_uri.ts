/** Where a code may be sent. */
import { isProtectedUrl } from "../hosted/url.ts";

/** Schemes that a browser handles itself, and so lead to no client. */
const BROWSER_SCHEMES =
  /^(javascript|vbscript|data|blob|file|filesystem|about|view-source|jar|intent|chrome|edge|ftp|wss?):$/;

/** https, http on the client's own machine, or a scheme that belongs to an installed program (RFC 8252). */
export function isRedirectUri(text: string): boolean {
  const url = URL.parse(text);
  if (!url || /[^!-~]|[#\\]/.test(text) || url.username || url.password) return false;
  return /^https?:$/.test(url.protocol) ? isProtectedUrl(text) : !BROWSER_SCHEMES.test(url.protocol);
}

/** Exact, but for the port on loopback, where a program takes whichever is free. */
export function isRegistered(given: string, registered: string[]): boolean {
  const withoutPort = (uri: string): string => uri.replace(/^(http:\/\/(?:\[::1\]|[^/:?]+)):\d+(?=[/?]|$)/, "$1");
  return isRedirectUri(given) && registered.map(withoutPort).includes(withoutPort(given));
}

/** A program on the browser's own machine, which no outside site can pose as. */
export function isLoopback(uri: string): boolean {
  return uri.startsWith("http:");
}

/** Whether a page of this origin is the client's own, since a code may be sent there. */
export function isOriginOf(origin: string, registered: string[]): boolean {
  const sites = registered.filter((uri) => /^https?:/.test(uri)).map((uri) => new URL(uri).origin);
  return isRegistered(origin, sites);
}

/** The part that says who receives the code. A path or a query could be dressed up as anything. */
export function destinationOf(uri: string): string {
  const { protocol, host } = new URL(uri);
  return host ? `${protocol}//${host}` : protocol;
}
