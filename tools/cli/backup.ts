import { existsSync } from "node:fs";
import { dirname, relative } from "node:path";
import { backUp, recover, type SourceFile } from "../../auth/store/backup.ts";
import { Store } from "../../auth/store/store.ts";
import type { Config } from "../../config.ts";
import { isPostgresUrl, type Opened } from "../../db/open.ts";
import { demandState } from "./demand_state.ts";
import type { Invocation } from "./invocation.ts";
import { print, warn } from "./terminal.ts";

/** `realPathOf` is given each SQLite file's path, and the position of its source. */
function sourceFiles({ sources, file }: Config, realPathOf: (path: string, i: number) => string): SourceFile[] {
  return sources.flatMap(({ name, database }, i) =>
    isPostgresUrl(database)
      ? []
      : { source: name, database: realPathOf(database, i), relative: relative(dirname(file), database) }
  );
}

/** For a server whose state file is a backup. `opened` are the sources of `config`. */
export function startFromBackup(config: Config, store: Store, opened: Opened[]): void {
  const told = recover(store, sourceFiles(config, (_, i) => opened[i]!.database.name));
  if (told) warn(`${told}. Revoke and remove again what you have revoked or removed since.`);
}

export async function run({ config, operands: [file], locate }: Invocation): Promise<void> {
  if (!file) throw new Error("Name the new file, as in `backup FILE`.");
  const settings = await config();
  demandState(settings.stateDir);
  using store = new Store(settings.stateDir);
  const files = sourceFiles(settings, (path) => existsSync(path) ? Deno.realPathSync(path) : path);
  const last = await backUp(store, locate(file), files);
  print(`Backed up the state, up to audit record ${last}, to ${locate(file)}.`);
  warn(
    "It holds kept rows, unencrypted, and not the databases. To start from it, make it state.db in an empty state_dir.",
  );
}
