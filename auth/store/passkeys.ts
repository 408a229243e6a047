import type { AuditLog } from "../audit/log.ts";
import type { Entry } from "../audit/record.ts";
import type { Enrolments } from "./enrolments.ts";
import { type Grants, isSamePerson, offerOf } from "./grants.ts";
import type { State } from "./state.ts";
import { counted } from "../text.ts";
import type { Credential } from "../passkeys/webauthn.ts";

export interface Passkey extends Credential {
  fingerprint: string;
  name: string;
  createdAt: number;
  person: string;
  /** The host name for which it was made. It works on no other. */
  rp: string;
}

/** The keys that can approve anything under the local authority. */
export class Passkeys {
  constructor(
    private readonly state: State,
    private readonly audit: AuditLog,
    private readonly grants: Grants,
    private readonly enrolments: Enrolments,
  ) {}

  list(rp?: string): Passkey[] {
    return this.state.all("SELECT * FROM passkeys WHERE rp = coalesce(?, rp) ORDER BY rowid", rp ?? null);
  }

  /** A name that no other passkey has. */
  freeName(wanted: string): string {
    const taken = new Set(this.list().map(({ name }) => name.toLowerCase()));
    for (let count = 1;; count++) {
      const name = count === 1 ? wanted : `${wanted} ${count}`;
      if (!taken.has(name.toLowerCase())) return name;
    }
  }

  /** Returns false if it is there already, or if it is not the first for its host name and no other has signed for it. */
  add(passkey: Passkey, enrolment: Entry): boolean {
    return this.state.transaction(() => {
      if (!enrolment.proof && this.list(passkey.rp).length > 0) return false;
      if (!this.state.insert("passkeys", { ...passkey })) return false;
      this.audit.append(enrolment);
      return true;
    });
  }

  /** Returns false if the passkey has been removed. */
  noteUse(fingerprint: string, counter: number): boolean {
    return this.state.run("UPDATE passkeys SET counter = ? WHERE fingerprint = ?", counter, fingerprint) === 1;
  }

  /**
   * Takes a fingerprint or a person. What a passkey has allowed goes with it, and what was granted for a person goes
   * with their last one. Returns how many grants that was, or throws the reason.
   */
  remove(which: string): number {
    return this.state.transaction(() => {
      const all = this.list();
      const doomed = all.filter(({ fingerprint, person }) => fingerprint === which || person === which);
      if (doomed.length === all.length && doomed.length > 0) {
        throw new Error(
          "That is the only passkey holder. Add another with `enroll` first, or start over with `passkeys reset`.",
        );
      }
      for (const { fingerprint, name, person } of doomed) {
        const summary = `Remove the passkey ${JSON.stringify(name)} of ${person}`;
        this.audit.append({ event: "removal", authority: "local", passkey: fingerprint, person, summary });
      }
      const revoked = this.#retire(doomed, "The passkey that approved it was removed");
      // A grant can be for someone who has never had a passkey.
      const person = doomed[0]?.person ?? which;
      const hasKey = this.list().some((left) =>
        doomed.length > 0 ? left.person === person : isSamePerson(left.person, person)
      );
      const held = hasKey ? 0 : this.#dismiss(person);
      if (doomed.length > 0 || held > 0) return revoked + held;
      throw new Error(`There is no passkey or person ${which}. \`passkeys\` and \`grants\` list them.`);
    });
  }

  /** For a lost passkey: removes them all, so that `enroll` can make a first one again. */
  reset(): number {
    return this.state.transaction(() => {
      const all = this.list();
      this.audit.append({
        event: "reset",
        authority: "local",
        summary: `Reset: ${counted(all.length, "passkey")} removed`,
      });
      return this.#retire(all, "The passkeys were reset");
    });
  }

  /** Ends what is granted or asked for someone who has left. Returns how many grants that was. */
  #dismiss(person: string): number {
    this.enrolments.closeAllFor(person);
    for (const request of this.grants.requested()) {
      if (isSamePerson(offerOf(request).for, person)) this.grants.decline(request);
    }
    const held = this.grants.live().filter(({ holder }) => isSamePerson(holder, person));
    for (const grant of held) this.grants.revoke(grant, `${person}, whom it was for, was removed`);
    return held.length;
  }

  #retire(passkeys: Passkey[], reason: string): number {
    const gone = passkeys.map(({ fingerprint }) => fingerprint);
    for (const fingerprint of gone) {
      this.state.run("DELETE FROM passkeys WHERE fingerprint = ?", fingerprint);
      this.state.run(
        `UPDATE confirmations SET status = 'withdrawn', preview = NULL, outcome = 'A passkey that approved it was removed.'
         WHERE status IN ('waiting', 'approved') AND id IN (SELECT confirmation FROM approvals WHERE passkey = ?)`,
        fingerprint,
      );
    }
    const grants = this.grants.live().filter(({ passkey }) => passkey !== null && gone.includes(passkey));
    for (const grant of grants) this.grants.revoke(grant, reason);
    return grants.length;
  }
}
