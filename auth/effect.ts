import { counted } from "./text.ts";

/** What a write does to the database, cascades and triggers included. It holds names and counts, never values. */
export type Effect = {
  /** The table that the call names comes first. */
  tables: { table: string; deleted: number; updated: number; inserted: number }[];
  /** Tables that may also be written, but whose rows were not counted. */
  uncounted?: string[];
  dropped?: { type: string; name: string }[];
  broken?: { type: string; name: string }[];
};

/** What the human is shown beyond the summary. It holds stored values, so it is erased once they decide. */
export interface Preview {
  effect: Effect;
  where?: string;
  params: string[];
  set: [column: string, value: string][];
  /** A few affected rows as SQL literals. A row with no `after` is removed. */
  samples: { table: string; columns: string[]; rows: { before: string[]; after?: string[] }[] }[];
  /** How long a copy will be kept, or null if there will be none. */
  copyDays: number | null;
}

export function describeEffect({ tables, uncounted = [], dropped = [], broken = [] }: Effect): string {
  return [
    ...tables.flatMap((counts) =>
      (["deleted", "updated", "inserted"] as const).filter((verb) => counts[verb] > 0)
        .map((verb) => `${counts.table}: ${counted(counts[verb], "row")} ${verb}`)
    ),
    ...uncounted.map((table) => `${table}: may be written`),
    ...dropped.map(({ type, name }) => `${type} ${name} dropped`),
    ...broken.map(({ type, name }) => `${type} ${name} broken`),
  ].join("; ");
}
