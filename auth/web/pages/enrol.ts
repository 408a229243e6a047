/** Where the human makes a passkey. Only the `enroll` command serves this, behind a secret that it prints. */
import * as z from "zod";
import type { Entry } from "../../audit/record.ts";
import { randomId, sha256 } from "../../digest.ts";
import type { Store } from "../../store/store.ts";
import { brief } from "../../text.ts";
import { type Html, html } from "../html.ts";
import { notice, page } from "../layout.ts";
import { Problem, type Routes, type Visit } from "../site.ts";
import { Ceremonies } from "../../local/ceremony.ts";
import type { Passkey } from "../../store/passkeys.ts";
import { creationOptions, fingerprintOf, verifyCreation } from "../../local/webauthn.ts";

const naming = z.object({ name: z.string().trim().min(1) }).catch({ name: "My passkey" });

export class Enrolment {
  readonly path = `/enroll/${randomId("")}`;
  readonly #done = Promise.withResolvers<Passkey>();
  readonly #ceremonies: Ceremonies;
  #attempt?: { challenge: string; name: string };
  /** Made, but not yet vouched for by a passkey that is enrolled. */
  #candidate?: Passkey;
  #enrolled = false;

  constructor(private readonly store: Store, private readonly user: string) {
    this.#ceremonies = new Ceremonies(store);
  }

  get done(): Promise<Passkey> {
    return this.#done.promise;
  }

  get routes(): Routes {
    const guarded = (handler: Routes[string]): Routes[string] => (visit) => {
      if (sha256(`/enroll/${visit.id}`) === sha256(this.path) && !this.#enrolled) return handler(visit);
      throw new Problem(404, "This link is unknown or was already used. Run `enroll` for a new one.");
    };
    return {
      "GET /enroll/:id": guarded(() => page("Create a passkey", this.#view(), "ceremony")),
      "POST /enroll/:id/creation": guarded(({ body }) => {
        this.#attempt = { challenge: randomId("", 32), name: brief(naming.parse(body).name, 60) };
        return Response.json(creationOptions(this.#attempt.challenge));
      }),
      "POST /enroll/:id/create": guarded((visit) => this.#create(visit)),
      "POST /enroll/:id/options": guarded(({ id }) => {
        const passkey = this.#candidate;
        if (!passkey) throw new Problem(409, "Create the new passkey first.");
        const enact = (signed: Entry): boolean => this.store.passkeys.add(passkey, signed);
        return Response.json(this.#ceremonies.begin(id, { entry: this.#entry(passkey), enact }));
      }),
      "POST /enroll/:id/approve": guarded(async ({ id, body, origin }) => {
        await this.#ceremonies.finish(id, body, origin);
        return this.#finish();
      }),
    };
  }

  async #create({ body, origin }: Visit): Promise<Html> {
    const attempt = this.#attempt;
    this.#attempt = undefined;
    const credential = attempt && await verifyCreation(body, { challenge: attempt.challenge, origin });
    if (!attempt || !credential) throw new Problem(403, "The new passkey could not be verified. Try again.");
    const fingerprint = fingerprintOf(credential.publicKey);
    const passkey = this.#candidate = { ...credential, fingerprint, name: attempt.name, createdAt: Date.now() };
    return this.store.passkeys.add(passkey, this.#entry(passkey)) ? this.#finish() : this.#view();
  }

  #entry({ fingerprint, publicKey, name }: Passkey): Entry {
    const summary = `Enrol the passkey ${JSON.stringify(name)}`;
    return {
      event: "enrolment",
      authority: "local",
      user: this.user,
      passkey: fingerprint,
      public_key: publicKey,
      summary,
    };
  }

  #finish(): Html {
    const passkey = this.#candidate!;
    this.#enrolled = true;
    this.#done.resolve(passkey);
    return notice(
      "good",
      "Passkey created",
      html`
        It can now approve what agents ask for. Its fingerprint is <code>${passkey
          .fingerprint}</code>. You can close this page.
      `,
    );
  }

  #view(): Html {
    if (this.#candidate) {
      return html`
        <h1>One more step</h1>
        <p>Approve <b>${this.#candidate.name}</b> with a passkey that is already enrolled here.</p>
        <form>
          <p role="alert" id="problem"></p>
          <div class="buttons"><button type="button" class="primary" data-action="approve">Approve</button></div>
        </form>
        <p class="quiet">If you have lost every one, run <code>passkeys reset</code> and then <code>enroll</code>.</p>
      `;
    }
    const further = this.store.passkeys.list().length > 0;
    return html`
      <h1>Create ${further ? "another" : "your"} passkey</h1>
      <p>
        You will use it to grant an agent access to your database, and to confirm each change that removes or overwrites
        data. ${further && "A passkey that is already enrolled must then approve this one."}
      </p>
      <form>
        <div class="fields"><label>A name to know it by <input name="name" value="My passkey" maxlength="60"></label></div>
        <p role="alert" id="problem"></p>
        <div class="buttons"><button type="button" class="primary" data-action="create">Create passkey</button></div>
      </form>
      <p class="quiet">This link works once. Never give it to an agent.</p>
    `;
  }
}
