/** A request that is put to a human. It has one state, from which every page, reply and listing is drawn. */
import type { Doubt, Effect, SchemaChange, Statement } from "../../db/database.ts";
import type { Scope } from "../scopes.ts";

export type RequestState =
  | "rehearsing"
  | "waiting"
  | "approved"
  | "running"
  | "done"
  | "undone"
  | "stopped"
  | "failed"
  | "declined"
  | "withdrawn"
  | "expired";

/** With `batchRows`, the one statement is committed about that many rows at a time. */
export type Proposal = { statements: Statement[]; reason?: string; batchRows?: number } | { undoId: string };

/** What a rehearsal found. It holds no stored values, so it can outlast the decision. */
export interface Plan {
  effect: Effect;
  fingerprint: string;
  basis: string;
  /** How long a copy will be kept, or null if there will be none. */
  copyDays: number | null;
  /** Some values are worked out again at the commit. */
  computes: boolean;
  /** In how many transactions it runs, if it is a change in batches. */
  batches?: number;
  /** How many of its rows the human has declined to change so in an earlier request. */
  declinedRows?: number;
  /** The scopes that it must still hold when it runs. */
  needs: Scope[];
  /** Whether the agent, which holds the link, may see the rows anyway. */
  mayRead: boolean;
  approvers?: string[];
  approvals: number;
}

/** What the human is shown beside the rows. It can hold values, so it is erased with them. */
export interface Preview {
  proposal: Proposal;
  /** Secret. With it the commit gets the rehearsal's random numbers. */
  seed: string;
  /** The summary of the change that this one reverses. */
  undoes?: string;
  /** Why no copy will be kept. */
  irreversible?: string;
  /** With no copy to go with, it is erased this long after the change ran, and holds the definitions itself. */
  keptDays?: number;
  schema?: SchemaChange[];
  warnings: string[];
  doubts: Doubt[];
}

/** In rows. */
export interface Progress {
  done: number;
  total?: number;
}

/** What the agent is told of a change that ran. */
export interface Result {
  effect: Effect;
  confirmed_by: string;
  undo_id: string | null;
  /** For batches: the rows that were left out, and why it ended early if it did. */
  skipped?: number;
  stopped?: string;
}

/** One destructive call that was put to the human. */
export interface Confirmation {
  id: string;
  connection: string;
  tool: string;
  digest: string;
  summary: string;
  /** Equal for two calls with the same arguments. */
  argumentsKey: string;
  link: string;
  /** A request from an earlier release has only some of these fields, or no plan at all. */
  plan?: Plan;
  preview?: Preview;
  /** The rehearsed rows while it is open, and the kept copy once it has run. */
  copy: string | null;
  /** The hosted service does not say when the human approves, so its requests wait until they run. */
  state: RequestState;
  /** A sentence on why it ended as it did, where the state does not say. */
  outcome: string | null;
  createdAt: number;
  /** For a declined one, the end of its hold. */
  expiresAt: number;
  /** What the person who declined it wrote to the agent. */
  note: string | null;
  /** Who declined, withdrew or stopped it. On one that is still running, who has asked it to stop. */
  endedBy: string | null;
  endedAt: number | null;
  /** It runs with no call waiting for it, so the agent's retry is given its `result`. */
  unattended: boolean;
  result?: Result;
  delivered: boolean;
  progress?: Progress;
  /** If this has passed while it is rehearsing or running, its process has died. */
  aliveUntil: number;
}

export type Draft = Pick<
  Confirmation,
  "connection" | "tool" | "digest" | "summary" | "argumentsKey" | "plan" | "preview" | "copy"
>;

export const isOpen = ({ state }: Confirmation): boolean => state === "waiting" || state === "approved";
export const isHeld = ({ state, expiresAt }: Confirmation): boolean => state === "declined" && expiresAt > Date.now();
/** It is running, or the server is about to run it by itself. */
export const isUnderWay = ({ state, unattended }: Confirmation): boolean =>
  state === "running" || (state === "approved" && unattended);
