/** A tool call as the gate sees it. The gate knows nothing of MCP or SQL; a tool hands it these. */
import type { Effect, Preview } from "./effect.ts";
import type { Answer, Refusal } from "./refusal.ts";
import type { CONFIRMED_SCOPE, Scope } from "./scopes.ts";

export interface Call {
  tool: string;
  /** The name that the MCP client gives itself. Nobody has checked it. */
  client: string;
  token?: string;
  attestation?: string;
  /** A refusal here means that the arguments did not parse. */
  action: Action | DestructiveAction | Refusal;
  signal: AbortSignal;
  /** Shows a link through the client, if it can. Resolves to whether the human means to open it, and no more. */
  offer?(link: string, summary: string, signal: AbortSignal): Promise<boolean>;
}

interface Described {
  /** The arguments, without credentials. */
  args: object;
  summary: string;
  /** The whole of any SQL text that a summary may have to cut. */
  sql?: string;
}

export interface Action extends Described {
  scope: Exclude<Scope, typeof CONFIRMED_SCOPE>;
  run(permit: Permit): Promise<Answer<object>>;
}

/** It has no `run` of its own: the only way to run it is through a rehearsed plan. */
export interface DestructiveAction extends Described {
  scope: typeof CONFIRMED_SCOPE;
  alsoNeeds?: Scope;
  rehearse(permit: Permit): Promise<Answer<Plan>>;
}

export interface Plan {
  summary: string;
  preview: Preview;
  /** Hashes of the rows that will change, and of the definitions involved. */
  rows: string;
  schema: string;
  /** Equal for two spellings of one action, even if rows were edited or hung below its own in between. */
  aim: string;
  /** Changes exactly those rows, or nothing. */
  run(permit: Permit): Promise<Answer<object>>;
}

/** What only the gate can hand out, and every database job needs. */
export interface Permit {
  mayRead: boolean;
  signal: AbortSignal;
  hooks: CommitHooks;
}

/** A write commits only after `intend` has returned. */
export interface CommitHooks {
  keep(part: string): void;
  intend(prepared: { effect: Effect; manifest?: string }): void;
}
