/**
 * What the gate, the supervisor and a worker say to each other. Each message is one line: `POOL ID VERB TEXT`.
 * A pool is the workers of one database.
 *
 *     gate -> worker    open (once), job, part, commit, rollback      gate -> supervisor    cancel
 *     worker -> gate    ready (once), kept, need, prepared, done
 *
 * A job that writes stops at `prepared` with its transaction open, so the gate can record it before it commits.
 */
import type { Access } from "../../database.ts";
import type { Setup } from "../job.ts";

type Verb =
  | "open"
  | "job"
  | "part"
  | "commit"
  | "rollback"
  | "cancel"
  | "ready"
  | "kept"
  | "need"
  | "prepared"
  | "done";

export interface Message {
  pool: number;
  id: number;
  verb: Verb;
  /** JSON, left as text because the supervisor relays it unread. */
  body: string;
}

export function frame({ pool, id }: Pick<Message, "pool" | "id">, verb: Verb, body: string = "null"): string {
  return `${pool} ${id} ${verb} ${body}\n`;
}

export function unframe(line: string): Message {
  const [pool, id, verb] = line.slice(0, 64).split(" ", 3) as [string, string, Verb];
  return { pool: Number(pool), id: Number(id), verb, body: line.slice(pool.length + id.length + verb.length + 3) };
}

export interface Opening {
  setup: Setup;
  /** What the source offers, which must fit the database. */
  access: Access;
  /** Permissions for each process to query once it has given up what it can. */
  probes: Record<string, Deno.PermissionDescriptor>;
}

export interface Ready {
  realPath: string;
  /** The probes that the supervisor and a worker still hold, by the names that `serve --permissions` prints. */
  held: { keeper?: string[]; engine: string[] };
}
