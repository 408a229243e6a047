import type { Ceremonies } from "../passkeys/ceremony.ts";
import type { Store } from "../store/store.ts";
import type { Sessions } from "./sign_in.ts";

export interface WebOptions {
  store: Store;
  /** The one address at which the pages answer. */
  origin: string;
  /** Whether others than the owner can reach it, so that holding a link is not enough to see rows or to decline. */
  shared: boolean;
  warn(message: string): void;
}

/** What a page is built with. */
export interface Web extends WebOptions {
  ceremonies: Ceremonies;
  sessions: Sessions;
}
