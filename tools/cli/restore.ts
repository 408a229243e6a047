import { findCopy, InDoubt } from "../../auth/changes/restore.ts";
import { Store } from "../../auth/store/store.ts";
import { counted, utc } from "../../auth/text.ts";
import { exportSql, isPostgresUrl } from "../../db/open.ts";
import { startFromBackup } from "./backup.ts";
import type { Invocation } from "./invocation.ts";
import { connectedConfig } from "../server/launch.ts";
import { controlsFor } from "../server/controls.ts";
import { print, printStream, printTable } from "./terminal.ts";

export async function run(invocation: Invocation): Promise<void> {
  const { operands: [id], flags } = invocation;
  if (flags.sql && flags.purge) throw new Error("Give --sql or --purge, not both.");
  if (!id && (flags.sql || flags.purge)) throw new Error("Name the copy, as in `restore ID`. `restore` lists them.");
  const config = await invocation.config();
  if (config.sources.some(({ database }) => isPostgresUrl(database))) await connectedConfig(invocation);
  using store = new Store(config.stateDir);
  store.sweep();
  const { copies } = store;

  if (id && flags.purge) {
    return print(
      `Erased ${counted(copies.purge(id === "all" ? undefined : findCopy(store, id).id), "copy", "copies")}.`,
    );
  }
  if (id && flags.sql) {
    const copy = findCopy(store, id);
    // Batches are put back newest first.
    const batches = copies.batchesOf(id).toReversed();
    for (const part of batches.length > 0 ? batches : [copies.contentOf(copy)]) {
      printStream(await exportSql(copy.database, part));
    }
    return;
  }
  if (id) {
    startFromBackup(config, store);
    const done = await controlsFor(config, store, invocation.program).restore(id, { accept: Boolean(flags.accept) })
      .catch((error) => {
        if (!(error instanceof InDoubt)) throw error;
        throw new Error(
          `${error.message}\nNothing was changed. If it is the same row, run \`restore ${id} --accept\`.`,
        );
      });
    return print(...done.split("\n"));
  }
  const kept = copies.list().filter(({ source }) => source === (flags.source ?? source));
  if (kept.length === 0) return print(`No rows are kept in ${config.stateDir}.`);
  printTable([
    ["ID", "STATUS", "KEPT UNTIL", "AGENT", "DATABASE", "CHANGE"],
    ...kept.map((copy) => [copy.id, copy.status, utc(copy.expiresAt), copy.agent, copy.database, copy.summary]),
  ]);
}
