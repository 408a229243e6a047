import { Store } from "../../auth/store/store.ts";
import { counted, utc } from "../../auth/text.ts";
import type { Config } from "../../config.ts";
import type { Invocation } from "./invocation.ts";
import { servicePages } from "../server/assemble.ts";
import { print, printTable } from "./terminal.ts";

/** Says where too few people are left to grant or to confirm anything. */
function printShortages(config: Config, { passkeys }: Store): void {
  const enrolled = new Set(passkeys.list(servicePages(config)?.rp ?? "localhost").map(({ person }) => person));
  for (const { name, approvers = [...enrolled], approvals } of config.account ? [] : config.sources) {
    const left = approvers.filter((person) => enrolled.has(person));
    if (left.length >= approvals) continue;
    print(
      `A change${name && ` to ${name}`} needs ${counted(approvals, "approval")}, and ` +
        `${
          left.length === 0 ? "no approver is" : `only ${left.join(" and ")} ${left.length === 1 ? "is" : "are"}`
        } left. ` +
        "None can be confirmed until you enrol another approver, or change `approvers` or `approvals`.",
    );
  }
}

export async function run({ config, operands: [action, fingerprint] }: Invocation): Promise<void> {
  const settings = await config();
  const { stateDir, account } = settings;
  using store = new Store(stateDir);
  if (account && store.passkeys.list().length === 0) {
    throw new Error("The hosted service holds your passkeys. Manage them on AgentAdmit's own site.");
  }
  if (action === "remove" && fingerprint) {
    const revoked = counted(store.passkeys.remove(fingerprint), "grant");
    print(`Removed ${fingerprint}, and revoked the ${revoked} that they approved or held.`);
    return printShortages(settings, store);
  }
  if (action === "reset" && !fingerprint) {
    return print(`Removed every passkey and revoked ${counted(store.passkeys.reset(), "grant")}. Now run \`enroll\`.`);
  }
  if (action) {
    throw new Error("Use `passkeys`, `passkeys remove FINGERPRINT`, `passkeys remove NAME` or `passkeys reset`.");
  }
  const passkeys = store.passkeys.list();
  if (passkeys.length === 0) return print(`There is no passkey in ${stateDir}. \`enroll\` makes one.`);
  printTable([
    ["FINGERPRINT", "ENROLLED", "NAME", "PERSON", "HOST"],
    ...passkeys.map(({ fingerprint, createdAt, name, person, rp }) => [fingerprint, utc(createdAt), name, person, rp]),
  ]);
}
