/** Times as databases write them, and whether one follows the clock. */
import type { Run } from "./manifest.ts";
import type { Cell } from "./parts.ts";

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
/** A time with no zone is local, and every zone is a whole number of these away from UTC, up to `MAX_ZONE`. */
const [ZONE_STEP, MAX_ZONE] = [15 * MINUTE, 14 * HOUR];
const UNIX_EPOCH_AS_JULIAN_DAY = 2440587.5;

const CLOCK = String.raw`\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d(?::?\d\d)?(?![\d:]))?`;
/** A date, a time of day or both, as ISO 8601 has them, or both with no separators. */
export const TIME = String.raw`\d{4}-\d\d-\d\d(?:[T ]${CLOCK})?|${CLOCK}|20\d{6}[T_-]?\d{6}(?!\d)`;
const FIELDS =
  /^(?:(\d{4})-?(\d\d)-?(\d\d)[T_ -]?)?(?:(\d\d):?(\d\d)(?::?(\d\d(?:\.\d+)?))?(?:Z|([-+]\d\d):?(\d\d)?)?)?$/;
const WHOLE_TIME = new RegExp(`^(?:${TIME})$`);
const ANY_TIME = new RegExp(String.raw`${TIME}|\d{7,}(?:\.\d+)?`, "g");

export interface Time {
  /** Milliseconds since 1970, or since midnight if it has no date. */
  at: number;
  hasDate: boolean;
  hasClock: boolean;
  /** A count since 1970 or a Julian day, which looks like any other number. */
  isNumber: boolean;
}

function readNumber(value: number): number | undefined {
  if (value > 2.4e6 && value < 2.5e6) return (value - UNIX_EPOCH_AS_JULIAN_DAY) * DAY;
  const perSecond = [1, 1e3, 1e6, 1e9].find((unit) => value / unit >= 1e9 && value / unit < 1e10);
  return perSecond && value / perSecond * SECOND;
}

/** Returns nothing unless the whole text is a time. */
export function readTime(text: string): Time | undefined {
  if (!WHOLE_TIME.test(text)) {
    const at = /^\d{7,}(\.\d+)?(e\+?\d+)?$/.test(text) ? readNumber(Number(text)) : undefined;
    return at === undefined ? undefined : { at, hasDate: true, hasClock: true, isNumber: true };
  }
  const [, year, month, day, hours, minutes = 0, seconds = 0, zone = "0", zoneMinutes = 0] = FIELDS.exec(text)!;
  const offset = Number(zone) * HOUR + Number(zoneMinutes) * (zone.startsWith("-") ? -MINUTE : MINUTE);
  const midnight = year ? Date.UTC(Number(year), Number(month) - 1, Number(day)) : 0;
  const clock = Number(hours ?? 0) * HOUR + Number(minutes) * MINUTE + Number(seconds) * SECOND;
  return { at: midnight + clock - offset, hasDate: !!year, hasClock: !!hours, isNumber: false };
}

export function timeIn(cell: Cell): Time | undefined {
  return cell.length > 50 ? undefined : readTime(cell.replace(/^"|"$/g, ""));
}

const modulo = (value: number, period: number): number => (value % period + period) % period;

/** The largest unit to which the time may have been cut or rounded. */
function unitOf({ at }: Time): number {
  return [DAY, HOUR, MINUTE, SECOND].find((unit) => at % unit === 0) ?? 2;
}

/** Whether the time lies within the run, or a whole number of periods away from it. */
function isInStep(time: Time, { start, end }: Run, period: number): boolean {
  const slack = Math.min(unitOf(time), SECOND);
  return time.hasClock && modulo(time.at - start + slack, period) <= end - start + 2 * slack;
}

export function isTimeOfRun(time: Time | undefined, run: Run): boolean {
  if (!time?.hasDate) return false;
  const distance = Math.max(run.start - time.at, time.at - run.end);
  return isInStep(time, run, ZONE_STEP) && distance <= (time.isNumber ? 0 : MAX_ZONE) + SECOND;
}

/** Whether the clock can have shown this time, in some zone, between then and now. */
export function isSince({ at }: Time, then: number): boolean {
  return at >= then - MAX_ZONE && at <= Date.now() + MAX_ZONE;
}

/** Whether a time moved from one run to the next as far as the clock did, within what its precision can show. */
export function movedWithClock(was: Time, is: Time, first: Run, second: Run): boolean {
  if (was.hasDate !== is.hasDate || was.isNumber !== is.isNumber) return false;
  if (was.isNumber && !first.readsClock && !isTimeOfRun(was, first)) return false;
  const [least, most] = [second.start - first.end, second.end - first.start];
  const unit = Math.min(unitOf(was), unitOf(is));
  const moved = was.hasDate ? is.at - was.at : least - unit + modulo(is.at - was.at - least + unit, DAY);
  const minutesBegun = Math.floor(second.end / MINUTE) - Math.floor(first.start / MINUTE);
  const limit = Math.max(most + Math.min(unit, SECOND), unit >= MINUTE ? minutesBegun * MINUTE : 0);
  // A local midnight is no whole day in UTC, so a time on the hour may stand for a day.
  return moved >= Math.max(0, least - (unit >= HOUR ? DAY : unit)) && moved <= limit;
}

/** For a time in a format of its own: whether two digits are the second, or the minute, of each run. */
export function isFieldOfClock(was: string, is: string, first: Run, second: Run): boolean {
  const shows = (digits: string, { start, end }: Run, unit: number): boolean =>
    /^\d\d(\.\d+)?$/.test(digits) && modulo(parseInt(digits) - Math.floor(start / unit), 60) <=
      Math.floor(end / unit) - Math.floor(start / unit);
  return first.readsClock && [SECOND, MINUTE].some((unit) => shows(was, first, unit) && shows(is, second, unit));
}

/** A guess, for the page's label: whether the cell holds the present time, or one at a round distance from it. */
export function seemsFromClock(cell: Cell, run: Run): boolean {
  return (cell.slice(0, 10_000).match(ANY_TIME) ?? []).some((text) => {
    const time = readTime(text);
    if (!time || !run.readsClock) return isTimeOfRun(time, run) && unitOf(time!) < MINUTE;
    return time.hasClock ? isInStep(time, run, MINUTE) : Math.abs(time.at - run.start) < DAY + MAX_ZONE;
  });
}

/** A guess from the text. It only labels values, and lets a number pass for a time if it also moves with the clock. */
export function mentionsClock(texts: string[]): boolean {
  const clock =
    /\b(now|today|tomorrow|current_(time|date)\w*|localtime\w*|\w+_timestamp|timeofday|subsec\w*)\b|\b(unixepoch|julianday|datetime|date|time)\s*\(\s*\)|strftime\s*\(\s*'[^']*'\s*\)/i;
  return texts.some((text) => clock.test(text));
}
