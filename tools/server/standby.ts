/** Lets `console` run what was approved with "Approve and run", and settle a crash, while no server is up. */
import type { Pages } from "../../auth/local/authority.ts";
import type { Store } from "../../auth/store/store.ts";
import type { Config, Source } from "../../config.ts";
import { SupervisorClient } from "../../db/open.ts";
import { childEnvironment, type Program } from "../../db/runtime/program.ts";
import { assemble, openSource } from "./assemble.ts";

const TICK_MS = 250;
const RETRY_MS = 30_000;

interface Parts {
  config: Config;
  store: Store;
  program: Program;
  pages: Pages;
  warn(message: string): void;
}

/** A source is opened only once it has such work, and with the access that the config gives it. */
export class Standby implements AsyncDisposable {
  readonly #opened = new Map<Source, Promise<AsyncDisposable | undefined>>();
  readonly #timer = setInterval(() => this.parts.store.tidy(() => this.#tick()), TICK_MS);

  constructor(private readonly parts: Parts) {}

  async [Symbol.asyncDispose](): Promise<void> {
    clearInterval(this.#timer);
    for (const opening of this.#opened.values()) await (await opening)?.[Symbol.asyncDispose]();
  }

  #tick(): void {
    const { config, store: { confirmations, grants }, warn } = this.parts;
    const unclaimed = confirmations.active().filter(({ aliveUntil }) => aliveUntil < Date.now());
    const names = unclaimed.map(({ connection }) => grants.byId(connection)!.source);
    for (const source of config.sources.filter((source) => names.includes(source.name) && !this.#opened.has(source))) {
      const opening = this.#open(source).catch((error: Error) => {
        warn(`A change cannot be run from here: ${error.message}`);
        return void Deno.unrefTimer(setTimeout(() => this.#opened.delete(source), RETRY_MS));
      });
      this.#opened.set(source, opening);
    }
  }

  async #open(source: Source): Promise<AsyncDisposable> {
    const { config, store, program, pages, warn } = this.parts;
    await using stack = new AsyncDisposableStack();
    const supervisor = stack.use(new SupervisorClient(program, childEnvironment()));
    const { database } = stack.use(await openSource(config, source, { supervisor, warn }));
    stack.use(await assemble({ config, source, database, store, pages, warn }));
    return stack.move();
  }
}
