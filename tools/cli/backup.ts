import { existsSync } from "node:fs";
import { dirname, relative } from "node:path";
import { backUp, recover, type SourceFile } from "../../auth/store/backup.ts";
import { Store } from "../../auth/store/store.ts";
import type { Config } from "../../config.ts";
import { isPostgresUrl, type Opened } from "../../db/open.ts";
import { demandState } from "./demand_state.ts";
import type { Invocation } from "./invocation.ts";
import { print, warn } from "./terminal.ts";

/** A server can no longer look at paths, and goes by the sources of `config` that it has `opened`. */
function sourceFiles({ sources, file }: Config, opened?: Opened[]): SourceFile[] {
  return sources.flatMap(({ name, database }, i) =>
    isPostgresUrl(database) ? [] : {
      source: name,
      database: opened?.[i]?.database.name ?? (existsSync(database) ? Deno.realPathSync(database) : database),
      relative: relative(dirname(file), database),
    }
  );
}

/** Call this before any database is written. In a backup, the copies still name the files of the old folder. */
export function startFromBackup(config: Config, store: Store, opened?: Opened[]): void {
  const { seq } = store.audit.head();
  const told = recover(store, sourceFiles(config, opened));
  if (!told) return;
  warn(
    `${told}. Revoke and remove again what you have revoked or removed since, and resume a feed with --after ${seq}.`,
  );
}

export async function run({ config, operands: [file], locate }: Invocation): Promise<void> {
  if (!file) throw new Error("Name the new file, as in `backup FILE`.");
  const settings = await config();
  demandState(settings.stateDir);
  using store = new Store(settings.stateDir);
  const last = await backUp(store, locate(file), sourceFiles(settings));
  print(`Backed up the state, up to audit record ${last}, to ${locate(file)}.`);
  warn(
    "It holds kept rows, unencrypted, and not the databases. To start from it, make it state.db in an empty state_dir.",
  );
}
