/** What `/metrics` says, in Prometheus's text format. Each label comes from a fixed list or from the config. */
import type { Store } from "../../auth/store/store.ts";

const PREFIX = "demo_database_";
const BUCKETS = [0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, Infinity];

type Labels = Record<string, string | number>;
/** The value of each series, by what follows the metric's name. */
type Series = Map<string, number>;

function keyOf(labels: Labels): string {
  return `{${Object.entries(labels).map(([name, value]) => `${name}="${value}"`)}}`;
}

function add(series: Series, key: string, amount: number = 1): void {
  series.set(key, (series.get(key) ?? 0) + amount);
}

function family(name: string, type: string, help: string, series: Iterable<[string, number]>): string {
  const lines = [...series].map(([key, value]) => `${PREFIX}${name}${key} ${value}\n`);
  return `# HELP ${PREFIX}${name} ${help}\n# TYPE ${PREFIX}${name} ${type}\n${lines.join("")}`;
}

export class Metrics {
  readonly #calls: Series = new Map();
  readonly #requests: Series = new Map();
  readonly #times = new Map<string, { sum: number; counts: number[] }>();

  constructor(private readonly store: Store, sources: string[]) {
    for (const source of sources) this.#times.set(source, { sum: 0, counts: BUCKETS.map(() => 0) });
  }

  call(source: string, tool: string, verdict: string, seconds: number): void {
    add(this.#calls, keyOf({ source, tool, verdict }));
    const times = this.#times.get(source)!;
    times.sum += seconds;
    BUCKETS.forEach((bound, i) => seconds <= bound && times.counts[i]!++);
  }

  request(route: string, status: number): void {
    add(this.#requests, keyOf({ route, status }));
  }

  text(now: { up: Map<string, boolean>; writable: boolean; failures: Map<string, number> }): string {
    const { state, audit, grants, confirmations } = this.store;
    const gauge = (name: string, help: string, value: number): string => family(name, "gauge", help, [["", value]]);
    const times = [...this.#times].flatMap(([source, { sum, counts }]): [string, number][] => [
      ...BUCKETS.map((bound, i): [string, number] => [
        `_bucket${keyOf({ source, le: bound === Infinity ? "+Inf" : bound })}`,
        counts[i]!,
      ]),
      [`_sum${keyOf({ source })}`, sum],
      [`_count${keyOf({ source })}`, counts.at(-1)!],
    ]);
    const { bytes } = state.get<{ bytes: number }>(
      "SELECT (page_count - freelist_count) * page_size AS bytes FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
    )!;
    const up = now.up.entries().map(([source, answers]): [string, number] => [keyOf({ source }), Number(answers)]);
    const failures = now.failures.entries().map(([event, count]): [string, number] => [keyOf({ event }), count]);
    return [
      family("calls_total", "counter", "Tool calls, by their verdict.", this.#calls),
      family("call_seconds", "histogram", "How long tool calls took.", times),
      family("requests_total", "counter", "HTTP requests, by their status.", this.#requests),
      family("failures_total", "counter", "Failures, by their event in the log.", failures),
      family("source_up", "gauge", "Whether the source answers a query.", up),
      gauge("state_writable", "Whether the state file can be written.", Number(now.writable)),
      gauge("state_bytes", "How much of the state file is in use.", bytes),
      gauge("audit_records", "Audit records that have not been archived.", audit.head().seq - audit.archived().seq),
      gauge("grants", "Live grants.", grants.live().length),
      gauge(
        "open_requests",
        "Open requests for access or for a change.",
        grants.requested().length + confirmations.open().length,
      ),
      gauge("memory_bytes", "Resident memory of the main process.", Deno.memoryUsage().rss),
    ].join("");
  }
}
