import { type Answer, failure } from "../../database.ts";
import type { Program } from "../../runtime/program.ts";
import type { Runner } from "../database.ts";
import type { JobHooks } from "../job.ts";
import { Link } from "./link.ts";
import { Pool } from "./pool.ts";
import type { Message, Opening, Ready } from "./protocol.ts";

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

/** The gate's end of the supervisor: it starts that process, and runs jobs in the workers that it gets from it. */
export class SupervisorClient implements AsyncDisposable {
  readonly #link: Link;
  readonly #pools: Pool[] = [];
  readonly #pending = new Map<number, Pending>();
  #lastId = 0;
  #gone = false;

  constructor(program: Program, env: Record<string, string>) {
    this.#link = new Link(program, env);
    this.#link.gone.then(() => {
      this.#gone = true;
      for (const { settle, committing } of this.#pending.values()) {
        settle(committing ? { ...GONE, code: "outcome_unknown" } : GONE);
      }
      this.#pending.clear();
      for (const pool of this.#pools) pool.close();
    });
  }

  /** Rejects with a message for the owner. */
  async open(opening: Opening): Promise<Ready & { run: Runner }> {
    const ready = this.#expect(++this.#lastId);
    const pool: Pool = new Pool(this.#link, this.#lastId, opening, (message) => this.#receive(pool, message));
    this.#pools.push(pool);
    const [answer, keeper] = await Promise.all([ready, this.#link.held(opening.probes)]);
    if (!answer.ok) throw new Error(answer.message);
    const run: Runner = async (job, signal, hooks) => {
      if (signal.aborted) return failure("cancelled", "The call was cancelled before it ran.");
      if (this.#gone) return GONE;
      const id = ++this.#lastId;
      const [answer, cancel] = [this.#expect(id, hooks), (): void => pool.tell(id, "cancel")];
      pool.run(id, JSON.stringify(job));
      signal.addEventListener("abort", cancel);
      try {
        return await answer;
      } finally {
        signal.removeEventListener("abort", cancel);
      }
    };
    const { realPath, held } = answer.value as Ready;
    return { realPath, held: { keeper, ...held }, run };
  }

  /** Stops whatever is running and waits until no process is left. */
  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.#pools.map((pool) => pool.close()));
    await this.#link.close();
  }

  #expect(id: number, hooks?: JobHooks): Promise<Answer<unknown>> {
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
    });
  }

  #receive(pool: Pool, message: Message): void {
    const pending = this.#pending.get(message.id);
    if (!pending) return;
    if (message.verb !== "ready" && message.verb !== "done") {
      return void (pending.intending = this.#answer(pool, pending, message));
    }
    this.#pending.delete(message.id);
    pending.settle(JSON.parse(message.body));
  }

  async #answer(pool: Pool, pending: Pending, { id, verb, body }: Message): Promise<void> {
    const hooks = pending.thrown ? undefined : pending.hooks;
    try {
      if (hooks && verb === "kept") return hooks.keep(body);
      if (hooks && verb === "need") return pool.tell(id, "part", hooks.nextPart());
      await hooks?.intend(JSON.parse(body));
      pending.committing = hooks !== undefined;
    } catch (error) {
      pending.thrown = { error };
    }
    if (verb !== "kept") pool.tell(id, pending.committing ? "commit" : "rollback");
  }
}
