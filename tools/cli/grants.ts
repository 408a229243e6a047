import { standingOf } from "../../auth/store/grants.ts";
import { Store } from "../../auth/store/store.ts";
import { utc } from "../../auth/text.ts";
import type { Invocation } from "./invocation.ts";
import { print, printTable } from "./terminal.ts";

export async function run({ config, flags }: Invocation): Promise<void> {
  const { stateDir } = await config();
  using store = new Store(stateDir);
  const grants = (flags.all ? store.grants.approved() : store.grants.live()).filter(({ source }) =>
    source === (flags.source ?? source)
  );
  if (grants.length === 0) return print(`No agent has access, according to ${stateDir}.`);
  printTable([
    ["ID", "AGENT", "SCOPES", "STATUS", "UNTIL", "CALLS", "DATABASE", "SOURCE", "GRANTED BY", "FOR"],
    ...grants.map((grant) => [
      grant.id,
      grant.agent,
      grant.scopes,
      standingOf(grant),
      grant.expiresAt === null ? "-" : utc(grant.expiresAt),
      grant.ceiling === null ? "-" : `${grant.calls} of ${grant.ceiling}`,
      grant.database,
      grant.source || "-",
      grant.person ?? "-",
      grant.holder ?? "-",
    ]),
  ]);
}
