/** Asks the running service what a new client would ask, by the address that a client would use. */
import { RESOURCE_METADATA } from "../../auth/oauth/discovery.ts";
import { pathOf } from "../../auth/oauth/resources.ts";
import type { Config } from "../../config.ts";
import { endpointOf } from "../server/endpoint.ts";

const TIMEOUT_MS = 5000;

/** Returns what it found, or throws the cause and the next step. */
export async function checkService(config: Config): Promise<string> {
  const { origin } = endpointOf(config);
  const ask = async (path: string): Promise<Response> => {
    const response = await fetch(origin + path, { redirect: "manual", signal: AbortSignal.timeout(TIMEOUT_MS) })
      .catch((error) => {
        const cause = (error.cause ?? error).message;
        throw new Error(
          `${origin} does not answer (${cause}). Start \`serve --http\`, and check the proxy and its certificate.`,
        );
      });
    await response.body?.cancel();
    return response;
  };
  const { status } = await ask("/healthz");
  if (status !== 200) throw new Error(`${origin}/healthz answers ${status}. Read the service's log, and the proxy's.`);
  const paths = config.sources.map(({ name }) => pathOf(name));
  for (const path of paths) {
    const { status, headers } = await ask(path);
    if (status === 403) {
      throw new Error(`${origin}${path} answers 403. The proxy must pass the Host header on as it is.`);
    }
    if (status !== 401 || !headers.get("www-authenticate")?.includes(`"${origin}${RESOURCE_METADATA}${path}"`)) {
      throw new Error(`${origin}${path} answers ${status}, not as this config says. Restart the service.`);
    }
    if ((await ask(RESOURCE_METADATA + path)).status !== 200) {
      throw new Error(`${origin}${RESOURCE_METADATA}${path} is not served. The proxy must pass every path on.`);
    }
  }
  return `answers at ${paths.map((path) => origin + path).join(", ")}`;
}
