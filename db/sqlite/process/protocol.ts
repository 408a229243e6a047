/**
 * What the gate, the supervisor and a worker say to each other. Each message is one line: `ID VERB TEXT`.
 *
 *     About a job      gate -> worker        open (once), job, part, commit, rollback
 *                      worker -> gate        ready (once), kept, need, prepared, done
 *     About a worker   gate -> supervisor    start, line, end, kill, probe
 *                      supervisor -> gate    line, exit, probe
 *
 * A job that writes stops at `prepared` with its transaction open, so the gate can record it before it commits.
 * The first worker has a pipe to the gate. The messages of any other go through the supervisor, each inside a `line`.
 */
import type { Access } from "../../database.ts";
import type { Setup } from "../job.ts";

type JobVerb = "open" | "job" | "part" | "commit" | "rollback" | "ready" | "kept" | "need" | "prepared" | "done";
type Verb = JobVerb | "start" | "line" | "end" | "kill" | "exit" | "probe";

/** The descriptor under which the supervisor holds the first worker's end of its pipe. */
export const DIRECT_PIPE = 3;

export interface Message {
  id: number;
  verb: Verb;
  body: string;
}

export function frame(id: number, verb: Verb, body: string = "null"): string {
  return `${id} ${verb} ${body}\n`;
}

export function unframe(line: string): Message {
  const [id, verb] = line.slice(0, 64).split(" ", 2) as [string, Verb];
  return { id: Number(id), verb, body: line.slice(id.length + verb.length + 2) };
}

export interface Start {
  /** The one file that it may open. */
  path: string;
  isDirect: boolean;
  /** The supervisor may read nothing from the environment, so it is told what to pass on. */
  env: Record<string, string>;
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
