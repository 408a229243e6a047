/** Runs work for each key in the order that it arrives, one piece at a time unless `width` allows more. */
export class KeyedMutex {
  readonly #queues = new Map<string, { running: number; waiting: Set<(isTurn: boolean) => void> }>();

  constructor(private readonly width: number = 1) {}

  /** Resolves to nothing if the turn has not come after `patience` milliseconds. */
  async take<T>(key: string, patience: number, work: () => Promise<T>): Promise<T | undefined> {
    const queue = this.#queues.getOrInsert(key, { running: 0, waiting: new Set() });
    if (queue.running < this.width) queue.running++;
    else {
      const { promise, resolve } = Promise.withResolvers<boolean>();
      const timer = setTimeout(() => resolve(!queue.waiting.delete(resolve)), patience);
      queue.waiting.add(resolve);
      if (!await promise.finally(() => clearTimeout(timer))) return undefined;
    }
    try {
      return await work();
    } finally {
      const [next] = queue.waiting;
      if (next && queue.waiting.delete(next)) next(true);
      else if (--queue.running === 0) this.#queues.delete(key);
    }
  }
}
