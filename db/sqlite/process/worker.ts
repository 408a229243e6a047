/** A worker process: it may touch its one database file and nothing else, and runs one job at a time. */
import { failure } from "../../database.ts";
import { Rejection } from "../../rejection.ts";
import { collectEvery } from "../../runtime/heap.ts";
import { lineSplitter, writeStdout } from "../../runtime/lines.ts";
import { held, keepOnly } from "../../runtime/sandbox.ts";
import { Session } from "../session.ts";
import { frame, type Message, type Opening, type Ready, unframe } from "./protocol.ts";
import { startWatchdog } from "./watchdog.ts";

const MAX_HELD_LENGTH = 30_000_000;

/** Blocking reads: a worker has nothing else to do, and they are quicker than the event loop. */
function* messages(): Generator<Message, void> {
  const lines: string[] = [];
  const push = lineSplitter((line) => lines.push(line));
  const buffer = new Uint8Array(65536);
  for (let size; (size = Deno.stdin.readSync(buffer)) !== null;) {
    push(buffer.subarray(0, size));
    yield* lines.splice(0).map(unframe);
  }
}

export function runWorker(): void {
  const parent = Deno.ppid;
  keepOnly("read", "write");
  const inbox = messages();
  const first = inbox.next().value;
  if (!first) return;
  const { setup, access, probes }: Opening = JSON.parse(first.body);
  using session = new Session(setup);
  try {
    session.check(access);
  } catch (error) {
    writeStdout(frame(first.id, "ready", JSON.stringify(failure("database_unavailable", (error as Error).message))));
    // It waits to be told, so that the news of its end does not overtake the reason.
    return void inbox.next();
  }
  const value: Ready = { realPath: Deno.realPathSync(setup.path), held: { engine: held(probes) } };
  writeStdout(frame(first.id, "ready", JSON.stringify({ ok: true, value })));
  const limitTo = startWatchdog(parent);

  const worked = collectEvery(500);
  for (const message of inbox) {
    const started = performance.now();
    limitTo(setup.seconds);
    // The gate is slower to store parts than a job is to make them, and a rehearsal must not hold its lock for that.
    const parts: string[] = [];
    let length = 0;
    const flush = (): void => {
      for (const part of parts.splice(0)) writeStdout(frame(message.id, "kept", part));
      length = 0;
    };
    const ask = (request: string, expected: Message["verb"]): string => {
      flush();
      writeStdout(request);
      const reply = inbox.next().value;
      if (reply?.verb === "commit") limitTo(setup.seconds);
      if (reply?.verb === expected) return reply.body;
      throw new Rejection("cancelled", "The change was rolled back.");
    };
    const answer = session.run(JSON.parse(message.body), {
      keep(part) {
        parts.push(part);
        if ((length += part.length) > MAX_HELD_LENGTH) flush();
      },
      nextPart: () => ask(frame(message.id, "need"), "part").replace(/^null$/, "") || undefined,
      intend: (changed) => void ask(frame(message.id, "prepared", JSON.stringify(changed)), "commit"),
    });
    limitTo(Infinity);
    if (answer.ok) flush();
    writeStdout(frame(message.id, "done", JSON.stringify(answer)));
    worked(1 + message.body.length / 1000 + performance.now() - started);
  }
}
