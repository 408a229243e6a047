import type { DatabaseSync, SQLOutputValue } from "node:sqlite";

type Scalar = (...values: SQLOutputValue[]) => number | bigint | string | null;

const logarithm = (x: number, of: (x: number) => number): number => x > 0 ? of(x) : NaN;

const REAL_FUNCTIONS: Record<string, (x: number, y: number) => number> = {
  acos: Math.acos,
  acosh: Math.acosh,
  asin: Math.asin,
  asinh: Math.asinh,
  atan: Math.atan,
  atan2: Math.atan2,
  atanh: Math.atanh,
  cos: Math.cos,
  cosh: Math.cosh,
  degrees: (x) => x * (180 / Math.PI),
  exp: Math.exp,
  ln: (x) => logarithm(x, Math.log),
  log: (x) => logarithm(x, Math.log10),
  log10: (x) => logarithm(x, Math.log10),
  log2: (x) => logarithm(x, Math.log2),
  mod: (x, y) => x % y,
  pi: () => Math.PI,
  pow: Math.pow,
  power: Math.pow,
  radians: (x) => x * (Math.PI / 180),
  sin: Math.sin,
  sinh: Math.sinh,
  sqrt: Math.sqrt,
  tan: Math.tan,
  tanh: Math.tanh,
};

const ROUNDINGS = { ceil: Math.ceil, ceiling: Math.ceil, floor: Math.floor, trunc: Math.trunc };

/** SQLite's rule: text counts if all of it reads as a number. Anything else is NaN, which SQLite turns into NULL. */
function numeric(value: SQLOutputValue | undefined): number | bigint {
  if (typeof value === "number" || typeof value === "bigint") return value;
  if (typeof value !== "string" || !/^\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*$/i.test(value)) return NaN;
  return /[.e]/i.test(value) || BigInt.asIntN(64, BigInt(value)) !== BigInt(value) ? Number(value) : BigInt(value);
}

/** What a percentile has seen so far. It is kept outside SQLite's bounded heap, so it needs a bound of its own. */
type Seen = { values: number[]; fraction: number };
const MAX_PERCENTILE_VALUES = 5_000_000;

function see(seen: Seen, value: SQLOutputValue, fraction: number): Seen {
  if (!(fraction >= 0 && fraction <= 1)) throw new Error("the percentile is out of range");
  if (typeof value === "number" || typeof value === "bigint") seen.values.push(Number(value));
  else if (value !== null) throw new Error("a percentile needs numbers");
  if (seen.values.length > MAX_PERCENTILE_VALUES) throw new Error("a percentile takes at most 5,000,000 values");
  return Object.assign(seen, { fraction });
}

function percentile({ values, fraction }: Seen, discrete: boolean): number | null {
  if (values.length === 0) return null;
  const sorted = Float64Array.from(values).sort();
  const position = fraction * (sorted.length - 1);
  const [low, high] = [sorted[Math.floor(position)]!, sorted[Math.ceil(position)]!];
  return discrete ? low : low + (high - low) * (position % 1);
}

function addPercentiles(db: DatabaseSync): void {
  const steps = {
    median: (seen: Seen, x: SQLOutputValue) => see(seen, x, 0.5),
    percentile: (seen: Seen, x: SQLOutputValue, p: SQLOutputValue) => see(seen, x, Number(p) / 100),
    percentile_cont: (seen: Seen, x: SQLOutputValue, p: SQLOutputValue) => see(seen, x, Number(p)),
    percentile_disc: (seen: Seen, x: SQLOutputValue, p: SQLOutputValue) => see(seen, x, Number(p)),
  };
  for (const [name, step] of Object.entries(steps)) {
    const start = (): Seen => ({ values: [], fraction: 0 });
    const result = (seen: Seen): number | null => percentile(seen, name.endsWith("disc"));
    // The typings allow only SQL values as the running state; the runtime takes any.
    db.aggregate(name, { useBigIntArguments: true, start, step, result } as never);
  }
}

/** Unicode mode knows `\p{L}` and whole characters, but rejects loose escapes such as `\-` that people do write. */
function compile(pattern: string): RegExp {
  const strict = pattern.replace(
    /\\(.)/gsu,
    (escape, character: string) =>
      /[a-z\d]/i.test(character) ? escape : `\\u{${character.codePointAt(0)!.toString(16)}}`,
  );
  try {
    return new RegExp(strict, "su");
  } catch {
    return new RegExp(pattern, "s");
  }
}

/** Adds what the sqlite3 shell has and Deno's SQLite lacks. Deterministic, so indexes and generated columns work. */
export function addFunctions(db: DatabaseSync): void {
  const add = (name: string, length: number, scalar: Scalar): void =>
    db.function(
      name,
      { deterministic: true, useBigIntArguments: true },
      Object.defineProperty(scalar, "length", { value: length }),
    );
  const addReal = (name: string, real: (x: number, y: number) => number): void =>
    add(name, real.length, (...values) => {
      const [x = 0, y = 0] = values.map((value) => Number(numeric(value)));
      return Number.isNaN(x) || Number.isNaN(y) ? null : real(x, y);
    });

  for (const [name, real] of Object.entries(REAL_FUNCTIONS)) addReal(name, real);
  addReal("log", (base, x) => base > 1 ? logarithm(x, Math.log) / Math.log(base) : NaN);
  for (const [name, round] of Object.entries(ROUNDINGS)) {
    add(name, 1, (value) => {
      const number = numeric(value);
      return typeof number === "bigint" ? number : round(number);
    });
  }

  let last = { pattern: "", regexp: new RegExp("") };
  add("regexp", 2, (pattern, text) => {
    if (pattern === null || text === null) return null;
    if (pattern !== last.pattern) last = { pattern: String(pattern), regexp: compile(String(pattern)) };
    return BigInt(last.regexp.test(text instanceof Uint8Array ? new TextDecoder().decode(text) : String(text)));
  });
  add("is_negative_zero", 1, (value) => BigInt(Object.is(value, -0)));
  add("is_unicode", 1, (text) => BigInt(!String(text).includes("\uFFFD")));
  addPercentiles(db);
}
