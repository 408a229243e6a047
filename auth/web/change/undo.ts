/** A person's own undo: it is rehearsed, shown like any change, and committed only if it does what was shown. */
import { type RehearsedRestore, rehearseRestore, restoreShown } from "../../changes/restore.ts";
import type { Actor, ActorSetup } from "../../gate/actor.ts";
import { Problem } from "../../problem.ts";
import type { Reply } from "../../refusal.ts";
import type { Copy } from "../../store/copies.ts";
import { html } from "../html.ts";
import { moment } from "../layout.ts";
import { Reviewed } from "../review/reviewed.ts";
import type { Web } from "../web.ts";
import { button, showProgress, type Status, TO_THE_DECISION } from "./status.ts";
import { fact, offlineText, type Screen, showPlace } from "./view.ts";
import { requireTrust, type Visit } from "./visit.ts";

/** A press waits this long for its work, so that a small undo shows no progress bar. */
const PATIENCE_MS = 1000;

interface Undo {
  state: "rehearsing" | "waiting" | "running" | "failed";
  stop: AbortController;
  actor?: Actor;
  rehearsed?: RehearsedRestore;
  /** Why it failed. */
  reason?: string;
}

/** Those under way in this process. One that has committed is in the state file, like any change. */
export class Undos {
  readonly #byCopy = new Map<string, Undo>();

  constructor(private readonly web: Web) {}

  async rehearse(visit: Visit): Promise<void> {
    const copy = this.#admit(visit);
    if (["rehearsing", "running"].includes(this.#byCopy.get(copy.id)?.state ?? "")) return;
    this.cancel(visit);
    const undo: Undo = { state: "rehearsing", stop: new AbortController() };
    this.#byCopy.set(copy.id, undo);
    await this.#work(copy, undo, async (setup) => {
      const answer = await rehearseRestore(setup, copy, this.#optionsFor(visit, undo));
      if (answer.ok) Object.assign(undo, { state: "waiting", rehearsed: answer.value });
      return answer;
    });
  }

  /** `shown` is the id of the rehearsal that was on the visitor's screen. */
  async run(visit: Visit, shown: unknown): Promise<void> {
    requireTrust(visit);
    const undo = this.#byCopy.get(visit.copy?.id ?? "");
    // The second of two presses is shown what the first has done.
    if (visit.copy?.status === "restored" || undo?.state === "running") return;
    const copy = this.#admit(visit);
    if (undo?.state !== "waiting" || undo.rehearsed!.copy !== shown || !this.rowsOf(visit)) {
      throw new Problem(409, "What you see is no longer current, so nothing was undone. Reload the page.");
    }
    undo.state = "running";
    await this.#work(copy, undo, async (setup) => {
      const answer = await restoreShown(setup, copy, undo.rehearsed!, this.#optionsFor(visit, undo));
      if (answer.ok) this.#byCopy.delete(copy.id);
      return answer;
    });
  }

  cancel(visit: Visit): void {
    requireTrust(visit);
    const id = visit.copy?.id ?? "";
    const undo = this.#byCopy.get(id);
    undo?.stop.abort(`It was stopped by ${visit.person ?? "the owner"}.`);
    if (undo?.state === "running") return;
    if (undo?.state === "waiting") this.web.store.copies.discard(undo.rehearsed!.copy);
    this.#byCopy.delete(id);
  }

  rowsOf(visit: Visit): Reviewed | undefined {
    const { copies } = this.web.store;
    const copy = copies.byId(this.#of(visit)?.rehearsed?.copy ?? null);
    return copy && new Reviewed(copies, copy, `${visit.path}/undo`, visit.policy.hide);
  }

  /** Returns nothing if no undo of this change is under way. */
  screenOf(visit: Visit): Screen | undefined {
    const [undo, rows] = [this.#of(visit), this.rowsOf(visit)];
    if (!undo || (undo.state === "waiting" && !rows)) return undefined;
    const { rehearsed, state } = undo;
    const foot = html`
      <form class="decision" aria-label="Your decision">
        <div>
          <h2>Your decision</h2>
          <input type="hidden" name="shown" value="${rehearsed?.copy}">
          <div class="buttons">${button("runUndo", "Undo", "primary")}${button("cancelUndo", "Cancel")}</div>
          <p class="quiet">It commits what is shown above, or nothing.</p>
        </div>
        <p role="alert"></p>
      </form>
    `;
    return {
      path: `${visit.path}/undo`,
      status: statusOf(undo, this.web.store.copies.depthOf(visit.copy!), rows),
      summary: rehearsed?.summary ?? `An undo of: ${visit.summary}`,
      facts: html`<dl>${[
        fact("Database", showPlace(visit)),
        fact("It undoes", html`<a href="${visit.path}"><code>${visit.copy!.id}</code></a>`),
      ]}</dl>`,
      review: rehearsed && state !== "failed" ? { ...rehearsed, tense: "future", rows } : undefined,
      foot: state === "waiting" && foot,
      offline: offlineText(
        this.web,
        state === "running" ? "It may have stopped part of the way." : "Nothing was undone.",
      ),
    };
  }

  #of({ copy, isTrusted }: Visit): Undo | undefined {
    return copy && isTrusted && copy.status !== "restored" ? this.#byCopy.get(copy.id) : undefined;
  }

  #admit(visit: Visit): Copy {
    requireTrust(visit);
    const { copy, isOwner, policy: { approvals } } = visit;
    if (!copy || copy.status === "proposed") throw new Problem(409, "There is no copy of this change to put back.");
    if (isOwner || approvals === 1) return copy;
    const next = `Ask an agent to undo ${copy.id}, and confirm that together.`;
    throw new Problem(403, `A change here needs ${approvals} people. ${next}`);
  }

  #optionsFor({ person }: Visit, undo: Undo): Parameters<typeof rehearseRestore>[2] {
    return { by: person, signal: undo.stop.signal, watch: (actor) => undo.actor = actor };
  }

  async #work(copy: Copy, undo: Undo, work: (setup: ActorSetup) => Promise<Reply<unknown>>): Promise<void> {
    const fail = (reason: string): unknown => Object.assign(undo, { state: "failed", reason });
    const { promise, resolve } = Promise.withResolvers<unknown>();
    const timer = setTimeout(resolve, PATIENCE_MS);
    Promise.try(() => this.web.withDatabase!(copy, work))
      .then((reply) => reply.ok || fail(reply.message), (error: Error) => fail(error.message)).then(resolve);
    await promise.finally(() => clearTimeout(timer));
  }
}

/** `depth` is that of the change to be undone, in its chain of undos. */
function questionAt(depth: number | undefined): [heading: string, meaning?: string] {
  if (depth === undefined) return ["Reverse this undo?"];
  if (depth === 0) return ["Undo this change?"];
  return depth % 2 === 1
    ? [
      "Make the change again?",
      "You are undoing an undo. That makes the first change once more, with the effect below.",
    ]
    : ["Undo the change again?", "This step made the first change again. Undoing it takes that change back once more."];
}

function statusOf({ state, actor, stop, reason, rehearsed }: Undo, depth: number | undefined, rows?: Reviewed): Status {
  const [heading, meaning] = questionAt(depth);
  switch (state) {
    case "rehearsing":
      return {
        ...{ tone: "busy", label: "Rehearsing", heading: "Working out what the undo would do" },
        says: [showProgress(undefined), "Nothing is changed yet."],
        actions: button("cancelUndo", "Cancel"),
      };
    case "waiting":
      return {
        ...{ tone: "open", label: "Preview", heading },
        says: [
          meaning,
          html`Nothing has been changed yet. This preview is good until ${moment(rows!.expiresAt)}.`,
        ],
        actions: TO_THE_DECISION,
      };
    case "running":
      return {
        ...{ tone: "busy", label: "Running", heading: stop.signal.aborted ? "Stopping" : "Undoing" },
        says: [
          showProgress(actor?.progress),
          !!rehearsed!.plan.batches &&
          "It runs in batches, so it is not atomic. If you stop it, Undo goes on from there.",
        ],
        actions: !stop.signal.aborted && button("cancelUndo", "Stop", "danger"),
      };
    case "failed":
      return {
        ...{ tone: "bad", label: "Failed", heading: "The undo did not go through" },
        says: [reason],
        actions: [button("undo", "Try again"), button("cancelUndo", "Back to the change")],
      };
  }
}
