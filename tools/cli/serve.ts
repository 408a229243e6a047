/** The gate process. The order here is the sandbox: start the keeper, open the state, give up the rest, then listen. */
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { stateFile } from "../../auth/store/state.ts";
import type { Config } from "../../config.ts";
import { SupervisorClient } from "../../db/sqlite/process/client.ts";
import type { Program } from "../../db/runtime/program.ts";
import type { Setup } from "../../db/sqlite/process/protocol.ts";
import { held, keepOnly } from "../../db/runtime/sandbox.ts";
import type { Invocation } from "./invocation.ts";
import { demand, hostsOf, needsOf, serveWords, USUAL_HOSTS } from "./launch.ts";
import { print, warn } from "./terminal.ts";

function probesFor({ executable }: Program, config: Config): Setup["probes"] {
  const files = { database: config.database, state: stateFile(config.stateDir), config: config.file };
  return Object.fromEntries([
    ...Object.entries(files).flatMap(([label, path]) =>
      ["read", "write"].map((name) => [`${name} ${label}`, { name, path }])
    ),
    ...[...USUAL_HOSTS, ...hostsOf(config)].map((host) => [`net ${host}`, { name: "net", host }]),
    ...["read", "write", "net", "env", "run", "sys", "ffi"].map((name) => [`${name} anything`, { name }]),
    ["env AGENTADMIT_API_KEY", { name: "env", variable: "AGENTADMIT_API_KEY" }],
    ["run deno", { name: "run", command: executable }],
  ]);
}

function confine(config: Config): void {
  keepOnly("net");
  const needed = hostsOf(config);
  for (const host of USUAL_HOSTS) {
    if (!needed.some((kept) => kept === host || kept.startsWith(`${host}:`))) {
      Deno.permissions.revokeSync({ name: "net", host });
    }
  }
}

async function readConfig({ program, overrides, config }: Invocation): Promise<Config> {
  const words = serveWords(overrides);
  const file = overrides.file ?? join(overrides.folder, "agentadmit.yaml");
  const settings = await config().catch((error) => {
    // What the file would ask for is not known, so offer its folder, where the state is by default.
    const nearby = { read: [dirname(file)], write: [dirname(file)], net: USUAL_HOSTS };
    if (error.cause instanceof Deno.errors.NotCapable) demand(program, nearby, words);
    throw error;
  });
  demand(program, needsOf(settings), words);
  return settings;
}

export async function run(invocation: Invocation): Promise<void> {
  const { program, flags } = invocation;
  const database = new SupervisorClient(program);
  // Run permission equals full access, so it goes before any third-party code is loaded.
  Deno.permissions.revokeSync({ name: "run" });
  try {
    const [config, { openDatabase, assemble }, { Store }] = await Promise.all([
      readConfig(invocation),
      import("./assemble.ts"),
      import("../../auth/store/store.ts"),
    ]);
    const probes = flags.permissions ? probesFor(program, config) : {};
    const opening = openDatabase(database, config, probes);
    // A mistyped database path must leave no state folder behind. Otherwise the engine starts while the SDK loads.
    if (!existsSync(stateFile(config.stateDir))) await opening;
    using store = new Store(config.stateDir);
    confine(config);
    const [ready, { serveStdio }] = await Promise.all([opening, import("../mcp/stdio.ts")]);
    if (flags.permissions) return print(JSON.stringify({ gate: held(probes), ...ready.held }));

    await using service = await assemble(database, store, { ...config, database: ready.realPath }, warn);
    if (Deno.stdin.isTerminal()) {
      warn("Waiting for an MCP client on standard input. `connect` shows how to set one up.");
    }
    await serveStdio(service);
  } finally {
    await database.close();
  }
}
