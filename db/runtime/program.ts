/** How this program was started, which is all it needs to start itself again in another role. */
export interface Program {
  executable: string;
  /** The entry point's URL. A compiled binary has none, and its permissions were fixed when it was built. */
  entry?: string;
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

/**
 * How to start this program again. `ps` and `serve --permissions` show the supervisor as "keeper" and a worker as
 * "engine". `env` is to be its whole environment, since the rest may hold an API key or a password.
 */
export function commandOf(
  { entry }: Program,
  role: "keeper" | "engine",
  permissions: string[],
  env: Record<string, string>,
): { args: string[]; env: Record<string, string> } {
  const args = entry ? ["run", ...OWN_CODE_ONLY, ...permissions, entry, role] : [role];
  return { args, env: { ...env, DENO_NO_UPDATE_CHECK: "1" } };
}
