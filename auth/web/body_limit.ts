import type { Context, MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { Problem } from "../problem.ts";

const CUT_SHORT = new Problem(400, "The request ended early.");

/** Throws `tooLarge` if the body is over `maxSize`, without reading more of it than that. */
export async function checkBodySize(c: Context, maxSize: number, tooLarge: Problem): Promise<void> {
  // Hono's check makes a stream of every body, which is slower to read.
  if (Number(c.req.header("content-length")) <= maxSize && !c.req.header("transfer-encoding")) return;
  const check = bodyLimit({ maxSize, onError: () => Promise.reject(tooLarge) });
  // Anyone can hang up halfway. That is no fault of the server's, and must not fill its log.
  await check(c, () => Promise.resolve()).catch((error) => Promise.reject(error === tooLarge ? error : CUT_SHORT));
}

export function limitBody(maxSize: number): MiddlewareHandler {
  const tooLarge = new Problem(413, `The request is over ${maxSize} bytes.`);
  return (c, next) => checkBodySize(c, maxSize, tooLarge).then(next);
}
