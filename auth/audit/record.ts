/** One link of the audit chain. docs/audit.md specifies this format for other verifiers; keep the two in step. */
import { canonical, sha256 } from "../digest.ts";
import type { Effect } from "../../db/database.ts";
import { UNSEEN } from "../text.ts";
import { type ByField, erase } from "./erasure.ts";

export const AUDIT_VERSION = 3;
/** A signature's head is at most this many records back, which is what lets a verifier stream. */
export const MAX_HEAD_DISTANCE = 100_000;

export type AuditEvent =
  | "call"
  | "intent"
  | "grant"
  | "confirmation"
  | "decline"
  | "withdrawal"
  | "stop"
  | "revocation"
  | "refresh"
  | "enrolment"
  | "removal"
  | "reset"
  | "restore"
  | "purge"
  | "forget"
  | "archive"
  | "recovery";

export interface Head {
  seq: number;
  hash: string;
}

export const GENESIS: Head = { seq: 0, hash: "0".repeat(64) };

/** A WebAuthn assertion over `challengeFor` the record that holds it. Binary fields are base64url. */
export interface Proof {
  passkey: string;
  head: Head;
  nonce: string;
  authenticator_data: string;
  client_data: string;
  signature: string;
}

export interface Entry {
  event: AuditEvent;
  authority?: "hosted" | "local";
  user?: string;
  connection?: string;
  agent?: string;
  database?: string;
  source?: string;
  granted_by?: string;
  /** Whom the grant is for, if not the person who signed it. */
  for?: string;
  /** Who signed this approval, or was signed in for this decline, stop, revocation or restore. */
  by?: string;
  /** The people whose confirmations let this call run. */
  confirmed_by?: string[];
  /** Who may approve, if not everyone, and how many of them must, if more than one. */
  approvers?: string[];
  approvals?: number;
  /** On a confirmation: the approver chose to have it run at once. */
  run?: true;
  tool?: string;
  scope?: string;
  digest?: string;
  summary?: string;
  /** The whole SQL text, where the summary had to cut it. */
  sql?: string;
  verdict?: string;
  effect?: Effect;
  outcome?: "executed" | "refused" | "failed" | "unknown";
  confirmation?: string;
  /** Set on a destructive call that changed nothing itself: a dry run, or one that was given an earlier result. */
  mode?: "dry_run" | "result";
  undo_id?: string;
  /** The copy that this change reverses. */
  undoes?: string;
  /** The `seq` of the intent that this record settles. */
  intent?: number;
  /** The passkey that is enrolled or removed, and its COSE public key. */
  passkey?: string;
  public_key?: string;
  /** Whose passkey that is, and the host name that it was made for. */
  person?: string;
  rp?: string;
  proof?: Proof;
  /** The log adds these. Only an entry that is to be signed needs them beforehand. */
  salts?: ByField<string>;
  /** On a `forget`: for each field, the records from which it was erased. */
  forgot?: ByField<number[]>;
  /** On an `archive`: the last record that was moved out. Its `digest` is that of the checkpoint. */
  archived?: Head;
}

export interface AuditRecord extends Entry {
  v: number;
  seq: number;
  time: string;
  /** Calls without a live grant that were counted, but not recorded, just before this record. */
  skipped?: number;
  /** The digest of each field that `forget` has erased. */
  erased?: ByField<string>;
  prev: string;
  hash: string;
}

export function hashOf(record: Omit<AuditRecord, "hash">): string {
  const content = { ...record, hash: undefined };
  return sha256(canonical(record.v < 3 ? content : erase(content)));
}

/** What each version of the format has added to the fields that a passkey signs. */
const SIGNED: (keyof Entry)[][] = [
  ["event", "user", "connection", "agent", "database", "tool", "scope", "digest", "summary", "confirmation", "passkey"],
  ["source", "approvers", "approvals", "person", "rp"],
  ["for", "run"],
];

/** What a passkey signs: the approval as it will be recorded, and the whole history before it. */
export function challengeFor(
  entry: Entry & Partial<Pick<AuditRecord, "v" | "erased">>,
  head: Head,
  nonce: string,
): string {
  const { v = AUDIT_VERSION } = entry;
  const digests: Record<string, string | undefined> = v < 3 ? {} : { ...erase(entry).erased };
  const fields = SIGNED.slice(0, v).flat().map((name) => [name, digests[name] ?? entry[name]]);
  return sha256(canonical({ ...Object.fromEntries(fields), v, head, nonce }));
}

/** One line of JSON that is safe to print, with the hash at its end. */
export function seal(record: Omit<AuditRecord, "hash">): string {
  const text = canonical({ ...record, hash: undefined });
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return `${text.slice(0, -1)},"hash":"${hashOf(record)}"}`.replace(
    UNSEEN,
    (character) => character.split("").map(escape).join(""),
  );
}
