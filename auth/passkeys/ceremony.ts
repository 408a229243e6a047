import * as z from "zod";
import { salted } from "../audit/erasure.ts";
import { challengeFor, type Entry, type Head, MAX_HEAD_DISTANCE } from "../audit/record.ts";
import { randomId } from "../digest.ts";
import type { Passkey } from "../store/passkeys.ts";
import type { Store } from "../store/store.ts";
import { Problem } from "../problem.ts";
import { type Assertion, challengeIn, requestOptions, verifyAssertion } from "./webauthn.ts";

const MAX_OPEN = 1000;
/** So that whoever holds one link cannot push out the attempts on all others. */
const MAX_OPEN_FOR_EACH_PAGE = 20;
const base64url = z.base64url().max(4096);
const answer = z.object({
  id: base64url,
  response: z.object({ authenticatorData: base64url, clientDataJSON: base64url, signature: base64url }),
});

const UNVERIFIED = new Problem(403, "The passkey's answer could not be verified, so nothing was approved. Try again.");
export const TOO_LATE = new Problem(
  409,
  "Things changed while you were deciding, so nothing was approved. Reload the page.",
);

/** Something to approve: the record that the passkey signs, and what then follows from it. */
export interface Proposal {
  entry: Entry;
  /** Runs in a transaction, and records `signed`. Returns false, having changed nothing, if it is too late. */
  enact(signed: Entry & Required<Pick<Entry, "proof" | "by">>): boolean;
}

/** Passkey approvals that are under way. Each has its own challenge, which is tried once. */
export class Ceremonies {
  readonly #open = new Map<string, Proposal & { page: string; head: Head; nonce: string }>();

  readonly rp: string;

  constructor(private readonly store: Store, private readonly origin: string) {
    this.rp = new URL(origin).hostname;
  }

  /** Returns the options for the browser. */
  begin(page: string, proposal: Proposal): object {
    const [entry, head, nonce] = [salted(proposal.entry), this.store.audit.head(), randomId("")];
    const challenge = challengeFor(entry, head, nonce);
    const options = this.optionsFor(challenge, entry.approvers);
    const others = this.#challengesOf(page);
    if (others.length === MAX_OPEN_FOR_EACH_PAGE) this.#open.delete(others[0]!);
    if (this.#open.size === MAX_OPEN) this.#open.delete(this.#open.keys().next().value!);
    this.#open.set(challenge, { ...proposal, entry, page, head, nonce });
    return options;
  }

  /** Resolves to false, having approved nothing, if the answer was sound and came too late. */
  async finish(page: string, body: unknown, isOpen: () => boolean = () => true): Promise<boolean> {
    const { state, audit, passkeys } = this.store;
    const challenges = this.#challengesOf(page);
    if (challenges.length === 0) {
      throw new Problem(409, "That attempt is no longer open, so nothing was approved. Try again.");
    }
    const challenge = challengeIn(answer.safeParse(body).data?.response.clientDataJSON ?? "");
    const open = challenges.includes(challenge) && this.#open.get(challenge);
    if (!open) throw UNVERIFIED;
    this.#open.delete(challenge);
    const { entry, head, nonce } = open;
    const { passkey, assertion, counter } = await this.verify(body, [challenge]);
    if (entry.approvers?.includes(passkey.person) === false) {
      throw new Problem(
        403,
        `That is ${passkey.person}'s passkey, and only ${entry.approvers.join(" or ")} can approve this.`,
      );
    }
    const proof = { passkey: passkey.fingerprint, head, nonce, ...assertion };
    return state.transaction(() => {
      // A verifier must still have the head at hand.
      const isFresh = audit.head().seq - head.seq < MAX_HEAD_DISTANCE && head.seq >= audit.archived().seq;
      return isFresh && passkeys.noteUse(passkey.fingerprint, counter) && isOpen() &&
        open.enact({ ...entry, proof, by: passkey.person });
    });
  }

  /** Other people's passkeys are offered too. Their holders can then be told why not, where a browser only says "failed". */
  optionsFor(challenge: string, approvers?: string[]): object {
    const enrolled = this.store.passkeys.list(this.rp);
    const fitting = enrolled.filter(({ person }) => approvers?.includes(person) ?? true);
    if (fitting.length > 0) return requestOptions(challenge, this.rp, [...new Set([...fitting, ...enrolled])]);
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
    throw UNVERIFIED;
  }

  #challengesOf(page: string): string[] {
    return [...this.#open].filter(([, open]) => open.page === page).map(([challenge]) => challenge);
  }
}
