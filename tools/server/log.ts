/** The service's log: one line of JSON for each failure. It holds no SQL, stored value, token or link. */
import { RateLimit } from "../../auth/oauth/rate_limit.ts";
import { brief } from "../../auth/text.ts";

/** For each kind of failure. Anyone can cause some kinds, and must not be able to fill a disk or bury the others. */
const LINES_A_MINUTE = 120;

export interface Failure {
  /** "warn" is the caller's fault, and "error" the service's or the database's. */
  level: "warn" | "error";
  event: "request_failed" | "call_failed" | "source_down" | "fault";
  source?: string;
  grant?: string;
  tool?: string;
  /** A refusal code, or one of OAuth's errors. */
  code?: string;
  method?: string;
  route?: string;
  status?: number;
  address?: string;
  message?: string;
}

export class Log {
  /** By event, whether or not they were written. */
  readonly counts = new Map<Failure["event"], number>();
  readonly #rate = new RateLimit(LINES_A_MINUTE);
  readonly #skipped = new Map<string, number>();

  constructor(private readonly write: (line: string) => void) {}

  failure({ source, message, ...failure }: Failure): void {
    this.counts.set(failure.event, (this.counts.get(failure.event) ?? 0) + 1);
    const kind = `${failure.event} ${failure.status ?? failure.code}`;
    const skipped = this.#skipped.get(kind);
    if (!this.#rate.admits(kind)) return void this.#skipped.set(kind, (skipped ?? 0) + 1);
    this.#skipped.delete(kind);
    const details = { source: source || undefined, message: message && brief(message, 500), skipped };
    this.write(JSON.stringify({ time: new Date().toISOString(), ...failure, ...details }));
  }

  /** For the parts that say in a sentence what went wrong. */
  warner(source?: string): (message: string) => void {
    return (message) => this.failure({ level: "error", event: "fault", source, message });
  }
}
