import type { Config } from "../../config.ts";
import { isPostgresUrl, passwordOfUrl } from "../../db/open.ts";
import type { Invocation } from "./invocation.ts";
import { launchArguments, needsOf, serveWords, WITHOUT_LOADER } from "../server/launch.ts";

export type Permissions = { gate: string[]; keeper?: string[]; engine?: string[] };

/** Starts the server as a client would, and returns what its processes say they hold. Throws if it cannot start. */
export async function trialStart({ program, overrides }: Invocation, config: Config): Promise<Permissions> {
  const args = launchArguments(program, needsOf(config), [...serveWords(overrides), "--permissions"]);
  const password = overrides.database && isPostgresUrl(overrides.database) && passwordOfUrl(overrides.database);
  const { success, stdout, stderr } = await new Deno.Command(program.executable, {
    args,
    env: { NO_COLOR: "1", ...WITHOUT_LOADER, ...password && { PGPASSWORD: password } },
  }).output();
  const decoder = new TextDecoder();
  if (success) return JSON.parse(decoder.decode(stdout));
  throw new Error(decoder.decode(stderr).trim());
}
