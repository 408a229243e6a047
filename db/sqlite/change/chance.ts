/** The clock and the random numbers of one run of a change. */
import { Buffer } from "node:buffer";
import { type Cipheriv, createCipheriv, hash } from "node:crypto";
import type { Run } from "../../change/manifest.ts";
import { mentionsClock, seemsFromClock } from "../../change/times.ts";
import type { Connection } from "../connection.ts";

const MAX_BLOB_BYTES = 100_000_000;
const POOL_BYTES = 4096;

export class Chance {
  readonly #start = Date.now();
  #readsClock = false;
  #stream?: Cipheriv;
  #pool: Buffer = Buffer.alloc(0);

  /** Replaces `random` and `randomblob`, also in defaults and triggers. Without a seed they stay as they are. */
  constructor(connection: Connection, private readonly seed?: string) {
    connection.define("seems_from_clock", (value) => BigInt(seemsFromClock(String(value), this.run)));
    if (seed === undefined) return;
    connection.define("random", () => this.#take(8).readBigInt64LE());
    connection.define("randomblob", (size) => {
      if (Number(size) > MAX_BLOB_BYTES) throw new Error("string or blob too big");
      return Uint8Array.from(this.#take(Math.max(1, Math.trunc(Number(size)) || 1)));
    });
  }

  get run(): Run {
    return { start: this.#start, end: Date.now(), readsClock: this.#readsClock, usesSeed: this.#stream !== undefined };
  }

  /** Takes the SQL of a statement, and of what it may fire or fill. */
  note(texts: string[]): void {
    this.#readsClock ||= mentionsClock(texts);
  }

  #take(size: number): Buffer {
    this.#stream ??= createCipheriv("aes-256-ctr", hash("sha256", this.seed!, "buffer"), Buffer.alloc(16));
    if (this.#pool.length < size) this.#pool = this.#stream.update(Buffer.alloc(Math.max(size, POOL_BYTES)));
    const bytes = this.#pool.subarray(0, size);
    this.#pool = this.#pool.subarray(size);
    return bytes;
  }
}
