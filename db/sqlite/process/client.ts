import { readLines } from "../../runtime/lines.ts";
import { type Child, type Program, startRole } from "../../runtime/program.ts";
import { type Answer, failure, frame, type Job, type Ready, type Setup, unframe, type Witness } from "./protocol.ts";

interface Pending {
  settle(answer: Answer<unknown>): void;
  fail(error: unknown): void;
  witness?: Witness;
  committing?: boolean;
}

const GONE = failure("database_unavailable", "The server lost its database engine. Ask the human to restart it.");

/** The gate's handle on the database: it starts the keeper and sends jobs through it. */
export class DatabaseClient {
  readonly #keeper: Child;
  readonly #pending = new Map<number, Pending>();
  #lastId = 0;
  #gone = false;

  constructor(program: Program) {
    this.#keeper = startRole(program, "keeper", [`--allow-run=${program.executable}`]);
    readLines(this.#keeper.output, (line) => this.#receive(line)).finally(() => {
      this.#gone = true;
      for (const { settle, committing } of this.#pending.values()) {
        settle(committing ? { ...GONE, code: "outcome_unknown" } : GONE);
      }
    });
  }

  open(setup: Setup): Promise<Answer<Ready>> {
    return this.#request(0, frame(0, "setup", setup));
  }

  /** Rejects, after rolling back, with whatever the witness throws. */
  async run<T>(job: Job, signal: AbortSignal, witness?: Witness): Promise<Answer<T>> {
    if (signal.aborted) return failure("cancelled", "The call was cancelled before it ran.");
    const id = ++this.#lastId;
    const cancel = (): void => this.#keeper.send(frame(id, "cancel"));
    const answer = this.#request<T>(id, frame(id, "job", job), witness);
    signal.addEventListener("abort", cancel);
    try {
      return await answer;
    } finally {
      signal.removeEventListener("abort", cancel);
    }
  }

  /** Stops whatever is running and waits until no process is left. */
  async close(): Promise<void> {
    this.#keeper.end();
    await this.#keeper.exited;
  }

  #request<T>(id: number, line: string, witness?: Witness): Promise<Answer<T>> {
    if (this.#gone) return Promise.resolve(GONE);
    return new Promise((settle, fail) => {
      this.#pending.set(id, { settle: settle as Pending["settle"], fail, witness });
      this.#keeper.send(line);
    });
  }

  #receive(line: string): void {
    const { id, verb, body } = unframe(line);
    const pending = this.#pending.get(id);
    if (!pending) return;
    if (verb === "ready" || verb === "done") {
      this.#pending.delete(id);
      return pending.settle(JSON.parse(body));
    }
    if (!pending.witness) return verb === "prepared" ? this.#keeper.send(frame(id, "rollback")) : undefined;
    try {
      if (verb === "kept") return pending.witness.keep(body);
      pending.witness.intend(JSON.parse(body));
      pending.committing = true;
      this.#keeper.send(frame(id, "commit"));
    } catch (error) {
      this.#pending.set(id, { settle: () => pending.fail(error), fail: pending.fail });
      if (verb === "prepared") this.#keeper.send(frame(id, "rollback"));
    }
  }
}
