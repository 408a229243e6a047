/** A tool call as the gate sees it. The gate knows no transport and no engine. */
import type { Effect, Inserted, Insertion, Listing, Page, Query, Value } from "../../db/database.ts";
import type { Refusal, Reply } from "../refusal.ts";
import type { CONFIRMED_SCOPE, Scope } from "../scopes.ts";
import type { Progress, Proposal } from "../store/request.ts";

/** Whoever is calling. The transport supplies this. */
export interface Caller {
  token?: string;
  /** In place of a token, when the server itself runs what the human has approved. No transport sets it. */
  grant?: string;
  /** Whether the token travels in the arguments, as on stdio, or in a header that the client manages. */
  tokenIn: "arguments" | "header";
  /** The name that the MCP client gives itself. Nobody has checked it. */
  client: string;
  signal: AbortSignal;
  /** Tells the client how far a long call is, if it has asked for that. */
  report?(progress: Progress, message: string): void;
  /** The most that its token is good for, if the transport knows. It can only narrow what the authority allows. */
  scopes?: string[];
  /** Shows a link through the client, if it can. Resolves to whether the human means to open it, and no more. */
  offer?(request: { id: string; link: string; summary: string }, signal: AbortSignal): Promise<boolean>;
}

export interface Call {
  tool: string;
  attestation?: string;
  /** A refusal here means that there is no such tool, or that the arguments did not parse. */
  action: Action | DestructiveAction | (Refusal & { unknown?: true });
}

/** All that a tool can ask of the database under each scope. Only the gate makes these, once the authority says yes. */
export interface Permits {
  "db:read": {
    list(offset: number, search?: string): Promise<Reply<Listing>>;
    describe(table: string): Promise<Reply>;
    query(query: Query): Promise<Reply<Page>>;
    /** With `row`, only those that touched it. */
    changes(offset: number, row?: { table: string; key: Record<string, Value> }): Promise<Reply>;
    requests(offset: number): Promise<Reply>;
  };
  "db:write": {
    insert(insertion: Insertion): Promise<Reply<Inserted & { undo_id: string | null }>>;
  };
}

export interface Action<S extends keyof Permits = keyof Permits> {
  scope: S;
  /** The arguments, without credentials. */
  args: object;
  summary: string;
  /** The whole of any SQL text that the summary may have to cut. */
  sql?: string;
  run(permit: Permits[S]): Promise<Reply>;
}

/** It gets no permit at all. It says what it wants, and the gate rehearses that, asks the human and applies it. */
export interface DestructiveAction {
  scope: typeof CONFIRMED_SCOPE;
  alsoNeeds?: Scope[];
  args: object;
  proposal: Proposal;
  /** A migration file, from which the gate takes the proposal's statements. */
  script?: string;
  /** It only wants to see the effect. */
  dryRun?: boolean;
  /** The tool's own fields of the result. */
  headline?(effect: Effect): object;
}
