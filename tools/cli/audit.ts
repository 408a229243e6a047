import { existsSync } from "node:fs";
import { parseTime, search } from "../../auth/audit/search.ts";
import { verifyChain } from "../../auth/audit/verify.ts";
import { REFUSAL_CODES } from "../../auth/refusal.ts";
import { stateFile } from "../../auth/store/state.ts";
import { Store } from "../../auth/store/store.ts";
import { describeEffect } from "../../auth/changes/summary.ts";
import { counted } from "../../auth/text.ts";
import { didYouMean } from "../../db/database.ts";
import { collectEvery } from "../../db/runtime/heap.ts";
import { lineSplitter } from "../../db/runtime/lines.ts";
import type { Invocation } from "./invocation.ts";
import { print, printStream, printTable, warn } from "./terminal.ts";

type Flags = Invocation["flags"];

const FILTERS = ["agent", "tool", "table", "verdict", "since", "until", "limit"];
const EXPECTATIONS = ["head", "key"];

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
  const filter = { agent, tool, table, source, verdict, since: parseTime(since), until: parseTime(until) };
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
          (record.skipped ? `  [after ${counted(record.skipped, "unrecorded call")} with no grant]` : ""),
        ]
    ),
  ]);
  if (audit.skipped() > 0) {
    warn(`Since the last record, ${counted(audit.skipped(), "call")} with no grant went unrecorded.`);
  }
  if (found.length > Number(limit)) warn(`These are the latest ${limit}. Raise --limit for more.`);
}

function* inLittleMemory(pages: Iterable<string[]>): Generator<string[]> {
  const worked = collectEvery(50_000);
  for (const page of pages) {
    yield page;
    worked(page.length);
  }
}

function* pagesOf(path: string): Generator<string[]> {
  using file = Deno.openSync(path);
  const lines: string[] = [];
  const push = lineSplitter((line) => lines.push(line));
  const buffer = new Uint8Array(1 << 20);
  for (let size; (size = file.readSync(buffer)) !== null; yield lines.splice(0)) push(buffer.subarray(0, size));
  push(Uint8Array.of(10));
  yield lines;
}

async function verify(lines: Iterable<string[]>, { head, key }: Flags): Promise<void> {
  if (head && !/^[0-9a-f]{64}$/.test(head)) throw new Error("--head takes the 64 digits that `audit verify` printed.");
  const finding = await verifyChain(inLittleMemory(lines), {
    head,
    passkeys: key?.split(",").map((text) => text.trim()),
  });
  if (!finding.ok) throw new Error(`${finding.problem} Do not rely on this chain; compare it with an earlier export.`);
  const { passkeys, signed, unsigned } = finding;
  print(
    `The chain is intact: ${counted(finding.head.seq, "record")}, ${counted(signed, "passkey signature")} checked.`,
    ...unsigned > 0 ? [`AgentAdmit holds the signatures for ${counted(unsigned, "hosted approval")}.`] : [],
    `Head: ${finding.head.hash}`,
    ...passkeys.map(({ fingerprint, active }) => `Passkey: ${fingerprint}${active ? "" : " (removed)"}`),
  );
}

export async function run({ config, operands: [action, file], flags, locate }: Invocation): Promise<void> {
  if (action && action !== "verify" && (action !== "export" || file)) {
    throw new Error("Use `audit`, `audit export > FILE` or `audit verify [FILE]`.");
  }
  // An ignored --head would look like a check that had passed, and a chain with gaps cannot be verified.
  const stray = [...action ? FILTERS : [], ...action === "verify" ? [] : EXPECTATIONS].find((flag) => flags[flag]);
  if (stray) throw new Error(`--${stray} does not apply here. \`audit --help\` shows the usage.`);
  if (file) {
    const path = locate(file);
    const info = await Deno.stat(path).catch(() => undefined);
    if (!info || info.isDirectory || (info.isFile && info.size === 0)) {
      throw new Error(`${path} is missing, empty or a folder. \`audit export > FILE\` makes an export.`);
    }
    return await verify(pagesOf(path), flags);
  }
  const { stateDir } = await config();
  // An empty chain made on the spot would pass for an intact one.
  if (action && !existsSync(stateFile(stateDir))) {
    throw new Error(`There is no audit trail in ${stateDir}. Check --config, or the folder that you are in.`);
  }
  using store = existsSync(stateFile(stateDir)) ? Store.forReading(stateDir) : new Store(stateDir);
  if (action === "export") { for (const page of inLittleMemory(store.audit.pages())) printStream(page); }
  else if (action === "verify") await verify(store.audit.pages(), flags);
  else show(store, flags);
}
