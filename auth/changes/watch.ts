/** Keeps an eye on work that takes long: says that it is alive and how far it is, and stops it with its grant. */
import { randomId } from "../digest.ts";
import type { CallContext } from "../gate/call_context.ts";
import type { Scope } from "../scopes.ts";
import { HEARTBEAT_MS } from "../store/confirmations.ts";
import { describeProgress } from "./explain.ts";

/** The hosted service may count each question against the grant's call limit. */
const REMOTE_CHECK_MS = 5000;

export class Watch implements Disposable {
  /** For the request that the work may come to. */
  readonly id = randomId("confirm_");
  readonly #timer: ReturnType<typeof setInterval>;
  #checked = performance.now();
  #isListed = false;
  #since?: number = performance.now();

  constructor(
    private readonly context: CallContext,
    private readonly needs: Scope[],
    private readonly argumentsKey: string,
  ) {
    this.#timer = setInterval(() => this.check().catch(() => {}), HEARTBEAT_MS);
  }

  /** Whether it has been going for longer than it takes to ask the authority. */
  get isAtWork(): boolean {
    return performance.now() - (this.#since ?? Infinity) > 400;
  }

  /** Aborts the context's signal if the work is not to go on. */
  async check(): Promise<void> {
    const { context } = this;
    if (!context.entry.connection) return;
    context.setup.store.tidy(() => this.beat());
    if (!context.isDetached) this.report(context);
    const { authority, store } = context.setup;
    const isDue = performance.now() - this.#checked >= REMOTE_CHECK_MS;
    if (authority.remote && !isDue && !store.grants.isRevoked(context.entry.connection)) return;
    this.#checked = performance.now();
    const { kind } = await context.recheck(this.needs);
    if (kind !== "granted") {
      context.stop(kind === "unavailable" ? "The authority could not be reached." : "The agent's access ended.");
    }
  }

  beat(): void {
    const { entry, progress, isDetached, setup: { store: { confirmations, commits } } } = this.context;
    const { connection, tool, digest, summary, confirmation, intent } = entry;
    if (!confirmation && !entry.mode && !this.#isListed && (isDetached || progress)) {
      const draft = {
        connection: connection!,
        tool: tool!,
        digest: digest!,
        summary: summary!,
        argumentsKey: this.argumentsKey,
        copy: null,
      };
      this.#isListed = confirmations.add(draft, this.id, "", Date.now(), "rehearsing");
    }
    if (intent) commits.keepAlive(intent);
    const stopper = confirmation || this.#isListed
      ? confirmations.keepAlive(confirmation ?? this.id, progress, isDetached && !!confirmation)
      : undefined;
    if (stopper) this.context.stop(`It was stopped by ${stopper}.`);
  }

  /** To the caller that is waiting for it. */
  report({ caller }: CallContext): void {
    const { progress, entry } = this.context;
    caller.report?.(progress ?? { done: 0 }, describeProgress(!!entry.confirmation, progress));
  }

  [Symbol.dispose](): void {
    clearInterval(this.#timer);
    this.#since = undefined;
    const { store } = this.context.setup;
    if (this.#isListed) store.tidy(() => store.confirmations.forgetRehearsal(this.id));
  }
}
