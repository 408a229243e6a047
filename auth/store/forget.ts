/** Erases a text from the state file. Every column that can hold an agent's words or a stored value is named here. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Named } from "../../db/database.ts";
import { type ByField, ERASABLE, erase, ERASED } from "../audit/erasure.ts";
import { readLine } from "../audit/line.ts";
import { type AuditRecord, seal } from "../audit/record.ts";
import { counted } from "../text.ts";
import { dropArchived } from "./archive.ts";
import type { Copy } from "./copies.ts";
import { holds, type Matcher } from "./matcher.ts";
import { wipeRemnants } from "./remnants.ts";
import type { State } from "./state.ts";
import type { Store } from "./store.ts";

/** Few enough that a call which waits for the lock hardly notices. */
const RECORDS_AT_ONCE = 200;
const PAUSE_MS = 5;

/** In these the text is replaced, and the row stays. JSON keeps its shape, and a person who is still here their name. */
const COLUMNS: Record<string, Record<string, "text" | "json" | "person">> = {
  approvals: { person: "person" },
  confirmations: { summary: "text", outcome: "text", note: "text", plan: "json", result: "json", endedBy: "person" },
  copies: { summary: "text", agent: "text" },
  enrolments: { person: "person" },
  grants: { agent: "text", offer: "json", person: "person", holder: "person" },
  oauth_clients: { metadata: "json" },
  passkeys: { name: "text" },
};

/** Names that verifying needs. They are people's and the owner's choice, and never an agent's. */
const LASTING = ["by", "for", "granted_by", "confirmed_by", "approvers", "person", "user"] as const;

interface Label {
  table: string;
  column: string;
  rowid: number;
}

/** Where the text is. */
export interface Traces {
  /** Each goes whole, since a copy that lacks a row could not be put back. */
  copies: string[];
  /** The requests whose stored call holds it. */
  calls: string[];
  labels: Label[];
  records: number[];
  /** Records from which it cannot be erased without breaking the chain, and the time of the latest. */
  lasting: number[];
  lastingUntil?: string;
  /** Those whose name holds it, and who have a passkey or a live grant. */
  people: string[];
  /** Whether it is in what the archives have left for verifying. */
  inCheckpoint: boolean;
}

type Row = Record<string, string | null> & { at: number };

/** Row by row, so that no read stays open and no more than one part is in memory. */
function* rowsOf(state: State, table: string, columns: string[]): Generator<Row> {
  const sql = `SELECT rowid AS at, ${columns} FROM ${table} WHERE rowid > ? ORDER BY rowid LIMIT 1`;
  for (let row, at = 0; (row = state.get<Row>(sql, at)); at = row.at) yield row;
}

function jsonHolds(json: string | null | undefined, matches: Matcher): boolean {
  return holds(JSON.parse(json ?? "null"), matches);
}

function idsWithJson(state: State, table: string, [id, column]: [string, string], matches: Matcher): string[] {
  return [
    ...rowsOf(state, table, [id, column]).filter((row) => jsonHolds(row[column], matches)).map((row) => row[id]!),
  ];
}

/** Defaults, definitions and keys can hold a value. A surname that is also a column's name must not cost every copy. */
function manifestHolds(json: string | null | undefined, matches: Matcher): boolean {
  const manifest: { tables?: { columns?: (string | Named)[] }[] } | null = JSON.parse(json ?? "null");
  const names = manifest?.tables?.flatMap(({ columns = [] }) => columns)
    .map((column) => typeof column === "string" ? column : [column.before, column.after]);
  return !holds(names, matches) && holds(manifest, matches);
}

function findCopies(state: State, matches: Matcher): string[] {
  const ids = new Set<string>();
  for (const [table, id] of [["copies", "id"], ["copy_batches", "copy"]] as const) {
    for (const row of rowsOf(state, table, [id, "manifest"])) {
      if (manifestHolds(row.manifest, matches)) ids.add(row[id]!);
    }
  }
  for (const { copy, part } of rowsOf(state, "copy_parts", ["copy", "part"])) {
    // As text, since parsing would round a long number.
    if (!ids.has(copy!) && matches(part!.slice(part!.indexOf('"rows":') + '"rows":'.length))) ids.add(copy!);
  }
  return [...ids];
}

function findPeople({ passkeys, grants }: Store, matches: Matcher): string[] {
  const names = [...passkeys.list().map(({ person }) => person), ...grants.live().flatMap((g) => [g.person, g.holder])];
  return [...new Set(names)].filter((name) => name !== null).filter(matches);
}

function* findLabels(state: State, matches: Matcher, people: string[]): Generator<Label> {
  for (const [table, columns] of Object.entries(COLUMNS)) {
    for (const row of rowsOf(state, table, Object.keys(columns))) {
      for (const [column, kind] of Object.entries(columns)) {
        if (kind === "person" && people.includes(row[column]!)) continue;
        if ((kind === "json" ? jsonHolds : holds)(row[column], matches)) yield { table, column, rowid: row.at };
      }
    }
  }
}

function fieldsWith(record: AuditRecord, matches: Matcher): (typeof ERASABLE)[number][] {
  return ERASABLE.filter((field) => record.salts?.[field] && holds(record[field], matches));
}

/** `pages` are those of `AuditLog.pagesAfter`. It changes nothing. */
export function findTraces(store: Store, pages: Iterable<{ lines: string[]; last: number }>, matches: Matcher): Traces {
  const { state } = store;
  const people = findPeople(store, matches);
  const traces: Traces = {
    copies: findCopies(state, matches),
    calls: idsWithJson(state, "confirmations", ["id", "preview"], matches),
    labels: [...findLabels(state, matches, people)],
    records: [],
    lasting: [],
    people,
    inCheckpoint: jsonHolds(state.note("checkpoint"), matches),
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

/** A change that is running needs its copy, and would write the text again when it ends. */
function closeRequests(state: State, { copies, calls, labels }: Traces): void {
  const rowids = labels.filter(({ table }) => table === "confirmations").map(({ rowid }) => rowid);
  const lists = [copies, calls, rowids].map((list) => JSON.stringify(list));
  const [inCopies, inCalls, inLabels] = [1, 2, 3].map((i) => `IN (SELECT value FROM json_each(?${i}))`);
  const holdsIt = `(copy ${inCopies} OR id ${inCalls} OR rowid ${inLabels})`;
  const isRunning = state.get(
    `SELECT 1 FROM confirmations WHERE status IN ('rehearsing', 'running') AND aliveUntil > ?4 AND ${holdsIt}
     UNION ALL SELECT 1 FROM open_commits WHERE aliveUntil > ?4 AND (copy ${inCopies} OR undoes ${inCopies})`,
    ...[...lists, Date.now()],
  );
  if (isRunning) {
    throw new Error("A change that holds the text is running. Nothing was erased. Try again once it ends.");
  }
  state.run(
    `UPDATE confirmations SET status = 'withdrawn', preview = NULL, outcome = 'The owner erased text that it held.'
     WHERE status IN ('waiting', 'approved') AND ${holdsIt}`,
    ...lists,
  );
  state.run(`UPDATE confirmations SET preview = NULL WHERE copy ${inCopies} OR id ${inCalls}`, ...lists.slice(0, 2));
}

function eraseLabel(state: State, { table, column, rowid }: Label, matches: Matcher): void {
  const value = state.get<Row>(`SELECT ${column} AS value FROM ${table} WHERE rowid = ?`, rowid)?.value;
  const isJson = COLUMNS[table]![column] === "json";
  // The row may have been written since it was found.
  if (!(isJson ? jsonHolds : holds)(value, matches)) return;
  const sql = `UPDATE OR REPLACE ${table} SET ${column} = ? WHERE rowid = ?`;
  state.run(sql, isJson ? without(value!, matches) : ERASED, rowid);
}

/** From here on no reader finds the copies. Their parts are erased afterwards, a few at a time. */
function eraseRows({ state, audit }: Store, traces: Traces, matches: Matcher): void {
  closeRequests(state, traces);
  for (const label of traces.labels) eraseLabel(state, label, matches);
  for (const id of traces.copies) {
    const copy = state.get<Copy>("UPDATE copies SET expiresAt = 0 WHERE id = ? RETURNING database, source, status", id);
    if (!copy || copy.status === "writing" || copy.status === "proposed") continue;
    const summary = "Purge a copy that held a text to be forgotten";
    audit.append({ event: "purge", database: copy.database, source: copy.source || undefined, undo_id: id, summary });
  }
  const summary = `Forget a text: ${counted(traces.copies.length, "copy", "copies")} purged`;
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

/** Returns false if the text may still be in the bytes of the file or of its write-ahead log. */
export async function forget(store: Store, traces: Traces, matches: Matcher): Promise<boolean> {
  const { state, copies } = store;
  await dropArchived(store);
  state.transaction(() => eraseRows(store, traces, matches));
  for (const id of traces.copies) while (!copies.eraseSome(id)) await sleep(PAUSE_MS);
  for (let i = 0; i < traces.records.length; i += RECORDS_AT_ONCE) {
    await sleep(PAUSE_MS);
    state.transaction(() => eraseRecords(store, traces.records.slice(i, i + RECORDS_AT_ONCE), matches));
  }
  return await wipeRemnants(state, matches);
}
