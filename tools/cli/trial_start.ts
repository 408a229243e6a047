import type { Config } from "../../config.ts";
import type { Invocation } from "./invocation.ts";
import { launchArguments, needsOf, serveWords } from "./launch.ts";

export type Permissions = Record<"gate" | "keeper" | "engine", string[]>;

/** Starts the server as a client would, and returns what its processes say they hold. Throws if it cannot start. */
export async function trialStart({ program, overrides }: Invocation, config: Config): Promise<Permissions> {
  const args = launchArguments(program, needsOf(config), [...serveWords(overrides), "--permissions"]);
  const { success, stdout, stderr } = await new Deno.Command(program.executable, {
    args,
    // With one of these set, Deno starts no child unless it may run anything.
    env: { NO_COLOR: "1", LD_LIBRARY_PATH: "", LD_PRELOAD: "", DYLD_LIBRARY_PATH: "", DYLD_FALLBACK_LIBRARY_PATH: "" },
  }).output();
  const decoder = new TextDecoder();
  if (success) return JSON.parse(decoder.decode(stdout));
  throw new Error(decoder.decode(stderr).trim());
}
