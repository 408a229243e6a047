import { Store } from "../../auth/store/store.ts";
import { counted, utc } from "../../auth/text.ts";
import { exportSql } from "../../db/sqlite/change/undo.ts";
import type { Invocation } from "./invocation.ts";
import { controlsFor } from "./owner.ts";
import { print, printStream, printTable } from "./terminal.ts";

export async function run(invocation: Invocation): Promise<void> {
  const { operands: [id], flags } = invocation;
  if (flags.sql && flags.purge) throw new Error("Give --sql or --purge, not both.");
  if (!id && (flags.sql || flags.purge)) throw new Error("Name the copy, as in `restore ID`. `restore` lists them.");
  const config = await invocation.config();
  using store = new Store(config.stateDir);
  store.sweep();
  const { copies } = store;

  if (id && flags.purge) {
    const doomed = id === "all" ? copies.list() : [copies.byId(id)];
    copies.purge(doomed);
    return print(`Erased ${counted(doomed.length, "copy", "copies")}.`);
  }
  if (id && flags.sql) return printStream(exportSql({ ...copies.byId(id), parts: () => copies.parts(id) }));
  if (id) return print(controlsFor(invocation, config, store).restore(id));

  const kept = copies.list();
  if (kept.length === 0) return print(`No rows are kept in ${config.stateDir}.`);
  printTable([
    ["ID", "STATUS", "KEPT UNTIL", "AGENT", "DATABASE", "CHANGE"],
    ...kept.map((copy) => [copy.id, copy.status, utc(copy.expiresAt), copy.agent, copy.database, copy.summary]),
  ]);
}
