import { Store } from "../../auth/store/store.ts";
import { counted, utc } from "../../auth/text.ts";
import type { Invocation } from "./invocation.ts";
import { print, printTable } from "./terminal.ts";

export async function run({ config, operands: [action, fingerprint] }: Invocation): Promise<void> {
  const { stateDir, account } = await config();
  if (account) throw new Error("The hosted service holds your passkeys. Manage them on AgentAdmit's own site.");
  using store = new Store(stateDir);
  if (action === "remove" && fingerprint) {
    return print(
      `Removed it, and revoked the ${counted(store.passkeys.remove(fingerprint), "grant")} that it approved.`,
    );
  }
  if (action === "reset" && !fingerprint) {
    return print(`Removed every passkey and revoked ${counted(store.passkeys.reset(), "grant")}. Now run \`enroll\`.`);
  }
  if (action) throw new Error("Use `passkeys`, `passkeys remove FINGERPRINT` or `passkeys reset`.");
  const passkeys = store.passkeys.list();
  if (passkeys.length === 0) return print(`There is no passkey in ${stateDir}. \`enroll\` makes one.`);
  printTable([
    ["FINGERPRINT", "ENROLLED", "NAME"],
    ...passkeys.map(({ fingerprint, createdAt, name }) => [fingerprint, utc(createdAt), name]),
  ]);
}
