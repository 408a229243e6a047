import { verifyChain } from "../../auth/audit/verify.ts";
import { checkAccount } from "../../auth/hosted/management.ts";
import { stateFile } from "../../auth/store/state.ts";
import { Store } from "../../auth/store/store.ts";
import { counted } from "../../auth/text.ts";
import type { Config } from "../../config.ts";
import { examine, isPostgresUrl, nameOfUrl } from "../../db/open.ts";
import { withoutPasswords } from "../config/database.ts";
import { accessOf, locationOf, servicePages, userOf } from "../server/assemble.ts";
import { checkService } from "./check_service.ts";
import { hasService } from "../server/endpoint.ts";
import type { Invocation } from "./invocation.ts";
import { connectedConfig, NeedsPermission } from "../server/launch.ts";
import { serviceFor } from "../server/controls.ts";
import { print } from "./terminal.ts";
import { type Permissions, trialStart } from "./trial_start.ts";

async function checkState({ stateDir }: Config): Promise<string> {
  using store = new Store(stateDir);
  const path = stateFile(stateDir);
  if (Deno.build.os !== "windows" && Deno.statSync(path).mode! & 0o077) {
    throw new Error(`Other users can open ${path}. Run \`chmod 600\` on it.`);
  }
  const finding = await verifyChain(store.audit.pages());
  if (finding.ok) return `${path}, with an intact chain of ${counted(finding.head.seq, "record")}`;
  throw new Error(`${finding.problem} Keep ${path} as evidence, and set a new state_dir.`);
}

async function checkAuthority(config: Config): Promise<string> {
  using store = new Store(config.stateDir);
  if (config.account) {
    await checkAccount(serviceFor(config), userOf(config, store));
    return `hosted; ${config.account.apiUrl} accepts the API key`;
  }
  const rp = servicePages(config)?.rp ?? "localhost";
  const passkeys = store.passkeys.list(rp);
  if (passkeys.length === 0) {
    throw new Error(`It is local and has no passkey for ${rp}, so nothing can be granted. Run \`enroll\`.`);
  }
  for (const { name, approvers, approvals } of config.sources) {
    const people = new Set(
      passkeys.map(({ person }) => person).filter((person) => approvers?.includes(person) ?? true),
    );
    if (people.size >= approvals) continue;
    const needs = `${name || "A change"} needs ${counted(approvals, "approval")}`;
    throw new Error(`${needs}, and ${people.size} of those who may approve are enrolled. Run \`enroll --name NAME\`.`);
  }
  return `local, with ${counted(passkeys.length, "passkey")}`;
}

export async function run(invocation: Invocation): Promise<void> {
  let failures = 0;
  const check = async (name: string, examine: () => string | Promise<string>): Promise<void> => {
    try {
      print(`ok    ${name.padEnd(10)} ${await examine()}`);
    } catch (error) {
      failures++;
      print(...`FAIL  ${name.padEnd(10)} ${withoutPasswords((error as Error).message)}`.split("\n"));
    }
  };
  let config: Config | undefined;
  let permissions: Permissions | undefined;
  let isService = false;

  // If it has to start again with more permissions, it must not have printed anything yet.
  await connectedConfig(invocation).catch((error) => error instanceof NeedsPermission && Promise.reject(error));
  await check("Deno", () => Deno.version.deno);
  await check("config", async () => {
    config = await invocation.config();
    return config.hasFile ? config.file : `the defaults, as there is no ${config.file}`;
  });
  if (config) {
    for (const source of config.sources) {
      let warnings: string[] = [];
      await check("database", async () => {
        const { name, database } = source;
        const overrides = { ...invocation.overrides, source: name || undefined };
        permissions = await trialStart({ ...invocation, overrides }, { ...config!, sources: [source] });
        warnings = await examine(locationOf(config!, source), accessOf(source));
        return `${name && `${name}: `}${isPostgresUrl(database) ? nameOfUrl(database) : database}`;
      });
      for (const warning of warnings) print(...`WARN  ${"database".padEnd(10)} ${warning}`.split("\n"));
    }
    await check("state", () => checkState(config!));
    await check("authority", () => checkAuthority(config!));
    isService = Boolean(invocation.flags.http) || hasService(config);
    if (isService) await check("service", () => checkService(config!));
  }
  if (isService) print("", "`serve --http --permissions` shows what each process of the service may do.");
  else if (permissions) {
    print("", "Started as `connect` prints it, each process keeps its open files and pipes, and these permissions:");
    for (const [role, held] of Object.entries<string[]>(permissions)) {
      print(`  ${role.padEnd(7)} ${held.join(", ") || "none"}`);
    }
  }
  if (failures > 0) throw new Error(`\n${counted(failures, "check")} failed.`);
}
