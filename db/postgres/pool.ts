/** Lends connections to a few jobs at a time, and takes them back when the job ends or its time is up. */
import { Rejection } from "../rejection.ts";
import { Connection, Disconnected, RESET } from "./connection.ts";
import type { Login } from "./login.ts";
import { settingsOf } from "./settings.ts";

/** A change takes two connections, so there are at most twice as many of those. */
const MAX_JOBS = 4;
const TURN_MILLISECONDS = 20_000;
const IDLE_MILLISECONDS = 30_000;

export interface Lease {
  connection: Connection;
  /** Another connection, which is given back with the first. */
  second(): Promise<Connection>;
}

const cancelled = (): Rejection => new Rejection("cancelled", "The call was cancelled. Nothing was changed.");

export class Pool implements AsyncDisposable {
  readonly #idle: Connection[] = [];
  readonly #lent = new Set<Connection>();
  readonly #waiting = new Set<() => void>();
  #jobs = 0;
  #idleTimer?: ReturnType<typeof setTimeout>;
  #disposed = false;

  constructor(private readonly login: Login, private readonly seconds: number) {}

  async lend<T>(
    signal: AbortSignal | undefined,
    work: (lease: Lease) => Promise<T>,
    seconds: number = this.seconds,
  ): Promise<T> {
    if (signal?.aborted) throw cancelled();
    if (this.#jobs < MAX_JOBS) this.#jobs++;
    else await this.#turn(signal);
    try {
      return await this.#run(signal, work, seconds);
    } finally {
      const [next] = this.#waiting;
      if (next) next();
      else this.#jobs--;
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#disposed = true;
    for (const connection of this.#lent) connection.close();
    await this.#endIdle();
  }

  #turn(signal: AbortSignal | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      const leave = (refusal?: Rejection): void => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", abort);
        this.#waiting.delete(leave);
        if (refusal) reject(refusal);
        else resolve();
      };
      const abort = (): void => leave(cancelled());
      const busy = (): void => leave(new Rejection("busy", "Too many calls are waiting. Call again shortly."));
      const timer = setTimeout(busy, TURN_MILLISECONDS);
      signal?.addEventListener("abort", abort);
      this.#waiting.add(leave);
    });
  }

  async #run<T>(signal: AbortSignal | undefined, work: (lease: Lease) => Promise<T>, seconds: number): Promise<T> {
    const held: Connection[] = [];
    const stopping = new AbortController();
    const stop = (reason: Rejection): void => {
      stopping.abort(reason);
      for (const connection of held) connection.close(reason);
    };
    const take = async (): Promise<Connection> => {
      const connection = await this.#take(stopping.signal);
      held.push(connection);
      if (stopping.signal.aborted) connection.close(stopping.signal.reason);
      return connection;
    };
    const abort = (): void => stop(cancelled());
    const timer = setTimeout(() => stop(timedOut(seconds)), seconds * 1000);
    signal?.addEventListener("abort", abort);
    try {
      for (;;) {
        const connection = await take();
        const before = connection.roundTrips;
        let second: Promise<Connection> | undefined;
        try {
          return await work({ connection, second: () => second ??= take() });
        } catch (error) {
          if (!(error instanceof Disconnected)) throw error;
          for (const idle of this.#idle.splice(0)) idle.close();
          // A connection that died while it was idle fails at its first use, when nothing has happened yet.
          if (before === 0 || connection.roundTrips > before) throw error;
        }
      }
    } finally {
      await Promise.all(held.map((connection) => connection.isClean || connection.run(RESET).catch(() => {})));
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
      for (const connection of held) this.#giveBack(connection);
    }
  }

  async #take(signal: AbortSignal): Promise<Connection> {
    if (this.#disposed) throw new Disconnected(new Error("The server is shutting down"));
    let connection = this.#idle.pop();
    while (connection && !connection.isOpen) connection = this.#idle.pop();
    connection ??= await Connection.open(this.login, settingsOf(this.login.address, this.seconds), signal);
    this.#lent.add(connection);
    return connection;
  }

  #giveBack(connection: Connection): void {
    this.#lent.delete(connection);
    if (this.#disposed || !connection.isClean || !connection.isOpen) return connection.close();
    this.#idle.push(connection);
    clearTimeout(this.#idleTimer);
    this.#idleTimer = setTimeout(() => this.#endIdle(), IDLE_MILLISECONDS);
  }

  async #endIdle(): Promise<void> {
    clearTimeout(this.#idleTimer);
    await Promise.all(this.#idle.splice(0).map((connection) => connection.end()));
  }
}

export function timedOut(seconds: number): Rejection {
  const next = "Narrow it, or ask the owner to raise limits.query_seconds.";
  return new Rejection("timeout", `It was stopped after ${seconds} s, and nothing was changed. ${next}`);
}
