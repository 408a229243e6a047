import type { FailureCode } from "./sqlite/process/protocol.ts";

/** An expected refusal on its way out of an open transaction. The engine hands it on as a `Failure` value. */
export class Rejection extends Error {
  /** `forOwner` is shown in the owner's terminal in place of a message that must tell an agent less. */
  constructor(readonly code: FailureCode, message: string, readonly forOwner: string = message) {
    super(message);
  }
}

export function invalid(message: string): never {
  throw new Rejection("invalid_arguments", message);
}
