import { Store } from "../../auth/store/store.ts";
import { counted, utc } from "../../auth/text.ts";
import type { Invocation } from "./invocation.ts";
import { print, printTable } from "./terminal.ts";

export async function run({ config, operands: [action, fingerprint] }: Invocation): Promise<void> {
  const { stateDir, account } = await config();
  using store = new Store(stateDir);
  if (account && store.passkeys.list().length === 0) {
    throw new Error("The hosted service holds your passkeys. Manage them on AgentAdmit's own site.");
  }
  if (action === "remove" && fingerprint) {
    return print(
      `Removed it, and revoked the ${counted(store.passkeys.remove(fingerprint), "grant")} that it approved.`,
    );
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
