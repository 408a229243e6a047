import type { FailureCode } from "./failure.ts";
import { didYouMean } from "./nearest.ts";

/** An expected refusal on its way out of an open transaction. The engine hands it on as a `Failure` value. */
export class Rejection extends Error {
  /** `forOwner` is shown in the owner's terminal in place of a message that must tell an agent less. */
  constructor(readonly code: FailureCode, message: string, readonly forOwner: string = message) {
    super(message);
  }
}

/** No rehearsal can show what this does. With db:admin it can still run as it is written. */
export class Unrehearsable extends Rejection {
  constructor(message: string) {
    super("not_permitted", message);
  }
}

/** Says which statement or row of several caused an error. */
export class Positioned extends Error {
  constructor(readonly position: string, override readonly cause: unknown) {
    super(position);
  }
}

export function invalid(message: string): never {
  throw new Rejection("invalid_arguments", message);
}

export function unrehearsable(message: string): never {
  throw new Unrehearsable(message);
}

export function forbidden(message: string): never {
  throw new Rejection("not_permitted", message);
}

/** A name that a caller gave, fit to repeat in a refusal however long it was. */
export function quoted(name: string): string {
  return JSON.stringify(name.length > 100 ? `${name.slice(0, 100).toWellFormed()}…` : name);
}

export const CONFIG_MISMATCH = "The server's settings no longer fit the database. Ask the owner to run `doctor`.";

/** The database or its role cannot be served as it is. */
export function unfit(forOwner: string, forAgent: string = CONFIG_MISMATCH): Rejection {
  return new Rejection("database_unavailable", forAgent, forOwner);
}

/** For a name in `hide` or `only`. Also after a rename while serving: what was to be hidden may have another name now. */
export function unknownInConfig(setting: string, name: string, known: string[]): Rejection {
  const cause = `${setting} names ${JSON.stringify(name)}, which is not in the database.`;
  return unfit(`${cause}${didYouMean(name, known)} Correct it in the config.`);
}
