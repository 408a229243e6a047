/** How this program was started, which is all it needs to start itself again in another role. */
export interface Program {
  executable: string;
  /** The entry point's URL. A compiled binary has none, and its permissions were fixed when it was built. */
  entry?: string;
}

export interface Child {
  send(text: string): void;
  output: ReadableStream<Uint8Array>;
  /** Closes the child's input, which asks it to finish. */
  end(): void;
  kill(): void;
  exited: Promise<Deno.CommandStatus>;
}

/** The supervisor and its workers cannot load a package even by mistake. */
const OWN_CODE_ONLY = ["--no-prompt", "--no-config", "--no-lock", "--no-npm", "--no-remote"];

/** Deno splits a permission at commas, so a path that has one is granted through its nearest folder without. */
export function grantable(path: string): string {
  return path.replace(/(?<=[/\\])[^/\\]*,.*$/s, "");
}

/** Variables that decide what local time is and where Deno keeps its files. No other reaches a child. */
export const PASSED_ON = ["TZ", "TMPDIR", "TEMP", "HOME", "DENO_DIR"];

/** A client's entry from an earlier release does not allow every variable that this one knows. */
export function readVariable(variable: string): string | undefined {
  const allowed = Deno.permissions.querySync({ name: "env", variable }).state === "granted";
  return allowed ? Deno.env.get(variable) || undefined : undefined;
}

export function childEnvironment(): Record<string, string> {
  return Object.fromEntries(PASSED_ON.map((name) => [name, readVariable(name)]).filter(([, value]) => value));
}

/** `ps` and `serve --permissions` show the supervisor as "keeper" and a worker as "engine". */
export function startRole(
  program: Program,
  role: "keeper" | "engine",
  permissions: string[],
  env: Record<string, string>,
): Child {
  const process = new Deno.Command(program.executable, {
    args: program.entry ? ["run", ...OWN_CODE_ONLY, ...permissions, program.entry, role] : [role],
    // The rest of the environment may hold an API key or a password.
    clearEnv: true,
    env: { ...env, DENO_NO_UPDATE_CHECK: "1" },
    stdin: "piped",
    stdout: "piped",
  }).spawn();
  const input = process.stdin.getWriter();
  const encoder = new TextEncoder();
  // A child that died shows as the end of its output, which is where it is handled.
  const ignore = (): void => {};
  return {
    send: (text) => void input.write(encoder.encode(text)).catch(ignore),
    output: process.stdout,
    end: () => void input.close().catch(ignore),
    kill() {
      try {
        process.kill("SIGKILL");
      } catch { /* It has already exited. */ }
    },
    exited: process.status,
  };
}
