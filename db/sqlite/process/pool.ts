/** The workers of one database, and the jobs that wait for one. */
import { type Answer, type Failure, failure } from "../../database.ts";
import type { Link, WorkerProcess } from "./link.ts";
import { frame, type Message, type Opening, type Ready, unframe } from "./protocol.ts";
import { MAX_WORKER_BYTES } from "./watchdog.ts";

const MAX_WORKERS = 4;
/** Another worker starts only when the queue has stood still this long. Quick jobs go faster through one warm one. */
const STALL_MS = 25;
const MAX_QUEUE_SECONDS = 20;
const SPARE_WORKER_SECONDS = 30;

type Timer = ReturnType<typeof setTimeout>;

interface Worker {
  child: WorkerProcess;
  state: "starting" | "idle" | "working" | "committing" | "stopping";
  job?: number;
  /** What the job's caller is told if the worker ends before it answers. */
  exitReply?: Failure;
  timer?: Timer;
}

const CANCELLED = failure("cancelled", "The call was cancelled and nothing was changed.");
const CRASHED = failure("database_unavailable", "The database engine stopped and nothing was changed. Call again.");
const IN_DOUBT = failure(
  "outcome_unknown",
  "The database engine stopped while committing. The change is wholly there or wholly absent: read the table to see.",
);

const TOO_LARGE = failure(
  "sql_error",
  `The call exceeded the memory limit of ${
    MAX_WORKER_BYTES / 1e6
  } MB, and nothing was changed. Ask for less at a time.`,
);

export class Pool {
  readonly #workers = new Set<Worker>();
  readonly #queue = new Map<number, { line: string; timer?: Timer }>();
  #announced = false;
  #closing = false;
  #stall?: Timer;

  /** `deliver` takes what the workers say. The pool's one `ready` has the id of its opening. */
  constructor(
    private readonly link: Link,
    private readonly id: number,
    private readonly opening: Opening,
    private readonly deliver: (message: Message) => void,
  ) {
    this.#start();
  }

  run(id: number, job: string): void {
    this.#queue.set(id, { line: frame(id, "job", job) });
    this.#dispatch();
  }

  /** Answers what a job has asked, or stops it. */
  tell(id: number, verb: "part" | "commit" | "rollback" | "cancel", body?: string): void {
    const worker = [...this.#workers].find(({ job }) => job === id);
    if (worker?.state !== "working") return verb === "cancel" ? this.#drop(id, CANCELLED) : undefined;
    if (verb === "cancel") return this.#stop(worker, CANCELLED);
    if (verb === "commit") {
      worker.state = "committing";
      worker.exitReply = IN_DOUBT;
      this.#after(worker, this.opening.setup.seconds, () => this.#stop(worker, IN_DOUBT));
    }
    worker.child.send(frame(id, verb, body));
  }

  /** A worker that is not running SQL closes its database first, which leaves no WAL file behind. */
  async close(): Promise<void> {
    this.#closing = true;
    clearTimeout(this.#stall);
    for (const id of this.#queue.keys()) this.#drop(id, CANCELLED);
    for (const worker of this.#workers) {
      if (worker.state === "working") this.#stop(worker, CANCELLED);
      else {
        worker.child.end();
        if (worker.state !== "committing") this.#after(worker, 1, worker.child.kill);
      }
    }
    await Promise.all([...this.#workers].map(({ child }) => child.exited));
  }

  #dispatch(): void {
    if (this.#closing) return;
    for (const [id, waiting] of this.#queue) {
      const worker = [...this.#workers].find(({ state }) => state === "idle");
      if (worker) {
        clearTimeout(waiting.timer);
        this.#queue.delete(id);
        this.#assign(worker, id, waiting.line);
      } else {
        waiting.timer ??= setTimeout(
          () =>
            this.#drop(id, failure("busy", "Slower calls kept every worker busy, so this one never ran. Call again.")),
          MAX_QUEUE_SECONDS * 1000,
        );
      }
    }
    if (this.#queue.size === 0) return;
    if (this.#workers.size === 0) this.#start();
    else this.#stall ??= setTimeout(() => this.#grow(), STALL_MS);
  }

  #grow(): void {
    this.#stall = undefined;
    const starting = [...this.#workers].some(({ state }) => state === "starting");
    if (this.#queue.size > 0 && !starting && !this.#closing && this.#workers.size < MAX_WORKERS) this.#start();
  }

  #assign(worker: Worker, id: number, line: string): void {
    clearTimeout(this.#stall);
    this.#stall = undefined;
    Object.assign(worker, { state: "working", job: id, exitReply: CRASHED });
    worker.child.send(line);
    const { seconds } = this.opening.setup;
    this.#after(worker, seconds, () => {
      const advice =
        "Nothing was changed. Narrow it with a WHERE or LIMIT, or ask the owner to raise limits.query_seconds.";
      this.#stop(worker, failure("timeout", `The call was stopped after ${seconds} s. ${advice}`));
    });
  }

  #start(): void {
    const child = this.link.start(this.opening.setup.path, (line) => this.#fromWorker(worker, unframe(line)));
    const worker: Worker = { child, state: "starting" };
    this.#workers.add(worker);
    child.send(frame(this.id, "open", JSON.stringify(this.opening)));
    child.exited.then((signal) => {
      if (signal === "SIGTERM" && worker.state === "working") worker.exitReply = TOO_LARGE;
      this.#ended(worker);
    });
  }

  #fromWorker(worker: Worker, message: Message): void {
    if (worker.state === "stopping") return;
    if (message.verb === "ready") return this.#ready(worker, JSON.parse(message.body));
    this.deliver(message);
    if (message.verb === "done") this.#rest(worker);
  }

  #ready(worker: Worker, answer: Answer<Ready>): void {
    if (!answer.ok) {
      worker.exitReply = answer;
      return worker.child.end();
    }
    if (!this.#announced) {
      const linked = this.opening.setup.path !== answer.value.realPath;
      // Grants are bound to the real path, so later workers must not follow a link that has since been moved.
      this.opening.setup.path = answer.value.realPath;
      this.#answer(this.id, "ready", answer);
      this.#announced = true;
      // It was given the link's name, which would let it follow the link elsewhere.
      if (linked) return this.#replace(worker);
    }
    this.#rest(worker);
  }

  #replace(worker: Worker): void {
    worker.state = "stopping";
    worker.child.end();
    this.#start();
  }

  #rest(worker: Worker): void {
    Object.assign(worker, { state: "idle", job: undefined, exitReply: undefined });
    clearTimeout(worker.timer);
    // The oldest stays, since it may be the one with a pipe of its own.
    if (worker !== this.#workers.values().next().value) {
      this.#after(worker, SPARE_WORKER_SECONDS, () => {
        worker.state = "stopping";
        worker.child.end();
      });
    }
    this.#dispatch();
  }

  #stop(worker: Worker, exitReply: Failure): void {
    Object.assign(worker, { state: "stopping", exitReply });
    worker.child.kill();
  }

  /** Runs once the process is gone, so whoever hears of a timeout also finds the lock released. */
  #ended(worker: Worker): void {
    clearTimeout(worker.timer);
    this.#workers.delete(worker);
    if (this.#closing) return;
    if (!this.#announced) return this.#answer(this.id, "ready", worker.exitReply ?? CRASHED);
    if (worker.job !== undefined) {
      this.#answer(worker.job, "done", worker.exitReply);
      // A killed writer leaves a journal that only a writable handle rolls back, so open one now.
      this.#start();
    } else if (worker.state === "starting") {
      // The cause was written for the owner, and may name what is hidden from the agent.
      if (worker.exitReply) console.error(worker.exitReply.message);
      const [id] = this.#queue.keys();
      const refusal = failure("database_unavailable", "The database cannot be opened. Ask the owner to run `doctor`.");
      if (id !== undefined) this.#drop(id, refusal);
    }
    this.#dispatch();
  }

  #drop(id: number, reason: Failure): void {
    clearTimeout(this.#queue.get(id)?.timer);
    if (this.#queue.delete(id)) this.#answer(id, "done", reason);
  }

  #answer(id: number, verb: "ready" | "done", answer: unknown): void {
    this.deliver({ id, verb, body: JSON.stringify(answer) });
  }

  #after(worker: Worker, seconds: number, action: () => void): void {
    clearTimeout(worker.timer);
    worker.timer = setTimeout(action, seconds * 1000);
  }
}
