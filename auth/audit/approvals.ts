import { fingerprintOf, verifyAssertion } from "../local/webauthn.ts";
import { CONFIRMED_SCOPE } from "../scopes.ts";
import { type AuditRecord, challengeFor, type Head } from "./record.ts";

/** Follows a chain's passkeys, grants and confirmations, and checks that every allowed call rests on them. */
export class Approvals {
  readonly #passkeys = new Map<string, { publicKey: string; active: boolean }>();
  readonly #grantedScopes = new Map<string | undefined, string[]>();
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
      case "confirmation":
        if (record.event === "grant") this.#grantedScopes.set(record.connection, String(record.scope).split(" "));
        else this.#unspent.set(record.confirmation, `${record.connection} ${record.digest}`);
        // The hosted service keeps the signatures that are made on its pages.
        if (record.authority === "hosted" && !record.proof) return void this.#unsigned++;
        return await this.#checkProof(record);
      case "intent":
      case "call":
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

  #checkBasis(record: AuditRecord): string | undefined {
    const granted = this.#grantedScopes.get(record.connection);
    if (!granted || (record.authority !== "hosted" && !granted.includes(String(record.scope)))) {
      return "it allows a call that no grant covers";
    }
    // The call that settles an intent ran on the confirmation that the intent has spent.
    if (record.scope !== CONFIRMED_SCOPE || (record.event === "call" && record.intent)) return;
    const confirmed = this.#unspent.get(record.confirmation) === `${record.connection} ${record.digest}`;
    this.#unspent.delete(record.confirmation);
    return confirmed ? undefined : "it allows a destructive call with no unspent confirmation of that call";
  }
}
