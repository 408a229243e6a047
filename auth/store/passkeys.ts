import type { AuditLog } from "../audit/log.ts";
import type { Entry } from "../audit/record.ts";
import type { Grants } from "./grants.ts";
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
  constructor(private readonly state: State, private readonly audit: AuditLog, private readonly grants: Grants) {}

  list(rp?: string): Passkey[] {
    return this.state.all("SELECT * FROM passkeys WHERE rp = coalesce(?, rp) ORDER BY rowid", rp ?? null);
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

  /** Takes a fingerprint or a person. What a passkey has allowed goes with it. Returns how many grants that was, or throws the reason. */
  remove(which: string): number {
    return this.state.transaction(() => {
      const all = this.list();
      const doomed = all.filter(({ fingerprint, person }) => fingerprint === which || person === which);
      if (doomed.length === 0) throw new Error(`There is no passkey or person ${which}. \`passkeys\` lists them.`);
      if (doomed.length === all.length) {
        throw new Error(
          "That is the only passkey holder. Add another with `enroll` first, or start over with `passkeys reset`.",
        );
      }
      for (const { fingerprint, name, person } of doomed) {
        const summary = `Remove the passkey ${JSON.stringify(name)} of ${person}`;
        this.audit.append({ event: "removal", authority: "local", passkey: fingerprint, person, summary });
      }
      return this.#retire(doomed, "The passkey that approved it was removed");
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
