/** The gate process. The order here is the sandbox: start the supervisor, open the files, give up the rest, listen. */
import { existsSync } from "node:fs";
import { isPostgresUrl, SupervisorClient } from "../../db/open.ts";
import { childEnvironment } from "../../db/runtime/program.ts";
import { held } from "../../db/runtime/sandbox.ts";
import type { Invocation } from "./invocation.ts";
import { confine, demand, needsOf, probesFor, readConfig, serveWords } from "../server/launch.ts";
import { print, warn } from "./terminal.ts";

export async function run(invocation: Invocation): Promise<void> {
  const { program, flags, overrides } = invocation;
  if (flags.http) return await (await import("./serve_http.ts")).run(invocation);
  await using supervisor = new SupervisorClient(program, childEnvironment());
  // Run permission equals full access, so it goes before any third-party code is loaded.
  Deno.permissions.revokeSync({ name: "run" });
  const words = serveWords(overrides);
  const [config, { onlySource }, parts, { Store }, { stateFile }] = await Promise.all([
    readConfig(invocation, words),
    import("../../config.ts"),
    import("../server/assemble.ts"),
    import("../../auth/store/store.ts"),
    import("../../auth/store/state.ts"),
  ]);
  const source = onlySource(config);
  const needs = needsOf(config);
  demand(program, needs, words);
  const probes = flags.permissions ? probesFor(program, config, stateFile(config.stateDir), needs) : {};
  if (isPostgresUrl(source.database)) await supervisor[Symbol.asyncDispose]();
  const opening = parts.openSource(config, source, { supervisor, probes, warn: flags.permissions ? () => {} : warn });
  // A mistyped database must leave no state folder behind. A worker needs nothing more from this process to start.
  if (!existsSync(stateFile(config.stateDir)) || source.isDemo || isPostgresUrl(source.database)) await opening;
  else opening.catch(() => {});
  using store = new Store(config.stateDir);
  confine(needs.net, { config, needs });
  const { serveStdio } = await import("../mcp/stdio.ts");
  await using opened = await opening;
  // A server waits for its database. A trial start is there to say whether it works now.
  if (flags.permissions && opened.outage) throw new Error(opened.outage);
  if (flags.permissions) return print(JSON.stringify({ gate: held(probes), ...opened.held }));

  if (store.state.note("backup")) (await import("./backup.ts")).startFromBackup(config, store, [opened]);
  await using site = parts.loopbackPages(config, store, warn, [source, opened.database]);
  const pages = parts.servicePages(config) ?? site;
  if (pages === site && !config.account) site.resume();
  await using service = await parts.assemble({ config, source, database: opened.database, store, pages, warn });
  if (Deno.stdin.isTerminal()) warn("Waiting for an MCP client on standard input. `connect` shows how to set one up.");
  await serveStdio(service.gate);
}
