/** The one entry point, whether run from source, as a bundle or as a binary. Each role loads only what it needs. */
import type { Program } from "./db/runtime/program.ts";
import { runRole } from "./db/sqlite/process/roles.ts";

/** The oldest that has been tested. */
const MINIMUM_DENO = "2.9";

const program: Program = { executable: Deno.execPath(), entry: Deno.build.standalone ? undefined : import.meta.url };

if (Deno.version.deno.localeCompare(MINIMUM_DENO, "en", { numeric: true }) < 0) {
  console.error(`This needs Deno ${MINIMUM_DENO} or later, and this is ${Deno.version.deno}. Run \`deno upgrade\`.`);
  Deno.exit(1);
}
await runRole(program);
const { runCommand } = await import("./tools/cli/command_line.ts");
Deno.exit(
  await runCommand(program, Deno.args, async (overrides) => (await import("./config.ts")).loadConfig(overrides)),
);
