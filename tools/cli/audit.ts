import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { AuditLog } from "../../auth/audit/log.ts";
import { search } from "../../auth/audit/search.ts";
import { parseSpan } from "../../auth/audit/times.ts";
import { verifyChain } from "../../auth/audit/verify.ts";
import { REFUSAL_CODES } from "../../auth/refusal.ts";
import { archive } from "../../auth/store/archive.ts";
import { stateFile } from "../../auth/store/state.ts";
import { Store } from "../../auth/store/store.ts";
import { describeEffect } from "../../auth/changes/summary.ts";
import { counted } from "../../auth/text.ts";
import { didYouMean } from "../../db/database.ts";
import { inLittleMemory, pagesOf } from "./audit_pages.ts";
import { demandState } from "./demand_state.ts";
import type { Invocation } from "./invocation.ts";
import { print, printStream, printTable, warn } from "./terminal.ts";

type Flags = Invocation["flags"];

const FOLLOW_MS = 200;
/** The flags of each action, and how many files it takes at least and at most. */
const ACTIONS = new Map<string | undefined, [flags: string[], least: number, most: number]>([
  [undefined, [["agent", "tool", "table", "verdict", "since", "until", "limit"], 0, 0]],
  ["export", [["after", "follow"], 0, 0]],
  ["verify", [["head", "key"], 0, Infinity]],
  ["archive", [["before"], 1, 1]],
]);

function show(
  { state, audit }: Store,
  { agent, tool, table, source, verdict, since, until, limit = "100" }: Flags,
): void {
  const verdicts = ["allowed", "refused", ...REFUSAL_CODES];
  if (verdict && !verdicts.includes(verdict)) {
    throw new Error(`--verdict takes allowed, refused or a refusal code.${didYouMean(verdict, verdicts)}`);
  }
  if (!/^[1-9]\d{0,5}$/.test(limit)) {
    throw new Error("--limit takes a number from 1 to 999999. `audit export` gives all.");
  }
  // The same day given twice can only mean all of that day.
  const times = { since: parseSpan(since)?.start, until: parseSpan(until)?.[since === until ? "end" : "start"] };
  const filter = { agent, tool, table, source, verdict, ...times };
  const { found } = search(state, filter, Number(limit) + 1, audit.head().seq + 1);
  if (found.length === 0) return print("No record matches.");
  printTable([
    ["NO.", "TIME (UTC)", "AGENT", "WHAT", "VERDICT", "OUTCOME", "GRANT", "DATABASE", "SUMMARY"],
    ...found.slice(0, Number(limit)).reverse().map((record) =>
      "damaged" in record
        ? [String(record.seq), ...Array(7).fill("-"), `Record ${record.seq} is damaged and cannot be read.`]
        : [
          String(record.seq),
          record.time.slice(0, 19).replace("T", " "),
          record.agent ?? "-",
          record.event === "call" ? record.tool ?? "-" : record.event,
          record.verdict ?? "-",
          record.outcome ?? "-",
          record.connection ?? "-",
          record.source ?? record.database ?? "-",
          (record.summary ?? "") + (record.effect ? `  [${describeEffect(record.effect)}]` : "") +
          (record.by || record.confirmed_by ? `  [by ${record.by ?? record.confirmed_by}]` : "") +
          (record.for ? `  [for ${record.for}]` : "") +
          (record.skipped ? `  [after ${counted(record.skipped, "unrecorded call")} with no grant]` : ""),
        ]
    ),
  ]);
  if (audit.skipped() > 0) {
    warn(`Since the last record, ${counted(audit.skipped(), "call")} with no grant went unrecorded.`);
  }
  if (found.length > Number(limit)) warn(`These are the latest ${limit}. Raise --limit for more.`);
}

async function verify(lines: Iterable<string[]>, { head, key }: Flags, mayContinue: boolean): Promise<void> {
  if (head && !/^[0-9a-f]{64}$/.test(head)) throw new Error("--head takes the 64 digits that `audit verify` printed.");
  const pinned = key?.split(",").map((text) => text.trim());
  const finding = await verifyChain(inLittleMemory(lines), { head, passkeys: pinned, mayContinue });
  if (!finding.ok) throw new Error(`${finding.problem} Do not rely on this chain; compare it with an earlier export.`);
  const { passkeys, signed, unsigned, archived, erased, unaccounted } = finding;
  const notes = [
    archived > 0 &&
    `It starts at record ${archived + 1}. To check those before it too, name the archives and then an export.`,
    erased > 0 && `Text was erased from ${counted(erased, "record")}.`,
    unaccounted > 0 &&
    `For ${unaccounted} of them this archive has no \`forget\` record. Verify it with what follows it.`,
    unsigned > 0 && `AgentAdmit holds the signatures for ${counted(unsigned, "hosted approval")}.`,
  ];
  print(
    `The chain is intact: ${counted(finding.head.seq - archived, "record")}, ${
      counted(signed, "passkey signature")
    } checked.`,
    ...notes.filter((note) => note !== false),
    `Head: ${finding.head.hash}`,
    ...passkeys.map(({ fingerprint, active }) => `Passkey: ${fingerprint}${active ? "" : " (removed)"}`),
  );
}

/** A feed must not go on in silence after a gap, or in a chain that has gone back. */
function readAfter(audit: AuditLog, given: string): number {
  if (!/^\d{1,15}$/.test(given)) throw new Error("--after takes the `seq` of the last record that you have, or 0.");
  const [after, archived, head] = [Number(given), audit.archived().seq, audit.head().seq];
  if (after < archived) {
    throw new Error(`The records up to ${archived} are in an archive. Read that, and then give --after ${archived}.`);
  }
  if (after > head) throw new Error(`The chain ends at record ${head}. Is this another state file, or a backup?`);
  return after;
}

async function exportChain(audit: AuditLog, flags: Flags): Promise<void> {
  let last = flags.after === undefined ? undefined : readAfter(audit, flags.after);
  if (last === undefined) {
    last = audit.archived().seq;
    for (const lines of inLittleMemory(audit.pages())) {
      printStream(lines);
      last += lines.length;
    }
    if (!flags.follow) return;
  }
  do {
    for (const page of inLittleMemory(audit.pagesAfter(last))) {
      printStream(page.lines);
      last = page.last;
    }
  } while (flags.follow && await sleep(FOLLOW_MS, true));
}

async function archiveChain(stateDir: string, path: string, { before }: Flags): Promise<void> {
  const time = parseSpan(before)?.start;
  if (!time) throw new Error("Say which records to move, as in `audit archive --before 90d FILE`.");
  using store = new Store(stateDir);
  const { first, last, stoppedAt } = await archive(store, inLittleMemory(store.audit.pages()), time, path);
  print(`Moved ${counted(last.seq - first + 1, "record")}, ${first} to ${last.seq}, to ${path}.`, `Head: ${last.hash}`);
  if (stoppedAt) warn(`It stopped at record ${stoppedAt}, which begins a change that is running or in doubt.`);
}

async function demandExport(path: string): Promise<void> {
  const info = await Deno.stat(path).catch(() => undefined);
  if (info && !info.isDirectory && !(info.isFile && info.size === 0)) return;
  throw new Error(`${path} is missing, empty or a folder. \`audit export > FILE\` makes an export.`);
}

export async function run({ config, operands: [action, ...files], flags, locate }: Invocation): Promise<void> {
  const [own, least = 0, most = 0] = ACTIONS.get(action) ?? [];
  if (!own || files.length < least || files.length > most) {
    throw new Error(
      "Use `audit`, `audit export > FILE`, `audit verify [FILE...]` or `audit archive --before TIME FILE`.",
    );
  }
  // An ignored --head would look like a check that had passed, and a chain with gaps cannot be verified.
  const stray = [...ACTIONS.values()].flatMap(([all]) => all).find((flag) => flags[flag] && !own.includes(flag)) ??
    (action === "archive" && flags.source && "source");
  if (stray) throw new Error(`--${stray} does not apply here. \`audit --help\` shows the usage.`);
  const paths = files.map(locate);
  if (action === "verify" && paths.length > 0) {
    for (const path of paths) await demandExport(path);
    return await verify(pagesOf(paths), flags, true);
  }
  const { stateDir } = await config();
  if (action) demandState(stateDir);
  if (action === "archive") return await archiveChain(stateDir, paths[0]!, flags);
  // A temporary copy, which is how a read-only folder is read, would never grow.
  using store = existsSync(stateFile(stateDir)) && !flags.follow ? Store.forReading(stateDir) : new Store(stateDir);
  if (action === "export") await exportChain(store.audit, flags);
  else if (action === "verify") await verify(store.audit.pages(), flags, false);
  else show(store, flags);
}
