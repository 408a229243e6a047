/** Where a person makes a passkey, behind a secret that only `enroll` prints. */
import { type Context, Hono } from "hono";
import * as z from "zod";
import type { Entry } from "../../audit/record.ts";
import { randomId } from "../../digest.ts";
import { TOO_LATE } from "../../passkeys/ceremony.ts";
import { creationOptions, fingerprintOf, verifyCreation } from "../../passkeys/webauthn.ts";
import type { Enrolment } from "../../store/enrolments.ts";
import type { Passkey } from "../../store/passkeys.ts";
import { brief } from "../../text.ts";
import type { Web } from "../web.ts";
import { type Html, html } from "../html.ts";
import { notice, page } from "../layout.ts";
import { Problem } from "../../problem.ts";
import { bodyOf } from "../sign_in.ts";

const naming = z.object({ name: z.string().trim() }).catch({ name: "" });

interface Progress {
  attempt?: { challenge: string; name: string };
  /** Made, but not yet vouched for by a passkey that is enrolled. */
  candidate?: Passkey;
}

function showForm(person: string, name: string, further: boolean): Html {
  return html`
    <h1>Create a passkey for ${person}</h1>
    <p>
      You will use it to grant an agent access to the database, and to confirm each change that removes or overwrites
      data. ${further && "A passkey that is already enrolled must then approve this one."}
    </p>
    <form>
      <div class="fields"><label>A name to know it by <input name="name" value="${name}" maxlength="60"></label></div>
      <p role="alert"></p>
      <div class="buttons"><button class="primary" data-action="create">Create passkey</button></div>
    </form>
    <p class="quiet">This link works once. Never give it to an agent.</p>
  `;
}

function showVouching({ name, person }: Passkey): Html {
  return html`
    <h1>One more step</h1>
    <p>
      Approve <b>${name}</b>, for <b>${person}</b>, with a passkey that is already enrolled here. If that is someone
      else's, they open this same link on their own device.
    </p>
    <form>
      <p role="alert"></p>
      <div class="buttons"><button class="primary" data-action="approve">Approve</button></div>
    </form>
    <p class="quiet">If every one is lost, run <code>passkeys reset</code> and then <code>enroll</code>.</p>
  `;
}

function showCreated({ fingerprint, name }: Passkey): Html {
  const text =
    html`<b>${name}</b> can now approve what agents ask for. Its fingerprint is <code>${fingerprint}</code>. You can close this page.`;
  return notice("good", "Passkey created", text);
}

export function enrolRoutes({ store, ceremonies, origin }: Web): Hono {
  const { state, enrolments, passkeys } = store;
  const { rp } = ceremonies;
  const nameFor = (person: string, given: string = ""): string =>
    passkeys.freeName(brief(given, 60) || `${person}'s passkey`);
  const underWay = new Map<string, Progress>();
  const opened = (c: Context): Enrolment & { secret: string; progress: Progress } => {
    const secret = c.req.param("secret")!;
    const enrolment = enrolments.bySecret(secret);
    if (!enrolment) throw new Problem(404, "This link is unknown. Run `enroll` for a new one.");
    if (enrolment.passkey) throw new Problem(410, "This link was already used. Run `enroll` to make another passkey.");
    if (enrolment.expiresAt <= Date.now()) throw new Problem(410, "This link has expired. Run `enroll` for a new one.");
    if (!underWay.has(secret)) underWay.set(secret, {});
    return { ...enrolment, secret, progress: underWay.get(secret)! };
  };
  const entryFor = (user: string, { fingerprint, publicKey, name, person }: Passkey): Entry => {
    const summary = `Enrol the passkey ${JSON.stringify(name)} for ${person}`;
    return {
      event: "enrolment",
      authority: "local",
      user,
      passkey: fingerprint,
      public_key: publicKey,
      person,
      rp,
      summary,
    };
  };
  const enrol = (secret: string, passkey: Passkey, entry: Entry): boolean =>
    state.transaction(() => {
      if (!passkeys.add(passkey, entry)) return false;
      if (enrolments.use(secret, passkey.fingerprint)) return true;
      throw new Problem(410, "This link was already used, or has expired. Run `enroll` for a new one.");
    });

  return new Hono().basePath("/enroll/:secret")
    .get("/", (c) => {
      const { person, progress: { candidate } } = opened(c);
      const content = candidate
        ? showVouching(candidate)
        : showForm(person, nameFor(person), passkeys.list(rp).length > 0);
      return c.html(page("Create a passkey", content, "ceremony"));
    })
    .post("/creation", async (c) => {
      const { person, progress } = opened(c);
      const [challenge, name] = [randomId("", 32), nameFor(person, naming.parse(await bodyOf(c)).name)];
      progress.attempt = { challenge, name };
      return c.json(creationOptions(challenge, rp, { person, name }, passkeys.list(rp)));
    })
    .post("/create", async (c) => {
      const { secret, person, user, progress } = opened(c);
      const { attempt } = progress;
      progress.attempt = undefined;
      const credential = attempt && await verifyCreation(await bodyOf(c), { challenge: attempt.challenge, origin });
      if (!attempt || !credential) throw new Problem(403, "The new passkey could not be verified. Try again.");
      const fingerprint = fingerprintOf(credential.publicKey);
      if (passkeys.list().some((known) => known.fingerprint === fingerprint)) {
        throw new Problem(409, "Already enrolled. Use another authenticator.");
      }
      const passkey = progress.candidate = {
        ...credential,
        fingerprint,
        name: attempt.name,
        createdAt: Date.now(),
        person,
        rp,
      };
      return c.html((enrol(secret, passkey, entryFor(user, passkey)) ? showCreated : showVouching)(passkey).markup);
    })
    .post("/options", (c) => {
      const { secret, user, progress: { candidate } } = opened(c);
      if (!candidate) throw new Problem(409, "Create the new passkey first.");
      // Another may have taken the name while this one waited.
      candidate.name = passkeys.freeName(candidate.name);
      return c.json(
        ceremonies.begin(secret, {
          entry: entryFor(user, candidate),
          enact: (signed) => enrol(secret, candidate, signed),
        }),
      );
    })
    .post("/approve", async (c) => {
      const { secret, progress } = opened(c);
      if (!await ceremonies.finish(secret, await bodyOf(c))) throw TOO_LATE;
      return c.html(showCreated(progress.candidate!).markup);
    });
}
