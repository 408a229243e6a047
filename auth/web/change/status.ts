/** What a change's page says first: its state, what that means, and what can be done about it. */
import { isHeld, type Progress } from "../../store/request.ts";
import { counted } from "../../text.ts";
import { type Content, type Html, html } from "../html.ts";
import { moment, type Tone } from "../layout.ts";
import { changePath, tablePath } from "../paths.ts";
import { countSkipped } from "../review/reviewed.ts";
import { verbatim } from "../review/text.ts";
import type { Web } from "../web.ts";
import { hasRun, type Visit } from "./visit.ts";

export interface Status {
  tone: Tone;
  /** The state, in a word. */
  label: string;
  heading: string;
  /** One paragraph each. */
  says: Content[];
  /** Buttons. */
  actions?: Content;
}

export const button = (action: string, label: string, style: string = ""): Html =>
  html`<button type="button" class="${style}" data-action="${action}">${label}</button>`;

export const TO_THE_DECISION = html`<a href="#foot">Go to the decision</a>`;

const named = (people: (string | null | undefined)[]): Html => html`<b>${people.join(", ")}</b>`;

export function showProgress(progress: Progress | undefined): Html {
  if (!progress?.total) return html`<progress aria-label="Progress"></progress>`;
  const { done, total } = progress;
  return html`<progress aria-label="Progress" value="${done}" max="${total}"></progress>
    ${done.toLocaleString("en")} of ${counted(total, "row")}`;
}

/** A request ends with its grant, if that comes first. */
function deadlineOf({ request, grant }: Visit): Html {
  const { expiresAt } = request!;
  const withGrant = (grant!.expiresAt ?? Infinity) <= expiresAt;
  return html`${moment(withGrant ? grant!.expiresAt! : expiresAt)}${withGrant && ", when the agent's access ends"}`;
}

/** Says so if too few people are left who could approve. */
function shortageOf({ store, ceremonies }: Web, { policy: { approvers }, people, request }: Visit): Content {
  const able = new Set(store.passkeys.list(ceremonies.rp).map(({ person }) => person))
    .difference(new Set(people)).values().filter((person) => approvers?.includes(person) ?? true).toArray();
  const missing = request!.plan!.approvals - people.length;
  if (able.length >= missing) return undefined;
  const left = able.length > 0 ? html`only ${named(able)} can give one` : "nobody is left who can give one";
  return html`<strong class="bad">It cannot be approved as things stand.</strong> It needs
    ${counted(missing, people.length > 0 ? "more approval" : "approval")}, and ${left}. The owner must enrol another
    approver, or change <code>approvers</code> or <code>approvals</code>.`;
}

function waiting(web: Web, visit: Visit): Status {
  const { request, grant, people, effect } = visit;
  const { plan, link, preview, unattended } = request!;
  const isHosted = grant!.authority === "hosted";
  const missing = (plan?.approvals ?? 1) - people.length;
  return {
    tone: "open",
    label: "Waiting",
    heading: preview?.undoes ? "Confirm this undo" : "Confirm this change",
    says: [
      html`Nothing has been changed yet. It is open until ${deadlineOf(visit)}.`,
      people.length > 0 &&
      html`Approved by ${named(people)}. It needs ${missing} more, from someone else${
        unattended && ", and then runs at once"
      }.`,
      isHosted
        ? html`It is decided <a href="${link}" rel="noreferrer">on the hosted service's page</a>.`
        : effect && shortageOf(web, visit),
    ],
    actions: !isHosted && visit.seesEffect && TO_THE_DECISION,
  };
}

function approved(visit: Visit): Status {
  const { unattended } = visit.request!;
  const by = html`Approved by ${named(visit.people)}.`;
  return {
    tone: unattended ? "busy" : "good",
    label: "Approved",
    heading: unattended ? "Approved, and about to run" : "Approved",
    says: unattended
      ? [html`${by} The server for this database runs it by itself, unless it is still down at ${deadlineOf(visit)}.`]
      : [
        html`${by} Tell the agent to go on. It can do exactly this, once.`,
        html`Nothing has been changed yet. The approval lapses ${deadlineOf(visit)}.`,
      ],
    actions: button("withdraw", "Withdraw"),
  };
}

function running({ request }: Visit): Status {
  if (request && request.aliveUntil < Date.now()) return IN_DOUBT;
  const how = request?.plan?.batches
    ? "It runs in batches, so it is not atomic. Stop ends it, and the batches that have committed stay."
    : request?.plan?.effect.inParts
    ? "It commits in parts, so it is not atomic. Stop ends it, and what has committed stays."
    : "It is one transaction. If it is stopped before the commit, nothing is changed.";
  return {
    tone: "busy",
    label: "Running",
    heading: request?.endedBy ? "Stopping" : "Running",
    says: [showProgress(request?.progress), request && `${how} You can close this page.`],
    actions: request && !request.endedBy && button("stop", "Stop", "danger"),
  };
}

const IN_DOUBT: Status = {
  tone: "bad",
  label: "In doubt",
  heading: "It is not known whether this ran",
  says: [
    "The server stopped while it ran. A server for this database settles that by looking at the rows, and this page " +
    "then says what it found. If this stays, the database does not show it, and the owner must look.",
  ],
};

function leftOut({ request, rows }: Visit): Content {
  const [at, table] = rows?.tables.find(([, { skipped }]) => skipped) ?? [];
  const count = request?.result?.skipped ?? table?.skipped;
  return !!count && [
    html`
      <strong>${counted(count, "row was", "rows were")} left out</strong>, for differing from what was shown.
    `,
    table && html`<a href="${tablePath(rows!.path, at!, { kind: "skipped" })}">See which</a>`,
  ];
}

function ran({ store }: Web, visit: Visit): Status {
  const { state, request, copy, isTrusted } = visit;
  const standing = copy ? store.copies.undosOf(copy.id).filter((undo) => !store.copies.isUndone(undo)) : [];
  const undo = copy && store.copies.lastUndoOf(copy.id);
  const [what, when] = [copy?.undoes ? "undo" : "change", request?.endedAt ?? copy?.createdAt];
  const by = visit.people.length > 0 && html`Confirmed by ${named(visit.people)}.`;
  const committed = [`The ${what} was committed`, when && [" ", moment(when)], ". ", by];
  const seeUndo = undo && html`<a href="${changePath(undo.id)}">See what the undo did</a>`;
  if (state === "undone") {
    const how = undo ? [" ", moment(undo.createdAt), isTrusted && [" by ", named([undo.agent])]] : " since";
    const left = standing.reduce((sum, { manifest }) => sum + countSkipped(manifest), 0);
    return {
      tone: left > 0 ? "open" : "plain",
      label: "Undone",
      heading: left > 0 ? `Undone, except for ${counted(left, "row")}` : "Undone",
      says: [
        committed,
        left > 0 &&
        html`<strong>${counted(left, "row stays", "rows stay")} changed</strong>, for having been edited since.`,
        html`It was undone${how}. ${seeUndo}`,
      ],
    };
  }
  if (undo && copy.status === "restored") {
    return {
      tone: "good",
      label: "Done",
      heading: standing.length > 0 ? "Undone, and then made again in part" : "Undone, and then made again",
      says: [
        committed,
        html`It is in effect again since ${moment(undo.createdAt)}. To reverse it, undo
          <a href="${changePath(undo.id)}">the step that made it again</a>.`,
      ],
    };
  }
  const wasKept = request?.result?.undo_id ?? request?.copy;
  const kept = copy
    ? html`It can be undone until ${moment(copy.expiresAt)}.`
    : `${wasKept ? "Its copy has expired or was purged" : "No copy was kept"}, so it cannot be undone.`;
  const isPartial = state === "stopped";
  return {
    tone: isPartial ? "open" : "good",
    label: isPartial ? "Stopped" : "Done",
    heading: isPartial ? "Stopped part of the way" : "Done",
    says: [
      isPartial ? visit.seesEffect && request!.outcome : committed,
      leftOut(visit),
      standing.length > 0 && html`A part of it has been undone. ${seeUndo}`,
      kept,
    ],
    actions: copy && button("undo", "Undo"),
  };
}

function declined({ request, seesEffect }: Visit): Status {
  const { endedBy, endedAt, expiresAt, note } = request!;
  const by = endedBy ? html`by ${named([endedBy])}` : "by someone who held the link";
  return {
    tone: "bad",
    label: "Declined",
    heading: "Declined",
    says: [
      html`Declined ${by}${endedAt && html`, ${moment(endedAt)}`}. Nothing was changed.`,
      seesEffect && note && html`Note to the agent: <q>${verbatim(note, true)}</q>`,
      isHeld(request!)
        ? html`It stays refused until ${moment(expiresAt)}.`
        : html`The refusal ended ${moment(expiresAt)}, so the agent may ask again.`,
    ],
  };
}

export function statusOf(web: Web, visit: Visit): Status {
  const { state, request } = visit;
  if (state === "in_doubt") return IN_DOUBT;
  if (hasRun(visit)) return ran(web, visit);
  // It can quote a key.
  const outcome = visit.seesEffect ? request?.outcome : undefined;
  switch (state) {
    case "rehearsing":
      return {
        tone: "busy",
        label: "Rehearsing",
        heading: "Being rehearsed",
        says: [showProgress(undefined), "Nothing is changed yet. Its effect will be shown here, for you to decide on."],
      };
    case "waiting":
      return waiting(web, visit);
    case "approved":
      return approved(visit);
    case "running":
      return running(visit);
    case "declined":
      return declined(visit);
    case "stopped":
      return { tone: "plain", label: "Stopped", heading: "Stopped", says: [outcome] };
    case "failed":
      if (!request!.plan && !request!.link) {
        const says = [outcome, "Nothing was changed, and nobody was asked. The agent can ask again."];
        return { tone: "bad", label: "Failed", heading: "The rehearsal did not finish", says };
      }
      return {
        tone: "bad",
        label: "Failed",
        heading: "Approved, but nothing ran",
        says: [outcome, "Nothing was changed, and this approval is used up. The agent can ask again."],
      };
    case "withdrawn":
      return {
        tone: "plain",
        label: "Withdrawn",
        heading: "Withdrawn, and nothing ran",
        says: [outcome ?? "The agent must ask again.", request!.endedBy && html`By ${named([request!.endedBy])}.`],
      };
    default:
      return {
        tone: "plain",
        label: "Expired",
        heading: "This link has expired",
        says: [html`It was open until ${deadlineOf(visit)}.`, "Nothing was changed. The agent can ask again."],
      };
  }
}
