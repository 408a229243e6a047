/**
 * The supervisor process. SQLite cannot be interrupted here, so a query is stopped by killing the worker that runs it.
 * Starting the next worker takes run permission, which equals full access; the supervisor exists so that neither the
 * process that reads an agent's messages nor the one that runs its SQL has to hold that.
 */
import { dirname } from "node:path";
import { readLines, readStdin, writeStdout } from "../../runtime/lines.ts";
import { commandOf, grantable, type Program } from "../../runtime/program.ts";
import { held, keepOnly } from "../../runtime/sandbox.ts";
import { DIRECT_PIPE, frame, type Start, unframe } from "./protocol.ts";

/** For a worker to finish its commit, once there is no gate. */
const LAST_WAIT_MS = 1000;

interface Worker {
  child: Deno.ChildProcess;
  input?: WritableStreamDefaultWriter<Uint8Array>;
}

const encoder = new TextEncoder();
/** A worker that has died is reported by its exit. */
const ignore = (): void => {};
const kill = ({ child }: Worker): void => void Promise.try(() => child.kill("SIGKILL")).catch(ignore);
const end = ({ input }: Worker): void => void input?.close().catch(ignore);

function start(program: Program, id: number, { path, isDirect, env }: Start): Worker {
  const permissions = [`--allow-read=${grantable(path)}`, `--allow-write=${grantable(path)}`];
  const pipe = (isDirect ? DIRECT_PIPE : "piped") as "piped";
  // An undo's temporary files hold rows, so they belong on the database's own disk.
  const own = { ...env, SQLITE_TMPDIR: dirname(path) };
  const command = { ...commandOf(program, "engine", permissions, own), clearEnv: true, stdin: pipe, stdout: pipe };
  const child = new Deno.Command(program.executable, command).spawn();
  const relayed = isDirect || readLines(child.stdout, (line) => writeStdout(frame(id, "line", line)));
  Promise.all([child.status, relayed]).then(([{ signal }]) => writeStdout(frame(id, "exit", signal ?? "")));
  return { child, input: isDirect ? undefined : child.stdin.getWriter() };
}

export async function runSupervisor(program: Program): Promise<never> {
  keepOnly("run");
  const workers = new Map<number, Worker>();
  const close = async (): Promise<never> => {
    workers.forEach(end);
    setTimeout(() => workers.forEach(kill), LAST_WAIT_MS);
    await Promise.all(workers.values().map(({ child }) => child.status));
    Deno.exit(0);
  };
  // However the supervisor ends, it must not leave a query running with nobody to stop it.
  for (const signal of ["SIGINT", "SIGTERM"] as const) Deno.addSignalListener(signal, close);
  for (const fault of ["error", "unhandledrejection"]) {
    addEventListener(fault, (event) => {
      event.preventDefault();
      close();
    });
  }
  await readStdin((line) => {
    const { id, verb, body } = unframe(line);
    const worker = workers.get(id);
    if (verb === "probe") writeStdout(frame(id, "probe", JSON.stringify(held(JSON.parse(body)))));
    else if (verb === "start") {
      workers.set(id, start(program, id, JSON.parse(body))).get(id)!.child.status.then(() => workers.delete(id));
    } else if (verb === "line") worker?.input?.write(encoder.encode(`${body}\n`)).catch(ignore);
    else if (worker) (verb === "end" ? end : kill)(worker);
  });
  return close();
}
