import { fingerprintOf, verifyAssertion } from "../passkeys/webauthn.ts";
import { CONFIRMED_SCOPE, scopesNeededBy } from "../scopes.ts";
import type { IsOver, Standing } from "./checkpoint.ts";
import { type AuditRecord, challengeFor, type Head } from "./record.ts";

type Problem = string | undefined;

interface Key {
  publicKey: string;
  person: string;
  rp: string;
  active: boolean;
}

function callOf({ connection, tool, scope, digest }: AuditRecord): string {
  return JSON.stringify([connection, tool, scope, digest]);
}

function isFor({ connection, digest }: Standing["confirmations"][number], record: AuditRecord): boolean {
  return digest !== undefined && digest === record.digest && connection === record.connection;
}

/** Follows a chain's passkeys, grants and confirmations, and checks that every allowed call rests on them. */
export class Approvals {
  readonly #passkeys = new Map<string, Key>();
  readonly #grants = new Map<string | undefined, Standing["grants"][number]>();
  readonly #intents = new Map<number, string>();
  readonly #unspent = new Map<string | undefined, Standing["confirmations"][number]>();
  readonly #nonces = new Set<string>();
  #unsigned = 0;
  /** Format 1 could record a call just after the revocation that it had beaten, so it is not held to that rule. */
  #strict = false;

  constructor(private readonly isRecent: (head: Head) => boolean, private readonly pinned: string[]) {}

  /** Returns what is wrong with the record, if anything. Only a signature makes it wait. */
  check(record: AuditRecord): Problem | Promise<Problem> {
    this.#strict ||= record.v > 1;
    switch (record.event) {
      case "enrolment":
        return this.#enrol(record);
      case "removal":
      case "reset":
        for (const [fingerprint, passkey] of this.#passkeys) {
          if (record.event === "reset" || fingerprint === record.passkey) passkey.active = false;
        }
        return;
      case "grant": {
        const { connection = "", authority, source, by, scope } = record;
        if (this.#grants.has(connection)) return "it grants a connection that was granted before";
        this.#grants.set(connection, { connection, authority, source, by, for: record.for, scope: String(scope) });
        return this.#checkApproval(record);
      }
      case "revocation":
        return void Object.assign(this.#grants.get(record.connection) ?? {}, { revoked: true });
      case "confirmation":
        return this.#confirm(record);
      case "decline":
      case "withdrawal": {
        // No approval can be added to one that has ended, since it is then for no call.
        const { confirmation, connection = "" } = record;
        if (confirmation) this.#unspent.set(confirmation, { confirmation, connection, people: [], needed: 1 });
        return;
      }
      case "intent":
        this.#intents.set(record.seq, callOf(record));
        return record.verdict === "allowed" ? this.#checkBasis(record) : undefined;
      case "call":
      case "restore":
        if (record.intent !== undefined) return this.#settle(record.intent, record);
        return record.verdict === "allowed" ? this.#checkBasis(record) : undefined;
    }
  }

  tally(): { passkeys: { fingerprint: string; active: boolean }[]; signed: number; unsigned: number } {
    const passkeys = [...this.#passkeys].map(([fingerprint, { active }]) => ({ fingerprint, active }));
    return { passkeys, signed: this.#nonces.size, unsigned: this.#unsigned };
  }

  /** What later records can rest on. It leaves out the grants that `isOver`, and their confirmations. */
  standing(isOver: IsOver): Standing {
    const grants = [...this.#grants.values()].filter((grant) => !isOver(grant));
    const carried = new Set(grants.map(({ connection }) => connection));
    return {
      strict: this.#strict,
      passkeys: [...this.#passkeys.values()].filter(({ active }) => active)
        .map(({ publicKey, person, rp }) => ({ public_key: publicKey, person, rp })),
      grants,
      intents: [...this.#intents].map(([seq, call]) => ({ seq, call })),
      confirmations: [...this.#unspent.values()].filter(({ connection }) => carried.has(connection)),
    };
  }

  /** Starts from what an archive left. */
  resume({ strict, passkeys, grants, intents, confirmations }: Standing): Problem {
    this.#strict = strict;
    for (const grant of grants) this.#grants.set(grant.connection, grant);
    for (const { seq, call } of intents) this.#intents.set(seq, call);
    for (const unspent of confirmations) this.#unspent.set(unspent.confirmation, unspent);
    for (const { public_key: publicKey, person, rp } of passkeys) {
      this.#passkeys.set(fingerprintOf(publicKey), { publicKey, person, rp, active: true });
    }
    return [...this.#passkeys.keys()].map((fingerprint) => this.#checkPin(fingerprint)).find(Boolean);
  }

  #checkPin(fingerprint: string): Problem {
    if (this.pinned.length === 0 || this.pinned.includes(fingerprint)) return;
    return `it enrols the passkey ${fingerprint}, which is not one of those pinned`;
  }

  async #enrol(record: AuditRecord): Promise<Problem> {
    const { person = "owner", rp = "localhost" } = record;
    const publicKey = String(record.public_key);
    const fingerprint = fingerprintOf(publicKey);
    if (fingerprint !== record.passkey) return "its fingerprint is not that of its public key";
    if (this.#passkeys.get(fingerprint)?.active) return "it enrols a passkey that is enrolled already";
    const isFirst = ![...this.#passkeys.values()].some((other) => other.active && other.rp === rp);
    const problem = this.#checkPin(fingerprint) ?? (isFirst ? undefined : await this.#checkProof(record));
    // One that is enrolled again goes to the end, as it does after a checkpoint that had left it out.
    this.#passkeys.delete(fingerprint);
    this.#passkeys.set(fingerprint, { publicKey, person, rp, active: true });
    return problem;
  }

  #confirm(record: AuditRecord): Promise<Problem> {
    const { confirmation = "", connection = "", digest, proof, approvals = 1 } = record;
    const known = this.#unspent.get(confirmation) ?? { confirmation, connection, digest, people: [], needed: 1 };
    // The hosted service's one user has no name here.
    const person = this.#passkeys.get(String(proof?.passkey))?.person ?? "";
    if (isFor(known, record) && !known.people.includes(person)) known.people.push(person);
    known.needed = Math.max(known.needed, approvals);
    this.#unspent.set(confirmation, known);
    return this.#checkApproval(record);
  }

  /** The hosted service keeps the signatures that are made on its pages, so there is none to check or to pin. */
  async #checkApproval(record: AuditRecord): Promise<Problem> {
    if (this.#grants.get(record.connection)?.authority !== "hosted") return await this.#checkProof(record);
    this.#unsigned++;
    return this.pinned.length > 0 ? "it is a hosted approval, which no pinned passkey has signed" : undefined;
  }

  async #checkProof(record: AuditRecord): Promise<Problem> {
    const { proof, approvers } = record;
    if (!proof?.head) return "it is an approval with no signature";
    const passkey = this.#passkeys.get(proof.passkey);
    if (!passkey?.active) return "its signature is from a passkey that was not enrolled at the time";
    if (!this.isRecent(proof.head)) return "its signature was made over a different history, so that was rewritten";
    if (this.#nonces.has(proof.nonce)) return "its signature was used before";
    this.#nonces.add(proof.nonce);
    const challenge = challengeFor(record, proof.head, proof.nonce);
    if (await verifyAssertion(proof, { ...passkey, challenge, counter: 0 }) === undefined) {
      return "its signature does not match what it says was approved";
    }
    if (record.v > 1 && record.by !== passkey.person) {
      return "it names another person than the one whose passkey signed it";
    }
    return approvers && !approvers.includes(passkey.person)
      ? "it is signed by someone who is not an approver"
      : undefined;
  }

  /** It needs no live grant, since a change that a crash left in doubt is settled whenever the truth is found. */
  #settle(intent: number, record: AuditRecord): Problem {
    const matches = this.#intents.get(intent) === callOf(record);
    if (record.outcome !== "unknown") this.#intents.delete(intent);
    return matches ? undefined : "it settles no open intent of the same call";
  }

  #checkBasis(record: AuditRecord): Problem {
    const grant = this.#grants.get(record.connection);
    if (!grant || grant.source !== record.source) return "it allows a call that no grant covers";
    if (grant.revoked && this.#strict) return "it allows a call after its grant was revoked";
    const needed = scopesNeededBy(record.tool, record.effect);
    if (needed?.[0] !== record.scope || !needed) return "its scope is not the one that its tool needs";
    // In format 1 a hosted call could hold more than its grant's record, if the service had widened it.
    const isHeld = needed.every((scope) => grant.scope.split(" ").includes(scope));
    if (!isHeld && (this.#strict || grant.authority !== "hosted")) return "it allows a call that no grant covers";
    if (record.granted_by !== (grant.by ?? record.granted_by)) {
      return "it names another person than the one who granted it";
    }
    if (grant.for !== (record.for ?? grant.for)) return "it names another person than the one whom its grant is for";
    if (record.mode && (record.event !== "call" || record.effect)) {
      return "it claims to change nothing, and has an effect";
    }
    if (record.scope !== CONFIRMED_SCOPE || record.mode) return;
    const confirmed = this.#unspent.get(record.confirmation);
    this.#unspent.delete(record.confirmation);
    if (!confirmed || !isFor(confirmed, record)) {
      return "it allows a destructive call with no unspent confirmation of that call";
    }
    if (confirmed.people.length < confirmed.needed) return "it allows a destructive call that too few people confirmed";
    const named = record.confirmed_by ?? [];
    return Array.isArray(named) && named.every((person) => confirmed.people.includes(person))
      ? undefined
      : "it names someone who did not confirm it";
  }
}
