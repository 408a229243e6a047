/** The one entry point, whether run from source, as a bundle or as a binary. Each role loads only what it needs. */
import type { Program } from "./db/runtime/program.ts";
import { runRole } from "./db/sqlite/process/roles.ts";

/** The oldest that has been tested. */
const MINIMUM_DENO = { major: 2, minor: 9 };

const program: Program = { executable: Deno.execPath(), entry: Deno.build.standalone ? undefined : import.meta.url };

const [major = 0, minor = 0] = Deno.version.deno.split(".").map(Number);
if ((major - MINIMUM_DENO.major || minor - MINIMUM_DENO.minor) < 0) {
  const needed = `${MINIMUM_DENO.major}.${MINIMUM_DENO.minor}`;
  console.error(`This needs Deno ${needed} or later, and this is ${Deno.version.deno}. Run \`deno upgrade\`.`);
  Deno.exit(1);
}
await runRole(program);
const { runCommand } = await import("./tools/cli/command_line.ts");
Deno.exit(
  await runCommand(program, Deno.args, async (overrides) => (await import("./config.ts")).loadConfig(overrides)),
);
