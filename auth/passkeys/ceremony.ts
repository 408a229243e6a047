import * as z from "zod";
import { challengeFor, type Entry, type Head, MAX_HEAD_DISTANCE } from "../audit/record.ts";
import { randomId } from "../digest.ts";
import type { Passkey } from "../store/passkeys.ts";
import type { Store } from "../store/store.ts";
import { Problem } from "../problem.ts";
import { type Assertion, requestOptions, verifyAssertion } from "./webauthn.ts";

const MAX_OPEN = 1000;
const base64url = z.base64url().max(4096);
const answer = z.object({
  id: base64url,
  response: z.object({ authenticatorData: base64url, clientDataJSON: base64url, signature: base64url }),
});

/** Something to approve: the record that the passkey signs, and what then follows from it. */
export interface Proposal {
  entry: Entry;
  /** Runs in a transaction, and records `signed`. Returns false if it is too late. */
  enact(signed: Entry & Required<Pick<Entry, "proof" | "by">>): boolean;
}

/** Passkey approvals that are under way: at most one for each page, and each challenge is tried once. */
export class Ceremonies {
  readonly #open = new Map<string, Proposal & { head: Head; nonce: string }>();

  readonly rp: string;

  constructor(private readonly store: Store, private readonly origin: string) {
    this.rp = new URL(origin).hostname;
  }

  /** Returns the options for the browser. */
  begin(page: string, proposal: Proposal): object {
    const [head, nonce] = [this.store.audit.head(), randomId("")];
    const options = this.optionsFor(challengeFor(proposal.entry, head, nonce), proposal.entry.approvers);
    this.#open.delete(page);
    if (this.#open.size === MAX_OPEN) this.#open.delete(this.#open.keys().next().value!);
    this.#open.set(page, { ...proposal, head, nonce });
    return options;
  }

  async finish(page: string, body: unknown): Promise<void> {
    const { state, audit, passkeys } = this.store;
    const open = this.#open.get(page);
    this.#open.delete(page);
    if (!open) throw new Problem(409, "That attempt is no longer open, so nothing was approved. Try again.");
    const { entry, head, nonce } = open;
    const { passkey, assertion, counter } = await this.verify(body, [challengeFor(entry, head, nonce)]);
    if (entry.approvers?.includes(passkey.person) === false) {
      throw new Problem(
        403,
        `That is ${passkey.person}'s passkey, and only ${entry.approvers.join(" or ")} can approve this.`,
      );
    }
    const proof = { passkey: passkey.fingerprint, head, nonce, ...assertion };
    state.transaction(() => {
      const fresh = audit.head().seq - head.seq < MAX_HEAD_DISTANCE && passkeys.noteUse(passkey.fingerprint, counter);
      if (fresh && open.enact({ ...entry, proof, by: passkey.person })) return;
      throw new Problem(409, "Things changed while you were deciding, so nothing was approved. Reload the page.");
    });
  }

  optionsFor(challenge: string, approvers?: string[]): object {
    const passkeys = this.store.passkeys.list(this.rp).filter(({ person }) => approvers?.includes(person) ?? true);
    if (passkeys.length > 0) return requestOptions(challenge, this.rp, passkeys);
    const whose = approvers ? ` for ${approvers.join(" or ")}` : "";
    throw new Problem(
      409,
      `There is no passkey yet${whose} on ${this.rp}. A passkey works only on the host that it was made on. Run \`enroll\` first.`,
    );
  }

  /** Throws unless an enrolled passkey has signed one of `challenges`. */
  async verify(
    body: unknown,
    challenges: string[],
  ): Promise<{ passkey: Passkey; assertion: Assertion; counter: number }> {
    const given = answer.safeParse(body).data;
    const passkey = this.store.passkeys.list(this.rp).find(({ credentialId }) => credentialId === given?.id);
    if (!given || !passkey) {
      throw new Problem(403, "That passkey is not enrolled here, so nothing was approved. Use one made with `enroll`.");
    }
    const { authenticatorData: authenticator_data, clientDataJSON: client_data, signature } = given.response;
    const assertion = { authenticator_data, client_data, signature };
    for (const challenge of challenges) {
      const counter = await verifyAssertion(assertion, { ...passkey, challenge, origin: this.origin });
      if (counter !== undefined) return { passkey, assertion, counter };
    }
    throw new Problem(403, "The passkey's answer could not be verified, so nothing was approved. Try again.");
  }
}
