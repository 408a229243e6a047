/** What the visitor asks to see. All of it but the time zone is in the page's address, so a view can be kept. */
import * as z from "zod";
import { parseSpan } from "../../audit/times.ts";
import { Problem } from "../../problem.ts";
import { CHANGE_KINDS } from "../../store/change_list.ts";

/** Each with the id of its list. */
export const PLACES = { waiting: "waiting", changes: "copies", agents: "grants", audit: "timeline" } as const;
export type Place = keyof typeof PLACES;

const text = z.string().trim().transform((given) => given.slice(0, 1000).toWellFormed().replaceAll("\0", " ")).catch(
  "",
);
const position = z.coerce.number().int().min(0).optional().catch(undefined);

export const QUERY = z.object({
  /** Without one, the parts of every place are given. */
  place: z.enum(Object.keys(PLACES) as Place[]).optional().catch(undefined),
  ...{ search: text, agent: text, source: text, tool: text, table: text, key: text, verdict: text },
  ...{ since: text, until: text, zone: text },
  kind: z.enum(CHANGE_KINDS).optional().catch(undefined),
  /** Where each list starts, by its id. */
  from: z.record(z.string(), position).catch({}),
  /** Where a search of the audit trail that has found nothing so far goes on. */
  resume: position,
});

export type Query = z.output<typeof QUERY>;
type Address = Omit<Query, "from" | "zone" | "resume"> & { from?: number };

export function addressOf(parts: Partial<Address>): string {
  const given = Object.entries(parts).filter(([, value]) => value).map(([name, value]) => [name, String(value)]);
  return `?${new URLSearchParams(given)}`;
}

/** The same view, from another position in its list. */
export function pageAddress({ zone: _zone, resume: _resume, ...query }: Query, from: number | undefined): string {
  return addressOf({ ...query, from });
}

/** `until` takes in all of the day, minute or second that it names. */
export function timesOf({ since, until, zone }: Query): { since?: Date; until?: Date } {
  try {
    return { since: parseSpan(since, zone || "UTC")?.start, until: parseSpan(until, zone || "UTC")?.end };
  } catch (error) {
    throw new Problem(400, (error as Error).message);
  }
}
