// The program as its users run it.
import { fileURLToPath } from "node:url";
import { setTimeout as sleep } from "node:timers/promises";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const PROGRAM = { executable: Deno.execPath(), entry: new URL("../../main.ts", import.meta.url).href };
/** Whatever the developer has exported must not steer a test to a real account or database. */
export const ENV = {
  NO_COLOR: "1",
  AGENTADMIT_CONFIG: "",
  AGENTADMIT_API_KEY: "",
  DEMO_DB_PATH: "",
  DEMO_USER_ID: "",
  PGPASSWORD: "",
};

export async function run(command, args, options = {}) {
  const { code, stdout, stderr } = await new Deno.Command(command, {
    args,
    ...options,
    env: { ...ENV, ...options.env },
  }).output();
  const [out, err] = [stdout, stderr].map((bytes) => new TextDecoder().decode(bytes));
  return { code, out, err };
}

export const taskArguments = (...args) => ["task", "--quiet", "--config", `${ROOT}deno.json`, ...args];

export function task(args, options = {}) {
  // `deno task` keeps the INIT_CWD of the task that runs the tests.
  const env = { INIT_CWD: options.cwd ?? Deno.cwd(), ...options.env };
  return run(Deno.execPath(), taskArguments(...args), { ...options, env });
}

/** For `enroll` and `console`, which print a link and keep running. */
export async function startTask(args) {
  const child = new Deno.Command(Deno.execPath(), {
    args: taskArguments(...args),
    env: ENV,
    stdout: "piped",
    stderr: "null",
  }).spawn();
  const reader = child.stdout.getReader();
  const link = new TextDecoder().decode((await reader.read()).value).trim();
  let running = true;
  const status = child.status.finally(() => running = false);
  return {
    link,
    status,
    async [Symbol.asyncDispose]() {
      if (running) child.kill("SIGTERM");
      await Promise.all([status, reader.cancel()]);
    },
  };
}

/** A command that keeps running. `lines` has what it has printed so far. */
export function follow(args) {
  const pipes = { stdin: "piped", stdout: "piped", stderr: "piped" };
  const child = new Deno.Command(Deno.execPath(), { args: taskArguments(...args), env: ENV, ...pipes }).spawn();
  const input = child.stdin.getWriter();
  let [out, running] = ["", true];
  const reading = child.stdout.pipeThrough(new TextDecoderStream()).pipeTo(
    new WritableStream({ write: (text) => void (out += text) }),
  );
  const ended = Promise.all([child.status, new Response(child.stderr).text(), reading])
    .then(([{ code }, err]) => ({ code, out, err })).finally(() => running = false);
  return {
    ended,
    lines: () => out.split("\n").slice(0, -1),
    type: (text) => input.write(new TextEncoder().encode(text)),
    async [Symbol.asyncDispose]() {
      if (running) child.kill("SIGTERM");
      await Promise.all([ended, input.close().catch(() => {})]);
    },
  };
}

/** All processes below `pid`, parents first, each with its last argument as `role`. */
export async function descendants(pid) {
  const { out } = await run("ps", ["-A", "-ww", "-o", "pid=,ppid=,stat=,args="]);
  const all = out.trim().split("\n").map((line) => line.trim().split(/\s+/)).filter((words) =>
    !words[2].startsWith("Z")
  );
  const below = (parent) =>
    all.filter((words) => Number(words[1]) === parent).flatMap((
      words,
    ) => [{ pid: Number(words[0]), role: words.at(-1) }, ...below(Number(words[0]))]);
  return below(pid);
}

export async function isAlive(pid) {
  return /^[^Z]/.test((await run("ps", ["-o", "stat=", "-p", String(pid)])).out.trim());
}

export async function kill({ pid }) {
  Deno.kill(pid, "SIGKILL");
  await until(async () => !await isAlive(pid));
}

/** Waits for a state, not for a time. The limit only turns a hang into a failure. */
export async function until(condition, what = String(condition)) {
  for (let tries = 0; tries < 1500; tries++) {
    const result = await condition();
    if (result) return result;
    await sleep(20);
  }
  throw new Error(`Never came true: ${what}`);
}
