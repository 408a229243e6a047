/** A time as a person types it into a filter. */

const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3600_000, d: 86_400_000 };
const AGE = /^(\d{1,6})([smhd])$/;
const DATE = /^(\d{4}-\d\d-\d\d)?(?:(?:^|[T ])(\d\d:\d\d)(:\d\d)?(\.\d+)?)?(?: ?(Z|UTC|[-+]\d\d:?\d\d))?$/;
/** A page puts "(3 minutes ago)" after a time, and that is easily copied with it. */
const DISTANCE = / \([\w ]{1,30}\)\.?$/;

/** All the time that it names: a whole day, minute or second. `end` is just past it. */
export interface Span {
  start: Date;
  end: Date;
}

/** `zone` holds where the text names none. A time with no date is today's. */
export function parseSpan(given: string | undefined, zone: string = "UTC"): Span | undefined {
  if (!given) return undefined;
  const [, amount, unit] = AGE.exec(given) ?? [];
  if (unit) {
    const time = new Date(Date.now() - Number(amount) * UNIT_MS[unit]!);
    return { start: time, end: time };
  }
  const [, day, minute, second = "", fraction = "", own = zone] = DATE.exec(given.replace(DISTANCE, "")) ?? [];
  const length = fraction ? { milliseconds: 1 } : second ? { seconds: 1 } : minute ? { minutes: 1 } : { days: 1 };
  try {
    const named = own === "Z" ? "UTC" : own;
    const date = day ?? (minute && Temporal.Now.plainDateISO(named));
    const start = Temporal.ZonedDateTime.from(`${date}T${minute ?? "00:00"}${second}${fraction}[${named}]`);
    return { start: new Date(start.epochMilliseconds), end: new Date(start.add(length).epochMilliseconds) };
  } catch {
    throw new Error(
      `${JSON.stringify(given)} is not a time. Write 2026-01-31, 2026-01-31 09:00, or an age such as 2h.`,
    );
  }
}
