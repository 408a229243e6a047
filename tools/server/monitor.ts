/** What an operator sees of the service: its health, its metrics and its log. */
import { type Context, Hono } from "hono";
import type { GateSetup } from "../../auth/gate/call_context.ts";
import { bearerOf, type Tokens } from "../../auth/oauth/tokens.ts";
import type { RefusalCode } from "../../auth/refusal.ts";
import type { Store } from "../../auth/store/store.ts";
import type { HttpOptions } from "../mcp/http.ts";
import { Health } from "./health.ts";
import type { Failure, Log } from "./log.ts";
import { Metrics } from "./metrics.ts";
import { isLocal, type Peer } from "./peer.ts";

/** The rest of a path can hold a secret, so only its first part is ever logged or counted. */
const ROUTES = new Set(
  "mcp .well-known register authorize token revoke grant confirm changes enroll sign-in sign-out console healthz readyz metrics"
    .split(" "),
);
export const MONITORING = ["/healthz", "/readyz", "/metrics"];

/** Any other refusal is the gate at work. `internal_error` and `audit_unavailable` the gate logs itself, with the cause. */
const FAILED_CALLS: Partial<Record<RefusalCode, Failure["level"]>> = {
  sql_error: "warn",
  timeout: "warn",
  busy: "warn",
  database_unavailable: "error",
  authority_unavailable: "error",
  outcome_unknown: "error",
};

export function routeOf({ url }: Request): string {
  const first = url.split(/[/?]/, 4)[3]!;
  return ROUTES.has(first) ? `/${first}` : "other";
}

/** Every client starts with no token, asks for an event stream and looks for metadata that is not there. */
function isRoutine({ headers }: Request, route: string, status: number): boolean {
  return status < 400 || status === 405 || (status === 404 && route !== "/mcp") ||
    (status === 401 && (route === "/console" || !headers.has("authorization")) && route !== "/token");
}

export class Monitor {
  readonly routes: Hono;
  readonly #metrics: Metrics;

  constructor(store: Store, setups: GateSetup[], tokens: Tokens, private readonly log: Log) {
    const health = new Health(store.state, setups, log);
    const unwritable = (c: Context): Response | false =>
      !health.canRecord() && c.text("The state file cannot be written.\n", 503);
    const maySee = (c: Context): boolean =>
      isLocal(c.req.raw, c.env) || setups.some((setup) => tokens.authenticate(bearerOf(c) ?? "", setup));
    this.#metrics = new Metrics(store, setups.map(({ subject }) => subject.source));
    // A monitor calls by address rather than by name, so these alone take any Host.
    this.routes = new Hono()
      .get("/healthz", (c) => unwritable(c) || c.text("ok\n"))
      .get("/readyz", async (c) =>
        unwritable(c) ||
        ((await health.sources()).values().every(Boolean)
          ? c.text("ok\n")
          : c.text("A source does not answer.\n", 503)))
      .get("/metrics", async (c) => {
        if (!maySee(c)) {
          return c.text("Call this on loopback, or with a token from `token`.\n", 401, {
            "www-authenticate": "Bearer",
          });
        }
        const text = this.#metrics.text({
          up: await health.sources(),
          writable: health.canRecord(),
          failures: log.counts,
        });
        return c.body(text, 200, {
          "content-type": "text/plain; version=0.0.4; charset=utf-8",
          "cache-control": "no-store",
        });
      })
      .onError((error, c) => {
        log.warner()(`A check failed: ${error.message}`);
        return c.text("The server failed.\n", 500);
      });
  }

  /** A refusal's message can quote SQL and values, so only its code is used. */
  readonly called: HttpOptions["observe"] = ({ source, grant, tool, reply, seconds }) => {
    const code = reply.ok ? undefined : reply.code;
    this.#metrics.call(source, tool, code ?? "allowed", seconds);
    const level = code && FAILED_CALLS[code];
    if (level) this.log.failure({ level, event: "call_failed", source, grant, tool, code });
  };

  async answered(request: Request, { address }: Peer, response: Response): Promise<void> {
    const [route, { status }] = [routeOf(request), response];
    this.#metrics.request(route, status);
    // Whatever answers 500, or fails a check, has logged the cause. 499 is a client that has cancelled its call.
    const isLogged = status === 500 || (status === 503 && MONITORING.includes(route));
    if (isLogged || status === 499 || isRoutine(request, route, status)) return;
    // OAuth's errors are in our own words. JSON-RPC's are not read, since they can repeat what the client sent.
    const { error, error_description: message } = await response.clone().json().catch(() => ({}));
    this.log.failure({
      level: status < 500 ? "warn" : "error",
      event: "request_failed",
      ...{ method: request.method.slice(0, 10), route, status, address },
      ...typeof error === "string" && { code: error, message },
    });
  }
}
