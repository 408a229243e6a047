import type { Subject } from "../authority.ts";
import type { ActorSetup } from "../gate/actor.ts";
import type { Ceremonies } from "../passkeys/ceremony.ts";
import type { Store } from "../store/store.ts";
import type { Sessions } from "./sign_in.ts";

/** Who may approve for a source, if not everyone who is enrolled, and how many of them must confirm a change. */
export type Policy = Pick<Subject, "approvers" | "approvals"> & { hide?: string[] };

export type Place = Pick<Subject, "source" | "database">;

export interface WebOptions {
  store: Store;
  /** The one address at which the pages answer. */
  origin: string;
  /** Whether others than the owner can reach it, so that holding a link is not enough to see rows or to decline. */
  shared: boolean;
  /** What today's config says of a source. For one that it does not name, what was stored with a request holds. */
  policyOf?(source: string, database: string): Policy | undefined;
  /** For a person's undo. It rejects, with a sentence for them, if this process cannot reach that database. */
  withDatabase?<T>(place: Place, work: (setup: ActorSetup) => Promise<T>): Promise<T>;
  warn(message: string): void;
}

/** What a page is built with. */
export interface Web extends WebOptions {
  ceremonies: Ceremonies;
  sessions: Sessions;
}
