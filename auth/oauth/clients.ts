/** Who a `client_id` is: a client that has registered, or the URL of a client ID metadata document on a listed host. */
import { Buffer } from "node:buffer";
import { Problem } from "../problem.ts";
import type { OAuthClient, OAuthClients } from "../store/oauth_clients.ts";
import { tooMany } from "./error.ts";
import { RateLimit } from "./rate_limit.ts";
import { readMetadata } from "./registration.ts";

const MAX_URL_LENGTH = 500;
const MAX_DOCUMENT_BYTES = 16_384;
const TIMEOUT_MS = 5000;
const FETCHES_A_MINUTE = 30;
const MAX_AGE_SECONDS = 3600;
const REMEMBERED = 1000;

function unusable(why: string): Problem {
  return new Problem(400, `The client's metadata document cannot be used: ${why}.`);
}

/** Resolves to the document, and for how many seconds its host lets it be kept. */
async function download(url: string): Promise<{ text: string; seconds: number }> {
  // A redirect could lead to a host that the config does not list.
  const { status, headers, body } = await fetch(url, {
    headers: { accept: "application/json" },
    redirect: "manual",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const chunks = [];
  let size = 0;
  for await (const chunk of body ?? []) {
    if ((size += chunk.length) > MAX_DOCUMENT_BYTES) break;
    chunks.push(chunk);
  }
  if (status !== 200) throw unusable(`its host answered ${status}`);
  if (size > MAX_DOCUMENT_BYTES) throw unusable(`it is over ${MAX_DOCUMENT_BYTES} bytes`);
  const caching = headers.get("cache-control") ?? "";
  const seconds = /no-store|no-cache/i.test(caching) ? 0 : Number(/\bmax-age=(\d+)/i.exec(caching)?.[1] ?? 0);
  return { text: new TextDecoder().decode(Buffer.concat(chunks)), seconds: Math.min(seconds, MAX_AGE_SECONDS) };
}

function readDocument(url: string, text: string): Omit<OAuthClient, "id"> {
  let document;
  try {
    document = JSON.parse(text);
  } catch {
    throw unusable("it is not JSON");
  }
  if (document?.client_id !== url) throw unusable("its client_id is not its own URL");
  const methods = [document.token_endpoint_auth_method ?? "none", document.token_endpoint_auth_methods_supported]
    .flat();
  if (!methods.includes("none") || "client_secret" in document) throw unusable("only public clients are served here");
  return readMetadata(document);
}

export class Clients {
  readonly #fetches = new RateLimit(FETCHES_A_MINUTE);
  readonly #freshUntil = new Map<string, number>();

  constructor(readonly registered: OAuthClients, private readonly hosts: string[]) {}

  get takesDocuments(): boolean {
    return this.hosts.length > 0;
  }

  /** As it was last seen. A document's client is known only while its host is listed. */
  known(id: string): OAuthClient | undefined {
    return URL.canParse(id) && !this.#isListed(id) ? undefined : this.registered.byId(id);
  }

  /** For a new request, which `address` is making. Throws what the human is to be told. */
  async current(id: string, address: string): Promise<OAuthClient> {
    const known = this.known(id);
    if (known && (this.#freshUntil.get(id) ?? (URL.canParse(id) ? 0 : Infinity)) > Date.now()) return known;
    if (!URL.canParse(id)) {
      throw new Problem(400, "This client is not known here. Remove the server from it, and add it again.");
    }
    if (!this.#isListed(id)) throw unusable("it must be at a plain https URL, on a host that http.client_hosts lists");
    if (!this.#fetches.admits(address)) throw tooMany("requests for access");
    const { text, seconds } = await download(id).catch((error) => {
      throw error instanceof Problem ? error : unusable("its host did not answer");
    });
    const client = this.registered.add(readDocument(id, text), id);
    if (!client) throw tooMany("registered clients");
    if (this.#freshUntil.size === REMEMBERED) this.#freshUntil.clear();
    this.#freshUntil.set(id, Date.now() + seconds * 1000);
    return client;
  }

  /** A URL that parsing would rewrite, as it does dot segments, is not the one that would be fetched. */
  #isListed(id: string): boolean {
    const { protocol, hostname, origin, pathname, search } = new URL(id);
    return protocol === "https:" && this.hosts.some((host) => host.toLowerCase() === hostname) && pathname !== "/" &&
      id === origin + pathname + search && id.length <= MAX_URL_LENGTH;
  }
}
