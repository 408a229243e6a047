import type { Grant } from "./store/grants.ts";
import type { Scope } from "./scopes.ts";

/** One call, as it is put to an authority. */
export interface VerifyRequest {
  token: string;
  /** Local authority only: the grant itself, when the server runs what the human has approved. */
  grant?: string;
  tool: string;
  /** Without a scope the answer says only whether the token is live, and no confirmation is staged or spent. */
  scope?: Scope;
  digest: string;
  summary: string;
  attestation?: string;
  /** With no `scope`: what the call will go on to need. A call that the grant does not allow is not counted. */
  needs?: Scope[];
  /** The call was counted already, and its work is still going on. */
  isRecheck?: boolean;
  /** The id to give a new confirmation, if the authority lets the gate choose. */
  id?: string;
}

/** What an authority speaks for: one owner's one source. */
export interface Subject {
  user: string;
  database: string;
  engine: string;
  source: string;
  /** The most that any grant can hold. */
  scopes: Scope[];
  /** Who may approve, if not everyone who is enrolled, and how many of them must confirm a change. */
  approvers?: string[];
  approvals: number;
  /** How long a request waits for them. */
  confirmMinutes: number;
}

export interface Granted {
  kind: "granted";
  grant: Grant;
  scopes: string[];
  /** Set only if this very answer spent the confirmation. */
  consumed?: { id: string; by: string; people?: string[] };
  /** What `report` needs. */
  receipt?: string;
}

export type Confirm = { kind: "confirm"; id: string; link: string; expiresAt: number; needsPasskey: boolean };
export type Declined = { kind: "declined"; until: number; note?: string | null };
export type Dead = { kind: "dead"; reason: string };
export type Unavailable = { kind: "unavailable"; reason: string };

export type Verdict =
  | Granted
  | Confirm
  | Declined
  | Dead
  | Unavailable
  | { kind: "pending"; link: string }
  | { kind: "lacks_scope"; scopes: string[] }
  | { kind: "ceiling_reached" }
  | { kind: "denied"; reason: string };

/** With a `token`, approval brings that to life. Without one, the page gives the human a token to paste. */
export type Invitation = { kind: "invitation"; link: string; token?: string; grant?: string; needsPasskey: boolean };

/** Whoever knows what the human has allowed. It only answers: the gate decides what follows from an answer. */
export interface Authority {
  readonly name: "hosted" | "local";
  /** Whether the human decides elsewhere, so that the state file cannot tell an approved request from a waiting one. */
  readonly remote: boolean;
  /** Milliseconds before a waiting call asks whether the human has decided, when it has asked `polls` times. */
  pollDelay(polls: number): number;
  /** With `redirect`, the request is that OAuth client's own, and no other caller is handed its link or token. */
  invite(agent: string, redirect?: string): Promise<Invitation | Unavailable>;
  /** Trades a one-time token for a lasting one. Any other token comes back as it is. */
  exchange(token: string, agent: string): Promise<{ kind: "token"; token: string } | Dead | Unavailable>;
  verify(request: VerifyRequest, signal: AbortSignal): Promise<Verdict>;
  /** Whether the human has declined a request that was put earlier. It spends nothing. */
  recall(request: VerifyRequest, signal: AbortSignal): Promise<Declined | Unavailable | undefined>;
  /** Never fails, and is not waited for. */
  report(receipt: string, outcome: "executed" | "failed"): void;
  close(): Promise<void>;
}
