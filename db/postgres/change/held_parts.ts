import { Recorder } from "../../change/recorder.ts";
import type { Observation } from "./observe.ts";
import { recordRows } from "./outcome.ts";

const HELD_LENGTH = 8_000_000;

/** Holds parts back while they are few, so that an attempt can still be given up. */
export class HeldParts {
  readonly #held: string[] = [];
  #length = 0;
  #again?: string[];

  constructor(private readonly keep?: (part: string) => void) {}

  get hasLetGo(): boolean {
    return this.#length > HELD_LENGTH;
  }

  add(part: string): void {
    this.#held.push(part);
    this.#length += part.length;
    if (this.hasLetGo) this.flush();
  }

  flush(): void {
    for (const part of this.#held.splice(0)) this.keep?.(part);
  }

  /** If some have been let go, all are read again. */
  async all(observation: Observation): Promise<string[]> {
    if (!this.hasLetGo || this.#again) return this.#again ?? this.#held;
    const parts: string[] = this.#again = [];
    const recorder = new Recorder((part) => {
      observation.budget.spend(part.length);
      parts.push(part);
    });
    await recordRows(observation, recorder);
    return parts;
  }
}
