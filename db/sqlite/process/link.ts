/** The gate's pipes to the supervisor, and to the workers that it starts. */
import { ChildProcess } from "node:child_process";
import type { Socket } from "node:net";
import { lineSplitter } from "../../runtime/lines.ts";
import { commandOf, type Program } from "../../runtime/program.ts";
import { DIRECT_PIPE, frame, type Opening, type Start, unframe } from "./protocol.ts";

export interface WorkerProcess {
  /** Takes one whole line. */
  send(line: string): void;
  /** Closes its input, which asks it to finish. */
  end(): void;
  kill(): void;
  /** Resolves to the signal that ended it. Lines that were still on their way are lost. */
  exited: Promise<string>;
}

/** The module's `spawn` would first read a variable that this process may not read. */
type Spawnable = ChildProcess & { spawn(options: object): void };

export class Link {
  /** Resolves once the supervisor has ended. */
  readonly gone: Promise<void>;
  readonly #input: Socket;
  /** For the first worker. Another could find in it half a message to or from one that was killed. */
  #direct?: Socket;
  readonly #listeners = new Map<number, { onLine?(line: string): void; finish(body: string): void }>();
  #lastId = 0;
  #isGone = false;

  constructor(program: Program, private readonly env: Record<string, string>) {
    const file = program.executable;
    const entry = program.entry?.endsWith(".ts") ? new URL("./main.ts", import.meta.url).href : program.entry;
    const command = commandOf({ ...program, entry }, "keeper", [`--allow-run=${file}`], env);
    const child = new ChildProcess() as Spawnable;
    child.spawn({
      file,
      args: [file, ...command.args],
      envPairs: Object.entries(command.env).map((pair) => pair.join("=")),
      stdio: ["pipe", "pipe", "inherit", ...Deno.build.os === "windows" ? [] : ["pipe"]],
    });
    const pipes = child.stdio as unknown as Socket[];
    // A process that has died shows as the end of its output.
    for (const pipe of pipes) pipe?.on("error", () => {});
    [this.#input, this.#direct] = [pipes[0]!, pipes[DIRECT_PIPE]];
    pipes[1]!.on("data", lineSplitter((line) => this.#receive(line)));
    this.gone = new Promise((resolve) => pipes[1]!.once("close", resolve)).then(() => {
      this.#isGone = true;
      pipes[DIRECT_PIPE]?.destroy();
      for (const { finish } of this.#listeners.values()) finish("");
    });
  }

  start(path: string, onLine: (line: string) => void): WorkerProcess {
    const [id, direct] = [++this.#lastId, this.#direct];
    this.#direct = undefined;
    const start: Start = { path, isDirect: !!direct, env: this.env };
    const exited = this.#ask(id, "start", start, onLine);
    const tell = (verb: "line" | "end" | "kill", body?: string): void => void this.#input.write(frame(id, verb, body));
    const kill = (): void => tell("kill");
    if (!direct) return { send: (line) => tell("line", line.slice(0, -1)), end: () => tell("end"), kill, exited };
    direct.on("data", lineSplitter(onLine));
    // The supervisor cannot close its end, so the pipe does not end with the worker.
    exited.then(() => direct.destroy());
    return { send: (line) => void direct.write(line), end: () => void direct.end(), kill, exited };
  }

  /** Which of these permissions the supervisor holds. */
  async held(probes: Opening["probes"]): Promise<string[]> {
    return JSON.parse(await this.#ask(++this.#lastId, "probe", probes) || "[]");
  }

  close(): Promise<void> {
    this.#input.end();
    return this.gone;
  }

  #ask(id: number, verb: "start" | "probe", body: object, onLine?: (line: string) => void): Promise<string> {
    if (this.#isGone) return Promise.resolve("");
    this.#input.write(frame(id, verb, JSON.stringify(body)));
    return new Promise((finish) => this.#listeners.set(id, { onLine, finish }));
  }

  #receive(line: string): void {
    const { id, verb, body } = unframe(line);
    const { onLine, finish } = this.#listeners.get(id)!;
    if (verb === "line") return onLine!(body);
    this.#listeners.delete(id);
    finish(body);
  }
}
