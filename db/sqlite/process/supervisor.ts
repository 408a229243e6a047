/**
 * The keeper process. SQLite cannot be interrupted here, so a query is stopped by killing the engine that runs it.
 * Starting the next engine takes run permission, which equals full access; the keeper exists so that neither the
 * process that reads an agent's messages nor the one that runs its SQL has to hold that.
 */
import { readLines, writeStdout } from "../../runtime/lines.ts";
import { type Child, grantable, type Program, startRole } from "../../runtime/program.ts";
import { type Answer, type Failure, failure, frame, type Ready, type Setup, unframe } from "./protocol.ts";
import { held, keepOnly } from "../../runtime/sandbox.ts";

const MAX_ENGINES = 4;
const MAX_QUEUE_SECONDS = 20;
const SPARE_ENGINE_SECONDS = 30;

type Timer = ReturnType<typeof setTimeout>;

interface Engine {
  child: Child;
  state: "starting" | "idle" | "working" | "committing" | "stopping";
  job?: number;
  /** What the job's caller is told if the engine ends before it answers. */
  epitaph?: Failure;
  timer?: Timer;
}

const CANCELLED = failure("cancelled", "The call was cancelled and nothing was changed.");
const CRASHED = failure("database_unavailable", "The database engine stopped and nothing was changed. Call again.");
const IN_DOUBT = failure(
  "outcome_unknown",
  "The database engine stopped while committing. The change is wholly there or wholly absent: read the table to see.",
);

class Keeper {
  readonly #engines = new Set<Engine>();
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
    const engine = [...this.#engines].find(({ job }) => job === id);
    if (engine?.state !== "working") return verb === "cancel" ? this.#drop(id, CANCELLED) : undefined;
    if (verb === "cancel") return this.#stop(engine, CANCELLED);
    if (verb === "commit") {
      engine.state = "committing";
      engine.epitaph = IN_DOUBT;
      this.#after(engine, this.setup.seconds, () => this.#stop(engine, IN_DOUBT));
    }
    engine.child.send(line + "\n");
  }

  /** An engine that is not running SQL closes its database first, which leaves no WAL file behind. */
  async close(): Promise<void> {
    this.#closing = true;
    for (const engine of this.#engines) {
      if (engine.state === "working") this.#stop(engine, CANCELLED);
      else {
        engine.child.end();
        if (engine.state !== "committing") this.#after(engine, 1, engine.child.kill);
      }
    }
    await Promise.all([...this.#engines].map(({ child }) => child.exited));
  }

  #dispatch(): void {
    if (this.#closing) return;
    for (const [id, waiting] of this.#queue) {
      const engine = [...this.#engines].find(({ state }) => state === "idle");
      if (engine) {
        clearTimeout(waiting.timer);
        this.#queue.delete(id);
        this.#assign(engine, id, waiting.line);
      } else {
        waiting.timer ??= setTimeout(
          () =>
            this.#drop(id, failure("busy", "Slower calls kept every engine busy, so this one never ran. Call again.")),
          MAX_QUEUE_SECONDS * 1000,
        );
      }
    }
    const starting = [...this.#engines].some(({ state }) => state === "starting");
    if (this.#queue.size > 0 && !starting && this.#engines.size < MAX_ENGINES) this.#start();
  }

  #assign(engine: Engine, id: number, line: string): void {
    Object.assign(engine, { state: "working", job: id, epitaph: CRASHED });
    engine.child.send(line + "\n");
    const { seconds } = this.setup;
    this.#after(engine, seconds, () => {
      const advice = "Nothing was changed. Narrow it with a WHERE or LIMIT, or ask the owner for a higher limit.";
      this.#stop(engine, failure("timeout", `The call was stopped after ${seconds} s. ${advice}`));
    });
  }

  #start(): void {
    const path = grantable(this.setup.path);
    const child = startRole(this.program, "engine", [`--allow-read=${path}`, `--allow-write=${path}`]);
    const engine: Engine = { child, state: "starting" };
    this.#engines.add(engine);
    child.send(frame(0, "setup", this.setup));
    readLines(child.output, (line) => this.#fromEngine(engine, line))
      .finally(() => child.exited).finally(() => this.#ended(engine));
  }

  #fromEngine(engine: Engine, line: string): void {
    if (engine.state === "stopping") return;
    const { verb, body } = unframe(line);
    if (verb === "ready") return this.#ready(engine, JSON.parse(body));
    writeStdout(line + "\n");
    if (verb === "done") this.#rest(engine);
  }

  #ready(engine: Engine, answer: Answer<Ready>): void {
    if (!answer.ok) return void (engine.epitaph = answer);
    if (!this.#announced) {
      // Grants are bound to the real path, so later engines must not follow a link that has since been moved.
      this.setup = { ...this.setup, path: answer.value.realPath };
      answer.value.held = { keeper: held(this.setup.probes), ...answer.value.held };
      writeStdout(frame(0, "ready", answer));
      this.#announced = true;
    }
    this.#rest(engine);
  }

  #rest(engine: Engine): void {
    Object.assign(engine, { state: "idle", job: undefined, epitaph: undefined });
    clearTimeout(engine.timer);
    if (this.#engines.size > 1) {
      this.#after(engine, SPARE_ENGINE_SECONDS, () => {
        engine.state = "stopping";
        engine.child.end();
      });
    }
    this.#dispatch();
  }

  #stop(engine: Engine, epitaph: Failure): void {
    Object.assign(engine, { state: "stopping", epitaph });
    engine.child.kill();
  }

  /** Runs once the process is gone, so whoever hears of a timeout also finds the lock released. */
  #ended(engine: Engine): void {
    clearTimeout(engine.timer);
    this.#engines.delete(engine);
    if (this.#closing) return;
    if (!this.#announced) return writeStdout(frame(0, "ready", engine.epitaph ?? CRASHED));
    if (engine.job !== undefined) {
      writeStdout(frame(engine.job, "done", engine.epitaph));
      // A killed writer leaves a journal that only a writable handle rolls back, so open one now.
      this.#start();
    } else if (engine.state === "starting") {
      // The cause was written for the owner, and may name what is hidden from the agent.
      if (engine.epitaph) console.error(engine.epitaph.message);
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

  #after(engine: Engine, seconds: number, action: () => void): void {
    clearTimeout(engine.timer);
    engine.timer = setTimeout(action, seconds * 1000);
  }
}

export async function runKeeper(program: Program): Promise<never> {
  keepOnly("run");
  let keeper: Keeper | undefined;
  const close = async (): Promise<never> => {
    await keeper?.close();
    Deno.exit(0);
  };
  // However the keeper ends, it must not leave a query running with nobody to stop it.
  for (const signal of ["SIGINT", "SIGTERM"] as const) Deno.addSignalListener(signal, close);
  for (const fault of ["error", "unhandledrejection"]) {
    addEventListener(fault, (event) => {
      event.preventDefault();
      close();
    });
  }
  await readLines(Deno.stdin.readable, (line) => {
    if (keeper) keeper.fromGate(line);
    else keeper = new Keeper(program, JSON.parse(unframe(line).body));
  });
  return close();
}
