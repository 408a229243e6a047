import { Store } from "../../auth/store/store.ts";
import { writeStdout } from "../../db/runtime/lines.ts";
import type { Invocation } from "./invocation.ts";
import { launchArguments, needsOf, serveWords, shellLine } from "./launch.ts";
import { print, warn } from "./terminal.ts";
import { trialStart } from "./trial_start.ts";

const SERVER = "demo-database";

export async function run(invocation: Invocation): Promise<void> {
  const { program, overrides, flags } = invocation;
  const config = await invocation.config();
  // A client hides a server's errors, so find them here.
  await trialStart(invocation, config);
  const env = overrides.user ? { DEMO_USER_ID: overrides.user } : undefined;
  const entry = {
    command: program.executable,
    args: launchArguments(program, needsOf(config), serveWords(overrides)),
    env,
  };
  const printJson = (value: object): void => writeStdout(JSON.stringify(value, null, 2) + "\n");

  if (flags.json) printJson({ mcpServers: { [SERVER]: entry } });
  else {
    const variables = env ? ["--env", `DEMO_USER_ID=${env.DEMO_USER_ID}`] : [];
    print(
      "Claude Code:",
      "",
      shellLine(["claude", "mcp", "add", SERVER, ...variables, "--", entry.command, ...entry.args]),
    );
    print("", "Claude Desktop (claude_desktop_config.json) and Cursor (.cursor/mcp.json):", "");
    printJson({ mcpServers: { [SERVER]: entry } });
    print("", "VS Code (.vscode/mcp.json):", "");
    printJson({ servers: { [SERVER]: { type: "stdio", ...entry } } });
  }
  if (overrides.apiKey) warn("", "The entry holds no secret. Set AGENTADMIT_API_KEY in the client's environment too.");
  using store = new Store(config.stateDir);
  if (!config.account && store.passkeys.list().length === 0) {
    warn("", "You have no passkey here yet. Run `enroll` next.");
  }
}
