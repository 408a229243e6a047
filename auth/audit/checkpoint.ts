/** What still holds from the records that were archived. With it, the rest of the chain can be verified without them. */
import * as z from "zod";

const text = z.string();
const head = z.object({ seq: z.int().min(0), hash: text });

export const CHECKPOINT = z.object({
  /** The last record that was archived. */
  head,
  /** Archived records over which a later signature was made. */
  heads: z.array(head),
  /** Whether a record of version 2 or later has come. */
  strict: z.boolean(),
  passkeys: z.array(z.object({ public_key: text, person: text, rp: text })),
  grants: z.array(z.object({
    connection: text,
    authority: text.optional(),
    source: text.optional(),
    by: text.optional(),
    for: text.optional(),
    scope: text,
    revoked: z.literal(true).optional(),
  })),
  /** Those that nothing has settled. */
  intents: z.array(z.object({ seq: z.int(), call: text })),
  /** Those that no call has spent. One that has ended has no `digest`, and so fits no call. */
  confirmations: z.array(z.object({
    confirmation: text,
    connection: text,
    digest: text.optional(),
    people: z.array(text),
    needed: z.int(),
  })),
});

export type Checkpoint = z.infer<typeof CHECKPOINT>;

/** The part that `Approvals` keeps. */
export type Standing = Omit<Checkpoint, "head" | "heads">;

/** Whether no later record can rest on a grant. */
export type IsOver = (grant: Standing["grants"][number]) => boolean;

/** Adds a field that describes an export, and is no part of the record on that line. `value` is JSON. */
export function annotate(line: string, name: "checkpoint" | "continued", value: string): string {
  return `{"${name}":${value},${line.slice(1)}`;
}
