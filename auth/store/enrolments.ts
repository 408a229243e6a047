import { randomId, sha256 } from "../digest.ts";
import type { State } from "./state.ts";

export const ENROLMENT_MINUTES = 10;

/** Leave for one person to make one passkey. */
export interface Enrolment {
  person: string;
  user: string;
  expiresAt: number;
  /** The fingerprint of the passkey, once it is enrolled. */
  passkey: string | null;
}

/** `enroll` prints a secret and stores its hash, so that whichever process serves the pages can honour the link. */
export class Enrolments {
  constructor(private readonly state: State) {}

  /** Returns the secret. */
  open(person: string, user: string): string {
    const [secret, now] = [randomId(""), Date.now()];
    this.state.run("DELETE FROM enrolments WHERE expiresAt < ?", now - 86_400_000);
    this.state.insert("enrolments", {
      secretHash: sha256(secret),
      person,
      user,
      expiresAt: now + ENROLMENT_MINUTES * 60_000,
    });
    return secret;
  }

  bySecret(secret: string): Enrolment | undefined {
    return this.state.get("SELECT * FROM enrolments WHERE secretHash = ?", sha256(secret));
  }

  /** Returns false if it was used already, or has expired. */
  use(secret: string, passkey: string): boolean {
    const sql = "UPDATE enrolments SET passkey = ? WHERE secretHash = ? AND passkey ISNULL AND expiresAt > ?";
    return this.state.run(sql, passkey, sha256(secret), Date.now()) === 1;
  }

  closeAllFor(person: string): void {
    this.state.run("UPDATE enrolments SET expiresAt = min(expiresAt, ?) WHERE person = ?", Date.now(), person);
  }

  close(secret: string): void {
    this.state.run(
      "UPDATE enrolments SET expiresAt = min(expiresAt, ?) WHERE secretHash = ?",
      Date.now(),
      sha256(secret),
    );
  }
}
