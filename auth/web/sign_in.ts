/**
 * Who is looking at a page. The session is a header that the page's script sends. A cookie would also go to every
 * other program on the same host name, whatever its port.
 */
import { createHmac } from "node:crypto";
import { type Context, Hono } from "hono";
import { randomId, sha256 } from "../digest.ts";
import type { Ceremonies } from "../passkeys/ceremony.ts";
import type { Passkey } from "../store/passkeys.ts";
import type { Store } from "../store/store.ts";
import { type Html, html } from "./html.ts";
import { Problem } from "../problem.ts";

const SESSION_MS = 12 * 3600_000;
const CHALLENGE_MS = 2 * 60_000;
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

/** For the header of every page. */
function showSession(person: string | undefined, console: string | undefined): Html {
  const link = console && html`<a href="${console}">Console</a>`;
  return html`${link}${person && html`Signed in as <b>${person}</b> <button type="button">Sign out</button>`}`;
}

function keyOf(c: Context): string {
  return sha256(c.req.header("authorization") ?? "");
}

export class Sessions {
  readonly #open = new Map<string, { passkey: string; until: number }>();
  readonly #key = randomId("", 32);
  readonly #spent = new Set<string>();
  #owner?: { key: string; console: string };
  /** The path of the console for those who sign in, if this process serves one. */
  console?: string;

  constructor(private readonly store: Store, private readonly ceremonies: Ceremonies) {}

  get routes(): Hono {
    return new Hono()
      .get("/sign-in", (c) => {
        const person = this.personOf(c);
        return c.html(showSession(person, this.isOwner(c) ? this.#owner!.console : person && this.console).markup);
      })
      .post("/sign-out", (c) => {
        this.#open.delete(keyOf(c));
        return c.body(null, 204);
      })
      .post(
        "/sign-in/:attempt/options",
        (c) => c.json(this.ceremonies.optionsFor(this.#challengesFor(c.req.param("attempt"))[0]!)),
      )
      .post("/sign-in/:attempt/approve", async (c) => {
        const attempt = c.req.param("attempt");
        const { passkey, counter } = await this.ceremonies.verify(await bodyOf(c), this.#challengesFor(attempt));
        if (this.#spent.has(attempt) || !this.store.passkeys.noteUse(passkey.fingerprint, counter)) {
          throw new Problem(409, "That attempt is no longer open. Try again.");
        }
        this.#spent.add(attempt);
        Deno.unrefTimer(setTimeout(() => this.#spent.delete(attempt), 2 * CHALLENGE_MS));
        return c.text(this.#start(passkey));
      });
  }

  /** A session ends with its passkey. */
  personOf(c: Context): string | undefined {
    const session = this.#open.get(keyOf(c));
    if (!session || session.until < Date.now()) return undefined;
    return this.store.passkeys.list().find(({ fingerprint }) => fingerprint === session.passkey)?.person;
  }

  /** For whoever opened the one-time link of `console`. The pages of changes show them all rows, with no passkey. */
  startOwner(console: string): string {
    const token = randomId("", 32);
    this.#owner = { key: sha256(`Bearer ${token}`), console };
    return token;
  }

  isOwner(c: Context): boolean {
    return keyOf(c) === this.#owner?.key;
  }

  require(c: Context, approvers?: string[]): string {
    const person = this.personOf(c);
    if (!person) throw new Problem(401, "Sign in first. Reload the page to do that.");
    if (!approvers || approvers.includes(person)) return person;
    throw new Problem(403, `You are signed in as ${person}, and only ${approvers.join(" or ")} can decide here.`);
  }

  /**
   * This period's and the last one's. Anyone can ask for a challenge, so none is stored, and a flood pushes none out.
   * It is no record's hash, so a signature made to sign in can approve nothing.
   */
  #challengesFor(attempt: string): string[] {
    const period = Math.floor(Date.now() / CHALLENGE_MS);
    return [period, period - 1].map((at) => createHmac("sha256", this.#key).update(`${at} ${attempt}`).digest("hex"));
  }

  #start({ fingerprint }: Passkey): string {
    const token = randomId("", 32);
    if (this.#open.size === MAX_SESSIONS) this.#open.delete(this.#open.keys().next().value!);
    this.#open.set(sha256(`Bearer ${token}`), { passkey: fingerprint, until: Date.now() + SESSION_MS });
    return token;
  }
}
