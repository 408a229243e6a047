/**
 * The supervisor process. SQLite cannot be interrupted here, so a query is stopped by killing the worker that runs it.
 * Starting the next worker takes run permission, which equals full access; the supervisor exists so that neither the
 * process that reads an agent's messages nor the one that runs its SQL has to hold that.
 */
import { readLines, writeStdout } from "../../runtime/lines.ts";
import { type Child, grantable, type Program, startRole } from "../../runtime/program.ts";
import { type Answer, type Failure, failure, frame, type Ready, type Setup, unframe } from "./protocol.ts";
import { held, keepOnly } from "../../runtime/sandbox.ts";

const MAX_WORKERS = 4;
const MAX_QUEUE_SECONDS = 20;
const SPARE_WORKER_SECONDS = 30;

type Timer = ReturnType<typeof setTimeout>;

interface Worker {
  child: Child;
  state: "starting" | "idle" | "working" | "committing" | "stopping";
  job?: number;
  /** What the job's caller is told if the worker ends before it answers. */
  epitaph?: Failure;
  timer?: Timer;
}

const CANCELLED = failure("cancelled", "The call was cancelled and nothing was changed.");
const CRASHED = failure("database_unavailable", "The database worker stopped and nothing was changed. Call again.");
const IN_DOUBT = failure(
  "outcome_unknown",
  "The database worker stopped while committing. The change is wholly there or wholly absent: read the table to see.",
);

class Supervisor {
  readonly #workers = new Set<Worker>();
  readonly #queue = new Map<number, { line: string; timer?: Timer }>();
  #announced = false;
  #closing = false;

  constructor(private readonly program: Program, private setup: Setup) {
    this.#start();
  }

  fromGate(line: string): void {
    const { id, verb } = unframe(line);
    if (verb === "job") {
      this.#queue.set(id, { line });
      return this.#dispatch();
    }
    const worker = [...this.#workers].find(({ job }) => job === id);
    if (worker?.state !== "working") return verb === "cancel" ? this.#drop(id, CANCELLED) : undefined;
    if (verb === "cancel") return this.#stop(worker, CANCELLED);
    if (verb === "commit") {
      worker.state = "committing";
      worker.epitaph = IN_DOUBT;
      this.#after(worker, this.setup.seconds, () => this.#stop(worker, IN_DOUBT));
    }
    worker.child.send(line + "\n");
  }

  /** A worker that is not running SQL closes its database first, which leaves no WAL file behind. */
  async close(): Promise<void> {
    this.#closing = true;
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
    const starting = [...this.#workers].some(({ state }) => state === "starting");
    if (this.#queue.size > 0 && !starting && this.#workers.size < MAX_WORKERS) this.#start();
  }

  #assign(worker: Worker, id: number, line: string): void {
    Object.assign(worker, { state: "working", job: id, epitaph: CRASHED });
    worker.child.send(line + "\n");
    const { seconds } = this.setup;
    this.#after(worker, seconds, () => {
      const advice = "Nothing was changed. Narrow it with a WHERE or LIMIT, or ask the owner for a higher limit.";
      this.#stop(worker, failure("timeout", `The call was stopped after ${seconds} s. ${advice}`));
    });
  }

  #start(): void {
    const path = grantable(this.setup.path);
    const child = startRole(this.program, "engine", [`--allow-read=${path}`, `--allow-write=${path}`]);
    const worker: Worker = { child, state: "starting" };
    this.#workers.add(worker);
    child.send(frame(0, "setup", this.setup));
    readLines(child.output, (line) => this.#fromWorker(worker, line))
      .finally(() => child.exited).finally(() => this.#ended(worker));
  }

  #fromWorker(worker: Worker, line: string): void {
    if (worker.state === "stopping") return;
    const { verb, body } = unframe(line);
    if (verb === "ready") return this.#ready(worker, JSON.parse(body));
    writeStdout(line + "\n");
    if (verb === "done") this.#rest(worker);
  }

  #ready(worker: Worker, answer: Answer<Ready>): void {
    if (!answer.ok) return void (worker.epitaph = answer);
    if (!this.#announced) {
      // Grants are bound to the real path, so later workers must not follow a link that has since been moved.
      this.setup = { ...this.setup, path: answer.value.realPath };
      answer.value.held = { keeper: held(this.setup.probes), ...answer.value.held };
      writeStdout(frame(0, "ready", answer));
      this.#announced = true;
    }
    this.#rest(worker);
  }

  #rest(worker: Worker): void {
    Object.assign(worker, { state: "idle", job: undefined, epitaph: undefined });
    clearTimeout(worker.timer);
    if (this.#workers.size > 1) {
      this.#after(worker, SPARE_WORKER_SECONDS, () => {
        worker.state = "stopping";
        worker.child.end();
      });
    }
    this.#dispatch();
  }

  #stop(worker: Worker, epitaph: Failure): void {
    Object.assign(worker, { state: "stopping", epitaph });
    worker.child.kill();
  }

  /** Runs once the process is gone, so whoever hears of a timeout also finds the lock released. */
  #ended(worker: Worker): void {
    clearTimeout(worker.timer);
    this.#workers.delete(worker);
    if (this.#closing) return;
    if (!this.#announced) return writeStdout(frame(0, "ready", worker.epitaph ?? CRASHED));
    if (worker.job !== undefined) {
      writeStdout(frame(worker.job, "done", worker.epitaph));
      // A killed writer leaves a journal that only a writable handle rolls back, so open one now.
      this.#start();
    } else if (worker.state === "starting") {
      // The cause was written for the owner, and may name what is hidden from the agent.
      if (worker.epitaph) console.error(worker.epitaph.message);
      const [id] = this.#queue.keys();
      const refusal = failure("database_unavailable", "The database cannot be opened. Ask the owner to run `doctor`.");
      if (id !== undefined) this.#drop(id, refusal);
    }
    this.#dispatch();
  }

  #drop(id: number, reason: Failure): void {
    clearTimeout(this.#queue.get(id)?.timer);
    if (this.#queue.delete(id)) writeStdout(frame(id, "done", reason));
  }

  #after(worker: Worker, seconds: number, action: () => void): void {
    clearTimeout(worker.timer);
    worker.timer = setTimeout(action, seconds * 1000);
  }
}

export async function runSupervisor(program: Program): Promise<never> {
  keepOnly("run");
  let supervisor: Supervisor | undefined;
  const close = async (): Promise<never> => {
    await supervisor?.close();
    Deno.exit(0);
  };
  // However the supervisor ends, it must not leave a query running with nobody to stop it.
  for (const signal of ["SIGINT", "SIGTERM"] as const) Deno.addSignalListener(signal, close);
  for (const fault of ["error", "unhandledrejection"]) {
    addEventListener(fault, (event) => {
      event.preventDefault();
      close();
    });
  }
  await readLines(Deno.stdin.readable, (line) => {
    if (supervisor) supervisor.fromGate(line);
    else supervisor = new Supervisor(program, JSON.parse(unframe(line).body));
  });
  return close();
}
