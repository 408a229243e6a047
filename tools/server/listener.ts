/** The service's sockets. `Deno.serve` cannot hang up on a request that never ends, so this uses `node:http`. */
import { Buffer } from "node:buffer";
import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { Endpoint } from "./endpoint.ts";

/** A request that has not arrived whole by then gets 408, and its connection is closed. */
const REQUEST_MS = 15_000;
/** Longer than a proxy's usual minute, so that the proxy closes first. */
const IDLE_MS = 65_000;
/** A body up to this size is awaited here, where it takes no place among a grant's requests. */
const SMALL_BODY_BYTES = 16_384;

const TIMEOUTS = {
  headersTimeout: REQUEST_MS,
  requestTimeout: REQUEST_MS,
  keepAliveTimeout: IDLE_MS,
  connectionsCheckingInterval: 1000,
};

export type Handler = (request: Request, address: string) => Promise<Response>;

function readWhole(incoming: IncomingMessage): Promise<BodyInit> {
  const chunks: Buffer[] = [];
  return new Promise((resolve, reject) =>
    incoming.on("data", (chunk) => chunks.push(chunk)).on("end", () => resolve(Buffer.concat(chunks))).on(
      "error",
      reject,
    )
  );
}

/** Nothing is read until the handler asks. What it leaves is thrown away, so that the client gets to read its answer. */
function readOnDemand(incoming: IncomingMessage, outgoing: ServerResponse): BodyInit {
  const chunks = incoming[Symbol.asyncIterator]();
  const discard = async (): Promise<void> => {
    while (!(await chunks.next()).done);
  };
  outgoing.once("finish", () => discard().catch(() => {}));
  return new ReadableStream({
    async pull(stream) {
      const { done, value } = await chunks.next();
      if (done) stream.close();
      else stream.enqueue(value);
    },
  }, { highWaterMark: 0 });
}

/** Rejects if it is malformed, or if the client hangs up. */
async function requestOf(scheme: string, incoming: IncomingMessage, outgoing: ServerResponse): Promise<Request> {
  const { method, url, rawHeaders, headers: { host = "localhost", ...known } } = incoming;
  // A proxy may send the whole URL.
  const address = url!.startsWith("/") ? `${scheme}://${host}${url}` : url!;
  if (!/^https?:/.test(address) || !/^[\w.:[\]-]+$/.test(host)) throw new Error("The target or host is malformed.");
  const headers = new Headers();
  for (let i = 0; i < rawHeaders.length; i += 2) headers.append(rawHeaders[i]!, rawHeaders[i + 1]!);
  const closed = new AbortController();
  outgoing.once("close", () => outgoing.writableFinished || closed.abort());
  const isSmall = !known["transfer-encoding"] && Number(known["content-length"] ?? 0) <= SMALL_BODY_BYTES;
  const body = isSmall ? await readWhole(incoming) : readOnDemand(incoming, outgoing);
  const hasBody = method !== "GET" && method !== "HEAD";
  return new Request(address, { method, headers, signal: closed.signal, ...hasBody && { body } });
}

async function send(response: Response, outgoing: ServerResponse): Promise<void> {
  const { status, headers } = response;
  outgoing.statusCode = status;
  for (const [name, value] of headers) outgoing.appendHeader(name, value);
  if (!headers.get("content-type")?.startsWith("text/event-stream")) return void outgoing.end(await response.bytes());
  outgoing.flushHeaders();
  const events = response.body!.getReader();
  const cancel = (): void => void events.cancel().catch(() => {});
  if (outgoing.destroyed) cancel();
  else outgoing.once("close", cancel);
  for (let event; !(event = await events.read()).done;) outgoing.write(event.value);
  outgoing.end();
}

/** Reads the certificate and binds the port, which are the last things that need a permission. */
export async function listen({ hosts, port, tls }: Endpoint, handler: Handler): Promise<Server[]> {
  let pem;
  try {
    pem = tls && { cert: Deno.readTextFileSync(tls.cert), key: Deno.readTextFileSync(tls.key) };
  } catch (error) {
    throw new Error(`Cannot read http.tls: ${(error as Error).message}.`);
  }
  const serve = (incoming: IncomingMessage, outgoing: ServerResponse): void => {
    const address = incoming.socket.remoteAddress ?? "";
    requestOf(tls ? "https" : "http", incoming, outgoing)
      .then((request) => handler(request, address), () => new Response("The request is malformed.\n", { status: 400 }))
      .then((response) => send(response, outgoing))
      .catch(() => outgoing.destroy());
  };
  const servers: Server[] = [];
  for (const [i, host] of hosts.entries()) {
    try {
      const server = pem
        ? (await import("node:https")).createServer({ ...TIMEOUTS, ...pem, handshakeTimeout: REQUEST_MS }, serve)
        : createServer(TIMEOUTS, serve);
      await once(server.listen(port, host.replace(/^\[|\]$/g, "")), "listening");
      servers.push(server);
    } catch (error) {
      if (i > 0 && (error as { code?: string }).code !== "EADDRINUSE") continue;
      for (const server of servers) server.close();
      const settings = tls ? "http.listen and http.tls" : "http.url or http.listen";
      throw new Error(`Cannot listen on ${host}:${port}: ${(error as Error).message}. Check ${settings}.`);
    }
  }
  return servers;
}
