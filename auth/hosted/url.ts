export const DEFAULT_API_URL = "https://api.agentadmit.com";
export const LOOPBACK_HOSTS = ["127.0.0.1", "localhost", "[::1]"];

/** Whether what is sent there stays private: https, or http that never leaves this machine. */
export function isProtectedUrl(text: string): boolean {
  const url = URL.parse(text);
  if (!url || url.username || url.password) return false;
  return url.protocol === "https:" || (url.protocol === "http:" && LOOPBACK_HOSTS.includes(url.hostname));
}
