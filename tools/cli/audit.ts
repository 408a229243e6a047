import { createReadStream, existsSync } from "node:fs";
import { createInterface } from "node:readline";
import type { AuditLog } from "../../auth/audit/log.ts";
import { verifyChain } from "../../auth/audit/verify.ts";
import { describeEffect } from "../../auth/effect.ts";
import { REFUSAL_CODES } from "../../auth/refusal.ts";
import { stateFile } from "../../auth/store/state.ts";
import { Store } from "../../auth/store/store.ts";
import { counted } from "../../auth/text.ts";
import { collectEvery } from "../../db/runtime/heap.ts";
import { didYouMean } from "../../db/nearest.ts";
import type { Invocation } from "./invocation.ts";
import { print, printStream, printTable, warn } from "./terminal.ts";

type Flags = Invocation["flags"];

const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3600_000, d: 86_400_000 };
const FILTERS = ["agent", "tool", "verdict", "since", "until", "limit"];
const EXPECTATIONS = ["head", "key"];

function timeOf(text: string | undefined): Date | undefined {
  if (text === undefined) return undefined;
  const [, amount, unit] = /^(\d{1,6})([smhd])$/.exec(text) ?? [];
  if (unit) return new Date(Date.now() - Number(amount) * UNIT_MS[unit]!);
  const [, day, clock = "00:00", zone = "Z"] = /^(\d{4}-\d\d-\d\d)(?:[T ]([\d:.]+))?(Z|[-+][\d:]+)?$/.exec(text) ?? [];
  const time = new Date(`${day}T${clock}${zone}`);
  if (day && !Number.isNaN(time.getTime())) return time;
  throw new Error(`${JSON.stringify(text)} is not a time. Write 2026-01-31, 2026-01-31T09:00, or an age such as 2h.`);
}

function show(audit: AuditLog, { agent, tool, verdict, since, until, limit = "100" }: Flags): void {
  const verdicts = ["allowed", "refused", ...REFUSAL_CODES];
  if (verdict && !verdicts.includes(verdict)) {
    throw new Error(`--verdict takes allowed, refused or a refusal code.${didYouMean(verdict, verdicts)}`);
  }
  if (!/^[1-9]\d{0,5}$/.test(limit)) {
    throw new Error("--limit takes a number from 1 to 999999. `audit export` gives all.");
  }
  const found = audit.search({ agent, tool, verdict, since: timeOf(since), until: timeOf(until) }, Number(limit) + 1);
  if (found.length === 0) return print("No record matches.");
  printTable([
    ["NO.", "TIME (UTC)", "AGENT", "WHAT", "VERDICT", "OUTCOME", "SUMMARY"],
    ...found.slice(0, Number(limit)).reverse().map((record) => [
      String(record.seq),
      record.time.slice(0, 19).replace("T", " "),
      record.agent ?? "-",
      record.event === "call" ? record.tool! : record.event,
      record.verdict ?? "-",
      record.outcome ?? "-",
      (record.summary ?? "") + (record.effect ? `  [${describeEffect(record.effect)}]` : ""),
    ]),
  ]);
  if (found.length > Number(limit)) warn(`These are the latest ${limit}. Raise --limit for more.`);
}

async function* inLittleMemory(lines: Iterable<string> | AsyncIterable<string>): AsyncGenerator<string> {
  const worked = collectEvery(20_000);
  for await (const line of lines) {
    yield line;
    worked();
  }
}

async function verify(lines: Iterable<string> | AsyncIterable<string>, { head, key }: Flags): Promise<void> {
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
    return await verify(createInterface({ input: createReadStream(path) }), flags);
  }
  const { stateDir } = await config();
  // An empty chain made on the spot would pass for an intact one.
  if (action && !existsSync(stateFile(stateDir))) {
    throw new Error(`There is no audit trail in ${stateDir}. Check --config, or the folder that you are in.`);
  }
  using store = new Store(stateDir);
  if (action === "export") printStream(store.audit.lines());
  else if (action === "verify") await verify(store.audit.lines(), flags);
  else show(store.audit, flags);
}
