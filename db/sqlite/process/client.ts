import { readLines } from "../../runtime/lines.ts";
import { type Child, type Program, startRole } from "../../runtime/program.ts";
import {
  type Answer,
  type CommitHooks,
  failure,
  frame,
  type Job,
  type Ready,
  type Setup,
  unframe,
} from "./protocol.ts";

interface Pending {
  settle(answer: Answer<unknown>): void;
  fail(error: unknown): void;
  hooks?: CommitHooks;
  committing?: boolean;
}

const GONE = failure("database_unavailable", "The server lost its database worker. Ask the human to restart it.");

/** The gate's handle on the database: it starts the supervisor and sends jobs through it. */
export class SupervisorClient {
  readonly #supervisor: Child;
  readonly #pending = new Map<number, Pending>();
  #lastId = 0;
  #gone = false;

  constructor(program: Program) {
    this.#supervisor = startRole(program, "keeper", [`--allow-run=${program.executable}`]);
    readLines(this.#supervisor.output, (line) => this.#receive(line)).finally(() => {
      this.#gone = true;
      for (const { settle, committing } of this.#pending.values()) {
        settle(committing ? { ...GONE, code: "outcome_unknown" } : GONE);
      }
    });
  }

  open(setup: Setup): Promise<Answer<Ready>> {
    return this.#request(0, frame(0, "setup", setup));
  }

  /** Rejects, after rolling back, with whatever the hooks throws. */
  async run<T>(job: Job, signal: AbortSignal, hooks?: CommitHooks): Promise<Answer<T>> {
    if (signal.aborted) return failure("cancelled", "The call was cancelled before it ran.");
    const id = ++this.#lastId;
    const cancel = (): void => this.#supervisor.send(frame(id, "cancel"));
    const answer = this.#request<T>(id, frame(id, "job", job), hooks);
    signal.addEventListener("abort", cancel);
    try {
      return await answer;
    } finally {
      signal.removeEventListener("abort", cancel);
    }
  }

  /** Stops whatever is running and waits until no process is left. */
  async close(): Promise<void> {
    this.#supervisor.end();
    await this.#supervisor.exited;
  }

  #request<T>(id: number, line: string, hooks?: CommitHooks): Promise<Answer<T>> {
    if (this.#gone) return Promise.resolve(GONE);
    return new Promise((settle, fail) => {
      this.#pending.set(id, { settle: settle as Pending["settle"], fail, hooks });
      this.#supervisor.send(line);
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
    if (!pending.hooks) return verb === "prepared" ? this.#supervisor.send(frame(id, "rollback")) : undefined;
    try {
      if (verb === "kept") return pending.hooks.keep(body);
      pending.hooks.intend(JSON.parse(body));
      pending.committing = true;
      this.#supervisor.send(frame(id, "commit"));
    } catch (error) {
      this.#pending.set(id, { settle: () => pending.fail(error), fail: pending.fail });
      if (verb === "prepared") this.#supervisor.send(frame(id, "rollback"));
    }
  }
}
