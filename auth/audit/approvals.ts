import { fingerprintOf, verifyAssertion } from "../local/webauthn.ts";
import { CONFIRMED_SCOPE } from "../scopes.ts";
import { type AuditRecord, challengeFor, type Head } from "./record.ts";

function subjectOf({ connection, tool, scope, digest, summary }: AuditRecord): string {
  return JSON.stringify([connection, tool, scope, digest, summary]);
}

/** Follows a chain's passkeys, grants and confirmations, and checks that every allowed call rests on them. */
export class Approvals {
  readonly #passkeys = new Map<string, { publicKey: string; active: boolean }>();
  readonly #grants = new Map<string | undefined, Pick<AuditRecord, "authority" | "scope">>();
  readonly #intents = new Map<number, string>();
  readonly #unspent = new Map<string | undefined, string>();
  readonly #nonces = new Set<string>();
  #unsigned = 0;

  constructor(private readonly isRecent: (head: Head) => boolean, private readonly pinned: string[]) {}

  /** Returns what is wrong with the record, if anything. */
  async check(record: AuditRecord): Promise<string | undefined> {
    switch (record.event) {
      case "enrolment":
        return await this.#enrol(record);
      case "removal":
      case "reset":
        for (const [fingerprint, passkey] of this.#passkeys) {
          if (record.event === "reset" || fingerprint === record.passkey) passkey.active = false;
        }
        return;
      case "grant":
        if (this.#grants.has(record.connection)) return "it grants a connection that was granted before";
        this.#grants.set(record.connection, { authority: record.authority, scope: record.scope });
        return await this.#checkApproval(record);
      case "confirmation":
        this.#unspent.set(record.confirmation, `${record.connection} ${record.digest}`);
        return await this.#checkApproval(record);
      case "intent":
        this.#intents.set(record.seq, subjectOf(record));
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

  async #enrol(record: AuditRecord): Promise<string | undefined> {
    const publicKey = String(record.public_key);
    const fingerprint = fingerprintOf(publicKey);
    if (fingerprint !== record.passkey) return "its fingerprint is not that of its public key";
    if (this.pinned.length > 0 && !this.pinned.includes(fingerprint)) {
      return `it enrols the passkey ${fingerprint}, which is not one of those pinned`;
    }
    const isFirst = ![...this.#passkeys.values()].some(({ active }) => active);
    const problem = isFirst ? undefined : await this.#checkProof(record);
    this.#passkeys.set(fingerprint, { publicKey, active: true });
    return problem;
  }

  /** The hosted service keeps the signatures that are made on its pages, so there is none to check or to pin. */
  async #checkApproval(record: AuditRecord): Promise<string | undefined> {
    if (this.#grants.get(record.connection)?.authority !== "hosted") return await this.#checkProof(record);
    this.#unsigned++;
    return this.pinned.length > 0 ? "it is a hosted approval, which no pinned passkey has signed" : undefined;
  }

  async #checkProof(record: AuditRecord): Promise<string | undefined> {
    const { proof } = record;
    if (!proof?.head) return "it is an approval with no signature";
    const passkey = this.#passkeys.get(proof.passkey);
    if (!passkey?.active) return "its signature is from a passkey that was not enrolled at the time";
    if (!this.isRecent(proof.head)) return "its signature was made over a different history, so that was rewritten";
    if (this.#nonces.has(proof.nonce)) return "its signature was used before";
    this.#nonces.add(proof.nonce);
    const challenge = challengeFor(record, proof.head, proof.nonce);
    const counter = await verifyAssertion(proof, { challenge, publicKey: passkey.publicKey, counter: 0 });
    return counter === undefined ? "its signature does not match what it says was approved" : undefined;
  }

  #settle(intent: number, record: AuditRecord): string | undefined {
    const matches = this.#intents.get(intent) === subjectOf(record);
    this.#intents.delete(intent);
    return matches ? undefined : "it settles no open intent of the same call";
  }

  #checkBasis(record: AuditRecord): string | undefined {
    const grant = this.#grants.get(record.connection);
    if (!grant || (grant.authority !== "hosted" && !String(grant.scope).split(" ").includes(String(record.scope)))) {
      return "it allows a call that no grant covers";
    }
    if (record.scope !== CONFIRMED_SCOPE) return;
    const confirmed = this.#unspent.get(record.confirmation) === `${record.connection} ${record.digest}`;
    this.#unspent.delete(record.confirmation);
    return confirmed ? undefined : "it allows a destructive call with no unspent confirmation of that call";
  }
}
