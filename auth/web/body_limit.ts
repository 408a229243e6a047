import type { Context, MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { Problem } from "../problem.ts";

const CUT_SHORT = new Problem(400, "The request ended early.");

async function read(c: Context, maxSize: number, tooLarge: Problem): Promise<string> {
  // Hono's check makes a stream of every body, which is slower to read.
  const isKnownToFit = Number(c.req.header("content-length")) <= maxSize && !c.req.header("transfer-encoding");
  if (!isKnownToFit) await bodyLimit({ maxSize, onError: () => Promise.reject(tooLarge) })(c, () => Promise.resolve());
  return await c.req.text();
}

/** Rejects with `tooLarge` if the body is over `maxSize`, without reading more of it than that. Hono keeps the text. */
export function readBody(c: Context, maxSize: number, tooLarge: Problem): Promise<string> {
  // Anyone can hang up halfway, which is no fault of the server's.
  return read(c, maxSize, tooLarge).catch((error) => Promise.reject(error === tooLarge ? error : CUT_SHORT));
}

export function limitBody(maxSize: number): MiddlewareHandler {
  const tooLarge = new Problem(413, `The request is over ${maxSize} bytes.`);
  return (c, next) => c.req.method === "POST" ? readBody(c, maxSize, tooLarge).then(next) : next();
}
