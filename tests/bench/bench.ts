// `deno task bench [PART...]` prints the figures in docs/performance.md. It reads /proc, so it needs Linux.
import { changesAtScale, insertAtScale, manyTables } from "./changes.ts";
import { compareHttp } from "./http.ts";
import { backfill, oneTransaction } from "./large.ts";
import { pagesAtScale } from "./pages.ts";
import { migrations } from "./migrations.ts";
import { comparePeers, compareWal } from "./peers.ts";
import { besidePgbench } from "./pgbench.ts";
import { comparePostgres } from "./postgres.ts";
import { auditAtScale, deadline, listAtScale, longRun } from "./scale.ts";
import { capacity, upkeep } from "./service.ts";

const PARTS = {
  peers: comparePeers,
  wal: compareWal,
  http: compareHttp,
  postgres: comparePostgres,
  changes: changesAtScale,
  large: oneTransaction,
  backfill,
  migrations,
  pgbench: besidePgbench,
  insert: insertAtScale,
  tables: manyTables,
  pages: pagesAtScale,
  audit: auditAtScale,
  capacity,
  upkeep,
  calls: longRun,
  list: listAtScale,
  deadline,
};
const wanted = Deno.args.length > 0 ? Deno.args : Object.keys(PARTS);
if (wanted.some((name) => !Object.hasOwn(PARTS, name))) {
  console.error(`Usage: deno task bench [${Object.keys(PARTS).join(" | ")}]`);
  Deno.exit(1);
}
for (const name of wanted) {
  console.log(`\n== ${name}`);
  await PARTS[name]();
}
