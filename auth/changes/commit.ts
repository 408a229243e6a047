/** Runs a change again, and commits it if it does what was shown. */
import {
  type Changed,
  compare,
  describeDifference,
  type Difference,
  type Effect,
  type JobContext,
  mentionsClock,
  type Recorded,
} from "../../db/database.ts";
import { type Actor, maxKeptBytes } from "../gate/actor.ts";
import { type Refusal, refuse, type Reply } from "../refusal.ts";
import type { Copy } from "../store/copies.ts";
import { propose } from "../store/copy_writer.ts";
import type { Plan, Preview, Proposal } from "../store/request.ts";
import { changeOf } from "./steps.ts";

/** How long rows that are not to be kept stay at hand, in case a crash leaves their commit in doubt. */
export const IN_DOUBT_MS = 86_400_000;

/** What a big table loses is counted and not shown. Beside an application that count cannot be held to the last row. */
const GROWTH = 1.01;

export const CLOSED = refuse("cancelled", "The request was closed while it ran. Nothing more was changed.");

/** What the human was shown, and where its rows are. */
export interface Shown {
  plan: Pick<Plan, "basis" | "copyDays" | "mayRead" | "effect">;
  preview: Preview;
  copy: string;
}

export interface Commit {
  actor: Actor;
  job: JobContext;
  proposal: Proposal;
  undoes?: Copy;
  /** Absent for the owner's restore, which has no rehearsal. */
  shown?: Shown;
  /** Its whole effect, as it was shown. */
  effect?: Effect;
  seed: string;
  /** Sees what the change did before it commits, and throws a `Refused` to stop it. */
  check?(changed: Changed): void;
}

export interface Committed {
  effect: Effect;
  skipped?: number;
  stopped?: string;
}

/** A refusal on its way out of a hook, which rolls the change back. */
export class Refused extends Error {
  constructor(readonly refusal: Refusal) {
    super(refusal.message);
  }
}

export const asReply = (error: unknown): Refusal | Promise<never> =>
  error instanceof Refused ? error.refusal : Promise.reject(error);

export function explainDifference(difference: Difference | string, { plan, preview: { proposal } }: Shown): Refusal {
  const what = typeof difference === "string" ? difference : describeDifference(difference, plan.mayRead);
  const predicates = ("statements" in proposal ? proposal.statements : [])
    .map((statement) =>
      statement.kind === "sql"
        ? /\bwhere\b[^]*/i.exec(statement.sql)?.[0] ?? ""
        : "where" in statement
        ? statement.where
        : ""
    );
  const isOtherRows = typeof difference !== "string" && difference.kind.startsWith("row");
  const clock = isOtherRows && mentionsClock(predicates)
    ? " The clock helps to choose the rows, so they can change during every wait: use a fixed time instead."
    : "";
  return refuse("rows_changed", `The rows changed after it was asked: ${what}.${clock}`);
}

/** What the human would have had to be told, and was not. `plain` leaves out of a warning what may differ. */
export function findNews(
  actual: Changed,
  { plan, preview }: Shown,
  plain: (warning: string) => string = String,
): string | undefined {
  if (actual.irreversible && !preview.irreversible) return "it could no longer be undone";
  const grown = actual.effect.lost?.find(({ table, column, count }) =>
    count > GROWTH * (plan.effect.lost?.find((loss) => loss.table === table && loss.column === column)?.count ?? 0)
  );
  if (grown) return `more would now be lost from ${[grown.table, grown.column ?? []].flat().join(".")}`;
  if (actual.warnings.some((text) => !preview.warnings.map(plain).includes(plain(text)))) {
    return "it has another warning now";
  }
  if (actual.doubts.some(({ id }) => !preview.doubts.some((shown) => shown.id === id))) {
    return "a row that it rests on was edited";
  }
}

/** `rows` is absent if they are the rehearsal's, byte for byte. */
export async function findDifference(
  actual: Changed,
  rows: Recorded | undefined,
  shown: Shown,
  rehearsed: Recorded,
): Promise<Difference | string | undefined> {
  const [difference] = rows
    ? await compare(rehearsed, rows)
    : await compare(withoutRows(rehearsed), withoutRows({ ...rehearsed, manifest: actual.manifest }));
  return difference ??
    (actual.basis === shown.plan.basis
      ? findNews(actual, shown)
      : "the database, or a table's definition, is another now");
}

const withoutRows = ({ manifest }: Recorded): Recorded => ({ manifest, rows: () => [] });

/** Call this in the transaction of the intent. */
export function checkStillWanted({ actor: { entry, setup: { store, database } }, undoes }: Commit): void {
  if (entry.confirmation && store.confirmations.byId(entry.confirmation)?.state !== "running") {
    throw new Refused(CLOSED);
  }
  const isTaken = store.commits.of(database.name).some((other) =>
    other.undoes === undoes?.id && other.intent !== entry.intent
  );
  if (undoes && (isTaken || store.copies.kept(undoes.id)?.status !== "kept")) {
    throw new Refused(refuse("undo_conflict", "That change was undone in the meantime. Nothing was changed."));
  }
}

export async function commitAtOnce(commit: Commit): Promise<Reply<Committed>> {
  const { actor, job, proposal, undoes, shown, seed } = commit;
  const { database, store: { copies, state }, undo } = actor.setup;
  const fresh = actor.writeCopy(shown ? Infinity : maxKeptBytes(actor.setup));
  const partsShown = (): IteratorObject<string> =>
    Iterator.from(shown ? copies.contentOf(copies.byId(shown.copy)!).parts() : []);
  // As long as the parts are the rehearsal's, nothing is stored again.
  const expected = partsShown();
  let same: number | undefined = 0;
  const diverge = (): void => {
    for (const part of partsShown().take(same ?? 0)) fresh.keep(part);
    same = undefined;
  };
  const keep = (part: string): void => {
    if (same !== undefined && part === expected.next().value) return void same++;
    if (same !== undefined) diverge();
    fresh.keep(part);
  };
  const intend = async (changed: Changed): Promise<void> => {
    const { manifest, effect, irreversible } = changed;
    if (same !== undefined && (!shown || !expected.next().done)) diverge();
    if (same === undefined) fresh.finish(manifest, Date.now() + IN_DOUBT_MS);
    const copy = same === undefined ? fresh.id : shown!.copy;
    if (shown) {
      const rehearsed = copies.recorded(shown.copy)!;
      const difference = await findDifference(
        changed,
        same === undefined ? copies.recorded(copy) : undefined,
        shown,
        rehearsed,
      );
      if (difference) throw new Refused(explainDifference(difference, shown));
      for (const { before, after, columns } of manifest.tables.filter(({ parentOf }) => !parentOf)) {
        const known = rehearsed.manifest.tables.find((table) => table.before === before && table.after === after);
        for (const [i, column] of columns.entries()) column.changes = known?.columns[i]?.changes;
      }
    }
    commit.check?.(changed);
    actor.intend(effect, () => {
      checkStillWanted(commit);
      if (!fresh.whole) return { undoes: undoes?.id };
      propose(state, copy, manifest, Date.now() + IN_DOUBT_MS);
      return { copy, undoes: undoes?.id, days: shown ? shown.plan.copyDays ?? 0 : irreversible ? 0 : undo.days };
    });
    used = fresh.whole ? copy : undefined;
  };
  let used: string | undefined;
  try {
    const change = { ...changeOf(actor.setup, proposal, undoes, seed), shown: commit.effect?.unrehearsed };
    const answer = await database.apply(change, job, { keep, intend }).catch(asReply);
    return answer.ok ? { ok: true, value: { effect: actor.entry.effect! } } : answer;
  } finally {
    actor.setup.store.tidy(() => [fresh.id, shown?.copy].forEach((id) => id && id !== used && copies.discard(id)));
  }
}
