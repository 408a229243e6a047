/** Whether the service can do its work. Anyone can ask, so a flood of questions costs one check a second. */
import { setTimeout as sleep } from "node:timers/promises";
import type { GateSetup } from "../../auth/gate/call_context.ts";
import type { State } from "../../auth/store/state.ts";
import type { Log } from "./log.ts";

const EVERY_MS = 1000;
const TIMEOUT_MS = 3000;

/** Resolves to a refusal's code if the source does not answer. No caller's SQL runs, and no row is read. */
async function ask({ database, only, hide }: GateSetup): Promise<string | undefined> {
  const job = { access: { scopes: ["db:read"], only, hide }, signal: AbortSignal.timeout(TIMEOUT_MS) };
  const query = database.query({ sql: "SELECT 1", params: [], offset: 0 }, job);
  const answer = await Promise.race([query, sleep(TIMEOUT_MS, undefined, { ref: false })]);
  if (answer?.ok) return undefined;
  return !answer || answer.code === "cancelled" ? "timeout" : answer.code;
}

export class Health {
  #lastWrite = { at: -Infinity, faults: 0 };
  #sources?: Promise<Map<string, boolean>>;

  constructor(private readonly state: State, private readonly setups: GateSetup[], private readonly log: Log) {}

  canRecord(): boolean {
    const faults = this.log.counts.get("fault") ?? 0;
    const isKnown = performance.now() - this.#lastWrite.at < EVERY_MS && faults === this.#lastWrite.faults;
    try {
      // An empty transaction finds a file that is locked or gone, but only a write finds a disk that is full.
      this.state.quickTransaction(() => isKnown || this.state.tryWriting());
      if (!isKnown) this.#lastWrite = { at: performance.now(), faults };
      return true;
    } catch (error) {
      this.log.warner()(`The state file cannot be written: ${(error as Error).message}`);
      return false;
    }
  }

  /** Whether each source answers, by its name. */
  sources(): Promise<Map<string, boolean>> {
    return this.#sources ??= Promise.all(this.setups.map(async (setup) => {
      const [{ source }, code] = [setup.subject, await ask(setup)];
      if (code) this.log.failure({ level: "error", event: "source_down", source, code });
      return [source, !code] as const;
    })).then((answers) => new Map(answers))
      .finally(() => Deno.unrefTimer(setTimeout(() => this.#sources = undefined, EVERY_MS)));
  }
}
