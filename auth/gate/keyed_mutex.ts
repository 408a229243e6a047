/** Runs work for each key in the order that it arrives, one piece at a time unless `width` allows more. */
export class KeyedMutex {
  readonly #queues = new Map<string, { running: number; waiting: (() => void)[] }>();

  constructor(private readonly width: number = 1) {}

  async take<T>(key: string, work: () => Promise<T>): Promise<T> {
    const queue = this.#queues.get(key) ?? { running: 0, waiting: [] };
    this.#queues.set(key, queue);
    if (queue.running < this.width) queue.running++;
    else await new Promise<void>((start) => queue.waiting.push(start));
    try {
      return await work();
    } finally {
      const next = queue.waiting.shift();
      if (next) next();
      else if (--queue.running === 0) this.#queues.delete(key);
    }
  }
}
