import { AuditLog } from "../audit/log.ts";
import { Confirmations } from "./confirmations.ts";
import { UndoStore } from "./undo_store.ts";
import { Grants } from "./grants.ts";
import { Passkeys } from "./passkeys.ts";
import { isStateError, State } from "./state.ts";

/** Everything in the state file, by subject. */
export class Store implements Disposable {
  readonly state: State;
  readonly audit: AuditLog;
  readonly grants: Grants;
  readonly confirmations: Confirmations;
  readonly copies: UndoStore;
  readonly passkeys: Passkeys;

  constructor(folder: string) {
    this.state = new State(folder);
    this.audit = new AuditLog(this.state);
    this.grants = new Grants(this.state, this.audit);
    this.confirmations = new Confirmations(this.state);
    this.copies = new UndoStore(this.state, this.audit);
    this.passkeys = new Passkeys(this.state, this.audit, this.grants);
  }

  /** Erases stored values whose time is up. If the file is locked or full, the next sweep does it. */
  sweep(): void {
    try {
      this.confirmations.sweep();
      this.copies.sweep();
    } catch (error) {
      if (!isStateError(error)) throw error;
    }
  }

  [Symbol.dispose](): void {
    this.state.close();
  }
}
