import { existsSync } from "node:fs";
import { join } from "node:path";
import { AuditLog } from "../audit/log.ts";
import { Commits } from "./commits.ts";
import { Confirmations } from "./confirmations.ts";
import { Copies } from "./copies.ts";
import { Enrolments } from "./enrolments.ts";
import { Grants } from "./grants.ts";
import { OAuthClients } from "./oauth_clients.ts";
import { OAuthSecrets } from "./oauth_secrets.ts";
import { Passkeys } from "./passkeys.ts";
import { RowHistory } from "./row_history.ts";
import { isStateError, State } from "./state.ts";

/** Everything in the state file, by subject. */
export class Store implements Disposable {
  readonly state: State;
  readonly audit: AuditLog;
  readonly grants: Grants;
  readonly confirmations: Confirmations;
  readonly copies: Copies;
  readonly history: RowHistory;
  readonly commits: Commits;
  readonly passkeys: Passkeys;
  readonly enrolments: Enrolments;
  readonly oauthClients: OAuthClients;
  readonly oauthSecrets: OAuthSecrets;

  constructor(folder: string) {
    this.state = new State(folder);
    this.audit = new AuditLog(this.state);
    this.grants = new Grants(this.state, this.audit);
    this.confirmations = new Confirmations(this.state);
    this.copies = new Copies(this.state, this.audit);
    this.history = new RowHistory(this.state, this.copies);
    this.commits = new Commits(this.state, this.audit, this.copies, this.confirmations, this.history);
    this.enrolments = new Enrolments(this.state);
    this.passkeys = new Passkeys(this.state, this.audit, this.grants, this.enrolments);
    this.oauthClients = new OAuthClients(this.state);
    this.oauthSecrets = new OAuthSecrets(this.state);
  }

  /** SQLite cannot open a WAL file in a folder that it may not write, so there it reads a temporary copy. */
  static forReading(folder: string): Store {
    try {
      return new Store(folder);
    } catch (error) {
      if (!/read-?only|permission denied|unable to open/i.test((error as Error).message)) throw error;
    }
    const copy = Deno.makeTempDirSync();
    addEventListener("unload", () => Deno.removeSync(copy, { recursive: true }));
    for (const name of ["state.db", "state.db-wal"].filter((name) => existsSync(join(folder, name)))) {
      Deno.copyFileSync(join(folder, name), join(copy, name));
      Deno.chmodSync(join(copy, name), 0o600);
    }
    return new Store(copy);
  }

  /** Erases stored values whose time is up. */
  sweep(): void {
    this.tidy(() => {
      this.copies.sweep();
      this.confirmations.sweep();
      this.oauthSecrets.sweep();
    });
  }

  /** For housekeeping that must not change a call's answer. If the file is locked or full, a later sweep makes up. */
  tidy(work: () => void): void {
    try {
      work();
    } catch (error) {
      if (!isStateError(error)) throw error;
    }
  }

  [Symbol.dispose](): void {
    this.state.close();
  }
}
