import { type Answer, failure } from "../../database.ts";
import { readLines } from "../../runtime/lines.ts";
import { type Child, type Program, startRole } from "../../runtime/program.ts";
import type { Runner } from "../database.ts";
import type { JobHooks } from "../job.ts";
import { frame, type Message, type Opening, type Ready, unframe } from "./protocol.ts";

interface Pending {
  settle(answer: Answer<unknown>): void;
  hooks?: JobHooks;
  /** What a hook threw. The job is told to roll back when it next asks for anything. */
  thrown?: { error: unknown };
  /** A hook that is still at work, which the job's answer must not overtake. */
  intending?: Promise<void>;
  committing?: boolean;
}

const GONE = failure("database_unavailable", "The server lost its database engine. Ask the human to restart it.");

/** The gate's end of the supervisor: it starts that process and sends jobs through it. */
export class SupervisorClient implements AsyncDisposable {
  readonly #supervisor: Child;
  readonly #pending = new Map<number, Pending>();
  #lastId = 0;
  #gone = false;

  constructor(program: Program, env: Record<string, string>) {
    const entry = program.entry?.endsWith(".ts") ? new URL("./main.ts", import.meta.url).href : program.entry;
    // The supervisor may read nothing from the environment, so it is told what to pass on to its workers.
    this.#supervisor = startRole({ ...program, entry }, "keeper", [`--allow-run=${program.executable}`], env);
    this.#supervisor.send(JSON.stringify(env) + "\n");
    readLines(this.#supervisor.output, (line) => this.#receive(line)).finally(() => {
      this.#gone = true;
      for (const { settle, committing } of this.#pending.values()) {
        settle(committing ? { ...GONE, code: "outcome_unknown" } : GONE);
      }
    });
  }

  /** Rejects with a message for the owner. */
  async open(opening: Opening): Promise<Ready & { run: Runner }> {
    const pool = ++this.#lastId;
    const answer = await this.#request(pool, frame({ pool, id: pool }, "open", JSON.stringify(opening)));
    if (!answer.ok) throw new Error(answer.message);
    const run: Runner = async (job, signal, hooks) => {
      if (signal.aborted) return failure("cancelled", "The call was cancelled before it ran.");
      const address = { pool, id: ++this.#lastId };
      const cancel = (): void => this.#supervisor.send(frame(address, "cancel"));
      const answer = this.#request(address.id, frame(address, "job", JSON.stringify(job)), hooks);
      signal.addEventListener("abort", cancel);
      try {
        return await answer;
      } finally {
        signal.removeEventListener("abort", cancel);
      }
    };
    return { ...answer.value as Ready, run };
  }

  /** Stops whatever is running and waits until no process is left. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.#supervisor.end();
    await this.#supervisor.exited;
  }

  #request(id: number, line: string, hooks?: JobHooks): Promise<Answer<unknown>> {
    if (this.#gone) return Promise.resolve(GONE);
    return new Promise((resolve, reject) => {
      const pending: Pending = {
        hooks,
        async settle(answer) {
          await pending.intending;
          if (pending.thrown) reject(pending.thrown.error);
          else resolve(answer);
        },
      };
      this.#pending.set(id, pending);
      this.#supervisor.send(line);
    });
  }

  #receive(line: string): void {
    const message = unframe(line);
    const pending = this.#pending.get(message.id);
    if (!pending) return;
    if (message.verb !== "ready" && message.verb !== "done") {
      return void (pending.intending = this.#answer(pending, message));
    }
    this.#pending.delete(message.id);
    pending.settle(JSON.parse(message.body));
  }

  async #answer(pending: Pending, message: Message): Promise<void> {
    const { verb, body } = message;
    const hooks = pending.thrown ? undefined : pending.hooks;
    try {
      if (hooks && verb === "kept") return hooks.keep(body);
      if (hooks && verb === "need") return this.#supervisor.send(frame(message, "part", hooks.nextPart()));
      await hooks?.intend(JSON.parse(body));
      pending.committing = hooks !== undefined;
    } catch (error) {
      pending.thrown = { error };
    }
    if (verb !== "kept") this.#supervisor.send(frame(message, pending.committing ? "commit" : "rollback"));
  }
}
