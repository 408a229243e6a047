import { verifyChain } from "../../auth/audit/verify.ts";
import { checkAccount } from "../../auth/hosted/management.ts";
import { stateFile } from "../../auth/store/state.ts";
import { Store } from "../../auth/store/store.ts";
import { counted } from "../../auth/text.ts";
import type { Config } from "../../config.ts";
import { userOf } from "./assemble.ts";
import type { Invocation } from "./invocation.ts";
import { serviceFor } from "./owner.ts";
import { print } from "./terminal.ts";
import { type Permissions, trialStart } from "./trial_start.ts";

/** The oldest that has been tested. */
const MINIMUM_DENO = "2.9";

function checkDeno(): string {
  const { deno } = Deno.version;
  if (deno.localeCompare(MINIMUM_DENO, "en", { numeric: true }) >= 0) return deno;
  throw new Error(`${deno} is older than ${MINIMUM_DENO}. Run \`deno upgrade\`.`);
}

async function checkState({ stateDir }: Config): Promise<string> {
  using store = new Store(stateDir);
  const path = stateFile(stateDir);
  if (Deno.build.os !== "windows" && Deno.statSync(path).mode! & 0o077) {
    throw new Error(`Other users can open ${path}. Run \`chmod 600\` on it.`);
  }
  const finding = await verifyChain(store.audit.lines());
  if (finding.ok) return `${path}, with an intact chain of ${counted(finding.head.seq, "record")}`;
  throw new Error(`${finding.problem} Keep ${path} as evidence, and set a new state_dir.`);
}

async function checkAuthority(invocation: Invocation, config: Config): Promise<string> {
  using store = new Store(config.stateDir);
  if (config.account) {
    await checkAccount(serviceFor(invocation, config), userOf(config, store));
    return `hosted; ${config.account.apiUrl} accepts the API key`;
  }
  const { length } = store.passkeys.list();
  if (length > 0) return `local, with ${counted(length, "passkey")}`;
  throw new Error("It is local and has no passkey, so nothing can be granted. Run `enroll`.");
}

export async function run(invocation: Invocation): Promise<void> {
  let failures = 0;
  const check = async (name: string, examine: () => string | Promise<string>): Promise<void> => {
    try {
      print(`ok    ${name.padEnd(10)} ${await examine()}`);
    } catch (error) {
      failures++;
      print(...`FAIL  ${name.padEnd(10)} ${(error as Error).message}`.split("\n"));
    }
  };
  let config: Config | undefined;
  let permissions: Permissions | undefined;

  await check("Deno", checkDeno);
  await check("config", async () => {
    config = await invocation.config();
    return config.hasFile ? config.file : `the defaults, as there is no ${config.file}`;
  });
  if (config) {
    await check("database", async () => {
      permissions = await trialStart(invocation, config!);
      return config!.database;
    });
    await check("state", () => checkState(config!));
    await check("authority", () => checkAuthority(invocation, config!));
  }
  if (permissions) {
    print("", "Started as `connect` prints it, each process keeps its open files and pipes, and these permissions:");
    for (const [role, held] of Object.entries<string[]>(permissions)) {
      print(`  ${role.padEnd(7)} ${held.join(", ") || "none"}`);
    }
  }
  if (failures > 0) throw new Error(`\n${counted(failures, "check")} failed.`);
}
