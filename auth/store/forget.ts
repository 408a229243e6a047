/** Erases a text from the state file. Every column that can hold an agent's words or a stored value is named here. */
import { setTimeout as sleep } from "node:timers/promises";
import { type ByField, ERASABLE, erase, ERASED } from "../audit/erasure.ts";
import { readLine } from "../audit/line.ts";
import { type AuditRecord, seal } from "../audit/record.ts";
import { counted } from "../text.ts";
import { dropArchived } from "./archive.ts";
import { holds, type Matcher } from "./matcher.ts";
import type { State } from "./state.ts";
import type { Store } from "./store.ts";

/** Few enough that a call which waits for the lock hardly notices. */
const RECORDS_AT_ONCE = 200;
const PAUSE_MS = 5;

/** Text that only describes its row. It is replaced, and the row stays. */
const LABELS = {
  copies: ["summary", "agent"],
  confirmations: ["summary", "outcome"],
  grants: ["agent"],
};

/** Names that verifying needs. They are people's and the owner's choice, and never an agent's. */
const LASTING = ["by", "for", "granted_by", "confirmed_by", "approvers", "person", "user"] as const;

/** Where the text is. */
export interface Traces {
  /** Each goes whole, since a copy that lacks a row could not be put back. */
  copies: string[];
  confirmations: string[];
  labels: { table: string; column: string; id: string }[];
  clients: string[];
  records: number[];
  /** Records from which it cannot be erased without breaking the chain, and the time of the latest. */
  lasting: number[];
  lastingUntil?: string;
}

/** Row by row, so that no read stays open and no more than one part is in memory. */
function* rowsOf<Row>(state: State, table: string, columns: string): Generator<Row> {
  const sql = `SELECT rowid AS at, ${columns} FROM ${table} WHERE rowid > ? ORDER BY rowid LIMIT 1`;
  for (let row, at = 0; (row = state.get<Row & { at: number }>(sql, at)); at = row.at) yield row;
}

function idsWithJson(state: State, table: string, columns: string[], matches: Matcher): string[] {
  return [
    ...rowsOf<Record<string, string | null>>(state, table, `id, ${columns}`)
      .filter((row) => columns.some((column) => holds(JSON.parse(row[column] ?? "null"), matches)))
      .map(({ id }) => id!),
  ];
}

function findCopies(state: State, matches: Matcher): string[] {
  const ids = new Set(idsWithJson(state, "copies", ["manifest"], matches));
  for (const { copy, part } of rowsOf<{ copy: string; part: string }>(state, "copy_parts", "copy, part")) {
    // As text, since parsing would round a long number.
    if (!ids.has(copy) && matches(part.slice(part.indexOf('"rows":') + '"rows":'.length))) ids.add(copy);
  }
  return [...ids];
}

function findLabels(state: State, matches: Matcher): Traces["labels"] {
  return Object.entries(LABELS).flatMap(([table, columns]) => [
    ...rowsOf<Record<string, string | null>>(state, table, `id, ${columns}`).flatMap((row) =>
      columns.filter((column) => holds(row[column], matches)).map((column) => ({ table, column, id: row.id! }))
    ),
  ]);
}

function fieldsWith(record: AuditRecord, matches: Matcher): (typeof ERASABLE)[number][] {
  return ERASABLE.filter((field) => record.salts?.[field] && holds(record[field], matches));
}

/** `pages` are those of `AuditLog.pagesAfter`. It changes nothing. */
export function findTraces(
  { state }: Store,
  pages: Iterable<{ lines: string[]; last: number }>,
  matches: Matcher,
): Traces {
  const traces: Traces = {
    copies: findCopies(state, matches),
    confirmations: idsWithJson(state, "confirmations", ["preview", "plan"], matches),
    labels: findLabels(state, matches),
    clients: state.all<{ id: string; name: string }>("SELECT id, metadata ->> 'name' AS name FROM oauth_clients")
      .filter(({ name }) => holds(name, matches)).map(({ id }) => id),
    records: [],
    lasting: [],
  };
  for (const { lines, last } of pages) {
    for (const [i, text] of lines.entries()) {
      if (!matches(text)) continue;
      const line = readLine(text);
      // Sealing an edited record again would hide the edit.
      if (typeof line === "string") {
        traces.lasting.push(last - lines.length + i + 1);
        continue;
      }
      const { record } = line;
      if (fieldsWith(record, matches).length > 0) traces.records.push(record.seq);
      if (![...LASTING, ...record.v < 3 ? ERASABLE : []].some((field) => holds(record[field], matches))) continue;
      traces.lasting.push(record.seq);
      traces.lastingUntil = record.time;
    }
  }
  return traces;
}

function eraseRows(
  { state, audit }: Store,
  { copies, confirmations, labels, clients }: Traces,
  matches: Matcher,
): void {
  const [copyIds, ids] = [JSON.stringify(copies), JSON.stringify(confirmations)];
  const within = "IN (SELECT value FROM json_each(?))";
  const relabelled = labels.filter(({ table }) => table === "confirmations").map(({ id }) => id);
  state.run(
    `UPDATE confirmations SET status = 'withdrawn', preview = NULL, outcome = 'The owner erased text that it held.'
     WHERE status IN ('waiting', 'approved') AND (id ${within} OR copy ${within})`,
    JSON.stringify([...confirmations, ...relabelled]),
    copyIds,
  );
  // A declined one must stay, so that the decline holds. Its plan names tables, and no value.
  for (
    const { id, plan } of state.all<Record<string, string>>(
      `SELECT id, plan FROM confirmations WHERE id ${within}`,
      ids,
    )
  ) {
    state.run(
      "UPDATE confirmations SET preview = NULL, plan = ? WHERE id = ?",
      plan ? without(plan, matches) : null,
      id!,
    );
  }
  for (const { table, column, id } of labels) state.run(`UPDATE ${table} SET ${column} = ? WHERE id = ?`, ERASED, id);
  const rename = `UPDATE oauth_clients SET metadata = json_set(metadata, '$.name', ?) WHERE id ${within}`;
  state.run(rename, ERASED, JSON.stringify(clients));
  const kept = state.all<{ id: string; database: string; source: string }>(
    `SELECT id, database, source FROM copies WHERE id ${within} AND status NOT IN ('writing', 'proposed')`,
    copyIds,
  );
  for (const { id, database, source } of kept) {
    const summary = "Purge a copy that held a text to be forgotten";
    audit.append({ event: "purge", database, source: source || undefined, undo_id: id, summary });
  }
  state.run(`DELETE FROM copies WHERE id ${within}`, copyIds);
  const summary = `Forget a text: ${counted(copies.length, "copy", "copies")} purged`;
  audit.append({ event: "forget", summary });
}

/** A key that is a name, such as a table's in a plan, goes with its value. A field's own name stays. */
function without(json: string, matches: Matcher): string {
  return JSON.stringify(JSON.parse(json, (key, value) => {
    if (/\W/.test(key) && matches(key)) return undefined;
    return typeof value === "string" && matches(value) ? ERASED : value;
  }));
}

/** The record that says what was erased is written with the erasure, so the chain verifies at every moment. */
function eraseRecords({ state, audit }: Store, records: number[], matches: Matcher): void {
  const forgot: ByField<number[]> = {};
  for (const seq of records) {
    const line = readLine(state.get<{ record: string }>("SELECT record FROM audit WHERE seq = ?", seq)?.record ?? "");
    if (typeof line === "string") continue;
    const fields = fieldsWith(line.record, matches);
    for (const field of fields) (forgot[field] ??= []).push(seq);
    state.run("UPDATE audit SET record = ? WHERE seq = ?", seal(erase(line.record, fields)), seq);
  }
  audit.append({ event: "forget", forgot, summary: `Forget a text: erased from ${counted(records.length, "record")}` });
}

/** Returns false if a long read by another process has kept old pages in the write-ahead log. */
export async function forget(store: Store, traces: Traces, matches: Matcher): Promise<boolean> {
  const { state } = store;
  await dropArchived(store);
  state.transaction(() => eraseRows(store, traces, matches));
  for (let i = 0; i < traces.records.length; i += RECORDS_AT_ONCE) {
    await sleep(PAUSE_MS);
    state.transaction(() => eraseRecords(store, traces.records.slice(i, i + RECORDS_AT_ONCE), matches));
  }
  return state.scrub();
}
