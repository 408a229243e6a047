import { randomId } from "../digest.ts";
import { WINDOW_MS } from "../scopes.ts";
import type { State } from "./state.ts";

/** More than one address may register within `WINDOW_MS`, so that a single flood cannot fill the table. */
export const MAX_CLIENTS = 2000;

/** A program that has registered itself. All of this is its own claim, and it allows nothing. */
export interface OAuthClient {
  id: string;
  name: string;
  redirectUris: string[];
}

export class OAuthClients {
  constructor(private readonly state: State) {}

  /** Returns nothing if there is no room. With an `id` that is known, it replaces what that client said before. */
  add(metadata: Omit<OAuthClient, "id">, id: string = randomId("client_")): OAuthClient | undefined {
    const text = JSON.stringify(metadata);
    return this.state.quickTransaction(() => {
      if (this.state.run("UPDATE oauth_clients SET metadata = ? WHERE id = ?", text, id) === 1) {
        return { id, ...metadata };
      }
      const { count } = this.state.get<{ count: number }>("SELECT count(*) AS count FROM oauth_clients")!;
      if (count >= MAX_CLIENTS && !this.#forgetOne()) return undefined;
      this.state.insert("oauth_clients", { id, metadata: text, createdAt: Date.now() });
      return { id, ...metadata };
    });
  }

  byId(id: string): OAuthClient | undefined {
    const row = this.state.get<{ metadata: string }>("SELECT metadata FROM oauth_clients WHERE id = ?", id);
    return row && { id, ...JSON.parse(row.metadata) };
  }

  /** A human has let it in. */
  noteUse(id: string): void {
    this.state.run("UPDATE oauth_clients SET usedAt = ? WHERE id = ?", Date.now(), id);
  }

  /** Never one that is new, is waiting for a human or holds a token. Those that were never let in go first. */
  #forgetOne(): boolean {
    return this.state.run(
      `DELETE FROM oauth_clients WHERE id = (
         SELECT id FROM oauth_clients
         WHERE createdAt < ? AND id NOT IN (SELECT client FROM oauth_secrets WHERE expiresAt > ?)
         ORDER BY usedAt NULLS FIRST, createdAt LIMIT 1)`,
      Date.now() - WINDOW_MS,
      Date.now(),
    ) === 1;
  }
}
