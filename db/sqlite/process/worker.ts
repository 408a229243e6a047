/** The engine process: it opens the database, gives up every permission, and then runs one job at a time. */
import { applyChange, rehearseChange } from "../change/rehearse.ts";
import { Connection } from "../connection.ts";
import { describeTable } from "../describe.ts";
import { explainError, isBusy } from "../errors.ts";
import { collectEvery } from "../../runtime/heap.ts";
import { insertRow } from "../change/insert.ts";
import { lineSplitter, writeStdout } from "../../runtime/lines.ts";
import { listTables } from "../list.ts";
import { type Answer, failure, frame, type Job, type Prepared, type Ready, type Setup, unframe } from "./protocol.ts";
import { runQuery } from "../query.ts";
import { Rejection } from "../../rejection.ts";
import { held, keepOnly } from "../../runtime/sandbox.ts";
import { Catalog, type VisibleSchema } from "../visible_schema.ts";

/** Blocking reads: an engine has nothing else to do, and they are quicker than the event loop. */
function* messages(): Generator<ReturnType<typeof unframe>, void> {
  const lines: string[] = [];
  const push = lineSplitter((line) => lines.push(line));
  const buffer = new Uint8Array(65536);
  for (let size; (size = Deno.stdin.readSync(buffer)) !== null;) {
    push(buffer.subarray(0, size));
    yield* lines.splice(0).map(unframe);
  }
}

interface Gate {
  keep(part: unknown): void;
  /** Returns only if the gate says to commit. */
  ask(prepared: Prepared): void;
}

function perform(job: Job, view: VisibleSchema, setup: Setup, gate: Gate): unknown {
  switch (job.op) {
    case "list":
      return listTables(view, job, setup);
    case "describe":
      return describeTable(view, job, setup);
    case "query":
      return runQuery(view, job, setup);
    case "rehearse":
      return rehearseChange(view, job);
    case "insert": {
      const { result, effect } = insertRow(view, job);
      gate.ask({ effect });
      return result;
    }
    case "apply":
      return gate.ask(applyChange(view, job, gate.keep)) ?? null;
  }
}

function answer(job: Job, catalog: Catalog, setup: Setup, gate: Gate): Answer<unknown> {
  const mode = job.op === "insert" || job.op === "apply" ? "write" : job.op === "rehearse" ? "rehearse" : "read";
  let view: VisibleSchema | undefined;
  try {
    const value = catalog.connection.transaction(mode, () => perform(job, view = catalog.view(), setup, gate));
    return { ok: true, value };
  } catch (error) {
    return explainError(error, job, view);
  } finally {
    // A rollback can disconnect virtual tables, and they must not reconnect under the read guard.
    if (mode !== "read") catalog.forget();
  }
}

function open(setup: Setup): { catalog: Catalog; ready: Ready } {
  const realPath = Deno.realPathSync(setup.path);
  const connection = new Connection(setup.path, Math.min(5000, setup.seconds * 500));
  keepOnly();
  const catalog = new Catalog(connection, setup);
  try {
    connection.transaction("read", () => catalog.view());
  } catch (error) {
    // The owner's application holds a lock. The same checks run with the first call that gets through.
    if (!isBusy(error)) throw error;
  }
  return { catalog, ready: { realPath, held: { engine: held(setup.probes) } } };
}

export function runWorker(): void {
  const inbox = messages();
  const first = inbox.next().value;
  if (!first) return;
  const setup: Setup = JSON.parse(first.body);
  let opened;
  try {
    opened = open(setup);
  } catch (error) {
    const cause = error instanceof Deno.errors.NotFound
      ? "there is no such file. Check `database` in the config, or --db."
      : error instanceof Rejection
      ? error.forOwner
      : /readonly database/.test((error as Error).message)
      ? "SQLite must write beside it, for its WAL or to roll back a journal. Make the folder writable, or serve a copy."
      : `${(error as Error).message}. Check that it is a SQLite file that you can read.`;
    return writeStdout(frame(0, "ready", failure("database_unavailable", `Cannot serve ${setup.path}: ${cause}`)));
  }
  writeStdout(frame(0, "ready", { ok: true, value: opened.ready }));
  const worked = collectEvery(1000);
  for (const { id, body } of inbox) {
    const started = performance.now();
    const gate: Gate = {
      keep: (part) => writeStdout(frame(id, "kept", part)),
      ask(prepared) {
        writeStdout(frame(id, "prepared", prepared));
        if (inbox.next().value?.verb !== "commit") throw new Rejection("cancelled", "The change was rolled back.");
      },
    };
    writeStdout(frame(id, "done", answer(JSON.parse(body), opened.catalog, setup, gate)));
    worked(1 + body.length / 1000 + performance.now() - started);
  }
  opened.catalog.connection.close();
}
