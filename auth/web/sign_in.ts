/**
 * Who is looking at a page. The session is a header that the page's script sends. A cookie would also go to every
 * other program on the same host name, whatever its port.
 */
import { type Context, Hono } from "hono";
import { randomId, sha256 } from "../digest.ts";
import type { Ceremonies } from "../local/ceremony.ts";
import type { Passkey } from "../store/passkeys.ts";
import type { Store } from "../store/store.ts";
import { type Html, html } from "./html.ts";
import { Problem } from "./problem.ts";

const SESSION_MS = 12 * 3600_000;
const MAX_SESSIONS = 1000;

export function bodyOf(c: Context): Promise<unknown> {
  return c.req.json().catch(() => undefined);
}

export function signInForm(why: string): Html {
  return html`
    <form data-sign-in>
      <p>${why}</p>
      <p role="alert"></p>
      <div class="buttons"><button class="primary" data-action="signIn">Sign in</button></div>
    </form>
  `;
}

export class Sessions {
  readonly #open = new Map<string, { passkey: string; until: number }>();

  constructor(private readonly store: Store, private readonly ceremonies: Ceremonies) {}

  get routes(): Hono {
    // No record has this event, so a signature made to sign in can approve nothing.
    const entry = { event: "sign-in" } as never;
    return new Hono()
      .post(
        "/sign-in/:attempt/options",
        (c) =>
          c.json(this.ceremonies.begin(`sign-in ${c.req.param("attempt").slice(0, 40)}`, { entry, enact: () => true })),
      )
      .post(
        "/sign-in/:attempt/approve",
        async (c) =>
          c.text(
            this.#start(
              await this.ceremonies.finish(`sign-in ${c.req.param("attempt").slice(0, 40)}`, await bodyOf(c)),
            ),
          ),
      );
  }

  /** A session ends with its passkey. */
  personOf(c: Context): string | undefined {
    const session = this.#open.get(sha256(c.req.header("authorization") ?? ""));
    if (!session || session.until < Date.now()) return undefined;
    return this.store.passkeys.list().find(({ fingerprint }) => fingerprint === session.passkey)?.person;
  }

  require(c: Context, approvers?: string[]): string {
    const person = this.personOf(c);
    if (!person) throw new Problem(401, "Sign in first. Reload the page to do that.");
    if (!approvers || approvers.includes(person)) return person;
    throw new Problem(403, `You are signed in as ${person}, and only ${approvers.join(" or ")} can decide here.`);
  }

  #start({ fingerprint }: Passkey): string {
    const token = randomId("", 32);
    if (this.#open.size === MAX_SESSIONS) this.#open.delete(this.#open.keys().next().value!);
    this.#open.set(sha256(`Bearer ${token}`), { passkey: fingerprint, until: Date.now() + SESSION_MS });
    return token;
  }
}
