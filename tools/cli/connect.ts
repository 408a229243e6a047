import { basename, dirname } from "node:path";
import { pathOf } from "../../auth/oauth/resources.ts";
import { Store } from "../../auth/store/store.ts";
import type { Config, Source } from "../../config.ts";
import { isPostgresUrl, nameOfUrl } from "../../db/open.ts";
import { writeStdout } from "../../db/runtime/lines.ts";
import { servicePages } from "../server/assemble.ts";
import { endpointOf, hasService } from "../server/endpoint.ts";
import type { Invocation } from "./invocation.ts";
import { launchArguments, needsOf, serveWords, shellLine } from "../server/launch.ts";
import { print, warn } from "./terminal.ts";
import { trialStart } from "./trial_start.ts";

const SERVER = "demo-database";

type Entry = { command: string; args: string[]; env?: Record<string, string> } | { type: "http"; url: string };

/** A client keeps one entry for each name, so a database that is named on the command line gets a name of its own. */
function nameFor({ overrides }: Invocation, { name, database }: Source): string {
  const given = overrides.database &&
    basename(isPostgresUrl(database) ? nameOfUrl(database) : database).replace(/\.\w+$/, "");
  const config = overrides.file && basename(overrides.file).replace(/\.ya?ml$|^agentadmit/g, "");
  const suffix = (name || given || config || "").toLowerCase().replace(/[^a-z\d_]+/g, "-").replace(/^-|-$/g, "");
  return suffix ? `${SERVER}-${suffix}` : SERVER;
}

async function stdioEntry(invocation: Invocation, config: Config, source: Source): Promise<Entry> {
  const { program } = invocation;
  const overrides = { ...invocation.overrides, source: source.name || undefined };
  const own = { ...config, sources: [source] };
  // A client hides a server's errors, so find them here.
  await trialStart({ ...invocation, overrides }, own);
  const isInline = overrides.database !== undefined && isPostgresUrl(source.database) &&
    new URL(source.database).password !== "";
  const env = {
    ...overrides.user && { DEMO_USER_ID: overrides.user },
    ...overrides.apiKey && { AGENTADMIT_API_KEY: "PASTE_YOUR_API_KEY" },
    ...isPostgresUrl(source.database) && !source.passwordFile && (config.password || isInline) &&
      { PGPASSWORD: "PASTE_YOUR_PASSWORD" },
  };
  const args = launchArguments(program, needsOf(own), serveWords(overrides));
  return { command: program.executable, args, env: Object.keys(env).length > 0 ? env : undefined };
}

function commandLines(name: string, entry: Entry): [claude: string, codex: string] {
  const variables = "url" in entry ? [] : Object.entries(entry.env ?? {}).flatMap((pair) => ["--env", pair.join("=")]);
  const [claude, codex] = "url" in entry
    ? [["--transport", "http", entry.url], ["--url", entry.url]]
    : [0, 1].map(() => [...variables, "--", entry.command, ...entry.args]);
  return [
    shellLine(["claude", "mcp", "add", name, "--scope", "user", ...claude!]),
    shellLine(["codex", "mcp", "add", name, ...codex!]),
  ];
}

/** Claude Desktop takes no URL in its config file, so `mcp-remote` stands between it and the service. */
function forClaudeDesktop(entry: Entry): Entry {
  return "url" in entry ? { command: "npx", args: ["-y", "mcp-remote", entry.url] } : entry;
}

function forOpencode(entry: Entry): object {
  return "url" in entry
    ? { type: "remote", url: entry.url }
    : { type: "local", command: [entry.command, ...entry.args], environment: entry.env };
}

export async function run(invocation: Invocation): Promise<void> {
  const { flags, program } = invocation;
  const config = await invocation.config();
  const url = flags.http || hasService(config) ? endpointOf(config).origin : undefined;
  const entries: [string, Entry][] = [];
  for (const source of config.sources) {
    const entry: Entry = url
      ? { type: "http", url: url + pathOf(source.name) }
      : await stdioEntry(invocation, config, source);
    entries.push([nameFor(invocation, source), entry]);
  }
  const printJson = (value: object): void => writeStdout(JSON.stringify(value, null, 2) + "\n");
  if (flags.json) printJson({ mcpServers: Object.fromEntries(entries) });
  else {
    const lines = entries.map(([name, entry]) => commandLines(name, entry));
    print("Claude Code:", "", ...lines.map(([claude]) => claude), "", "Codex:", "", ...lines.map(([, codex]) => codex));
    const section = (heading: string, key: string, adapt: (entry: Entry) => object): void => {
      print("", `${heading}:`, "");
      printJson({ [key]: Object.fromEntries(entries.map(([name, entry]) => [name, adapt(entry)])) });
    };
    const desktop = "Claude Desktop (claude_desktop_config.json)";
    const others = "Cursor (.cursor/mcp.json) and Gemini CLI (.gemini/settings.json)";
    if (url) section(desktop, "mcpServers", forClaudeDesktop);
    section(url ? others : `${desktop}, ${others}`, "mcpServers", (entry) => entry);
    section("VS Code (.vscode/mcp.json)", "servers", (entry) => ({ type: "stdio", ...entry }));
    section("opencode (opencode.json)", "mcp", forOpencode);
    if (url) warn("", "These work while `serve --http` is running. The client opens the grant page by itself.");
    else {
      warn(
        "",
        `The entry names the Deno in ${dirname(program.executable)}. If an upgrade moves it, run \`connect\` again.`,
      );
    }
  }
  if (JSON.stringify(entries).includes("PASTE_YOUR_")) {
    warn("", "The entry holds no secret. Put yours in place of PASTE_YOUR_….");
  }
  using store = new Store(config.stateDir);
  if (!config.account && store.passkeys.list(servicePages(config)?.rp ?? "localhost").length === 0) {
    warn("", "You have no passkey here yet. Run `enroll` next.");
  }
}
