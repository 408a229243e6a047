import type { AuditLog } from "../audit/log.ts";
import type { Entry } from "../audit/record.ts";
import type { Grants } from "./grants.ts";
import type { State } from "./state.ts";
import { counted } from "../text.ts";
import type { Credential } from "../local/webauthn.ts";

export interface Passkey extends Credential {
  fingerprint: string;
  name: string;
  createdAt: number;
}

/** The keys that can approve anything under the local authority. */
export class Passkeys {
  constructor(private readonly state: State, private readonly audit: AuditLog, private readonly grants: Grants) {}

  list(): Passkey[] {
    return this.state.all("SELECT * FROM passkeys ORDER BY rowid");
  }

  /** Returns false if it is there already, or if it is not the first and no other has signed for it. */
  add(passkey: Passkey, enrolment: Entry): boolean {
    return this.state.transaction(() => {
      if (!enrolment.proof && this.list().length > 0) return false;
      if (!this.state.insert("passkeys", { ...passkey })) return false;
      this.audit.append(enrolment);
      return true;
    });
  }

  /** Returns false if the passkey has been removed. */
  noteUse(fingerprint: string, counter: number): boolean {
    return this.state.run("UPDATE passkeys SET counter = ? WHERE fingerprint = ?", counter, fingerprint) === 1;
  }

  /** What a passkey has allowed goes with it. Returns how many grants that was, or throws the reason. */
  remove(fingerprint: string): number {
    return this.state.transaction(() => {
      const all = this.list();
      const passkey = all.find((known) => known.fingerprint === fingerprint);
      if (!passkey) throw new Error(`There is no passkey ${fingerprint}. \`passkeys\` lists them.`);
      if (all.length === 1) {
        throw new Error(
          "That is the only passkey. Add another with `enroll` first, or start over with `passkeys reset`.",
        );
      }
      const summary = `Remove the passkey ${JSON.stringify(passkey.name)}`;
      this.audit.append({ event: "removal", authority: "local", passkey: fingerprint, summary });
      return this.#retire([passkey], "The passkey that approved it was removed");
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
        "UPDATE confirmations SET status = 'withdrawn' WHERE passkey = ? AND status = 'approved'",
        fingerprint,
      );
    }
    const grants = this.grants.live().filter(({ passkey }) => passkey !== null && gone.includes(passkey));
    for (const grant of grants) this.grants.revoke(grant, reason);
    return grants.length;
  }
}
