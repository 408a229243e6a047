import { findTraces, forget, type Traces } from "../../auth/store/forget.ts";
import { matcherFor, MIN_LETTERS } from "../../auth/store/matcher.ts";
import { Store } from "../../auth/store/store.ts";
import { counted } from "../../auth/text.ts";
import { inLittleMemory } from "./audit_pages.ts";
import { demandState } from "./demand_state.ts";
import type { Invocation } from "./invocation.ts";
import { print } from "./terminal.ts";

/** Such as `3, 7 to 9`. */
function ranges(numbers: number[]): string {
  const runs: number[][] = [];
  for (const number of numbers) {
    if (runs.at(-1)?.at(-1) === number - 1) runs.at(-1)![1] = number;
    else runs.push([number]);
  }
  return runs.map((run) => run.join(" to ")).join(", ");
}

function printLasting({ lasting, lastingUntil }: Traces): void {
  if (lasting.length === 0) return;
  print(
    "",
    `It cannot be erased from ${counted(lasting.length, "audit record")} without breaking the chain: ${
      ranges(lasting)
    }.`,
    "Those are from an earlier release, name a person who asked or approved, or are damaged.",
  );
  if (!lastingUntil) return;
  const after = new Date(Date.parse(lastingUntil) + 1).toISOString();
  print(
    `To be rid of them, run \`audit archive --before ${after} FILE\`, delete FILE or lock it away, and run this again.`,
  );
}

export async function run({ config, operands: [text = ""], flags }: Invocation): Promise<void> {
  const matches = matcherFor(text);
  if (!matches) {
    throw new Error(
      `Give a text of at least ${MIN_LETTERS} letters or digits, as in \`forget ada@example.com\`. ` +
        "One that is too short would match nearly everything.",
    );
  }
  const { stateDir } = await config();
  demandState(stateDir);
  using store = new Store(stateDir);
  const traces = findTraces(store, inLittleMemory(store.audit.pagesAfter(store.audit.archived().seq)), matches);
  const { copies, calls, labels, records, people, inCheckpoint } = traces;
  const isClean = flags["dry-run"] || await forget(store, traces, matches);
  const others = calls.length + labels.length;
  print(
    `${flags["dry-run"] ? "Would erase" : "Erased"} it from ${counted(records.length, "audit record")}, ` +
      `${counted(copies.length, "copy", "copies")} of rows and ${counted(others, "other place")} in the state file.`,
    ...copies.length > 0 ? [`A copy goes whole, so its change can no longer be undone: ${copies.join(", ")}.`] : [],
    "This does not reach the databases, or any backup, archive or export.",
    ...people.map((name) =>
      `${name} has a passkey or a live grant, and so stays. Run \`passkeys remove ${name}\` first.`
    ),
    ...inCheckpoint
      ? ["The archives' checkpoint names it. Archive again once the grants that it concerns have ended."]
      : [],
  );
  printLasting(traces);
  if (!isClean) {
    throw new Error("Old bytes may still hold it, as when another process reads the state file. Run this again.");
  }
}
