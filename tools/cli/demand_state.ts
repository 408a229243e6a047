import { existsSync } from "node:fs";
import { stateFile } from "../../auth/store/state.ts";

/** For a command that would seem to succeed on an empty state file made on the spot. */
export function demandState(stateDir: string): void {
  if (existsSync(stateFile(stateDir))) return;
  throw new Error(`There is no audit trail in ${stateDir}. Check --config, or the folder that you are in.`);
}
