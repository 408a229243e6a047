/** The command line that starts this program with the permissions that one config needs, and no others. */
import { fileURLToPath } from "node:url";
import { DEFAULT_API_URL, LOOPBACK_HOSTS } from "../../auth/hosted/url.ts";
import type { Config, Overrides } from "../../config.ts";
import { grantable, type Program } from "../../db/runtime/program.ts";

const VARIABLES = ["AGENTADMIT_CONFIG", "AGENTADMIT_API_KEY", "DEMO_DB_PATH", "DEMO_USER_ID", "INIT_CWD"];

/** `true` is for any path. */
export interface Needs {
  read: string[] | true;
  write: string[] | true;
  net: string[];
}

function hostOf(url: string): string {
  const { hostname, port, protocol } = new URL(url);
  return `${hostname}:${port || (protocol === "https:" ? 443 : 80)}`;
}

/** What the tasks and the installed command start with, before they know the config. */
export const USUAL_HOSTS = [hostOf(DEFAULT_API_URL), ...LOOPBACK_HOSTS];

export function hostsOf({ account }: Config): string[] {
  if (!account) return ["127.0.0.1", "[::1]"];
  return [...new Set([account.apiUrl, account.verifyUrl ?? account.apiUrl].map(hostOf))];
}

/** The database is not among these: the keeper grants that one file to the engine. */
export function needsOf(config: Config): Needs & { read: string[]; write: string[] } {
  const write = [config.stateDir, ...config.isDemo ? [config.database] : []];
  return { read: [config.file, ...write], write, net: hostsOf(config) };
}

export function permissionFlags({ executable }: Program, { read, write, net }: Needs): string[] {
  const paths = (list: string[] | true): string => list === true ? "" : `=${list.map(grantable)}`;
  return [
    "--no-prompt",
    `--allow-read${paths(read)}`,
    `--allow-write${paths(write)}`,
    `--allow-net=${net}`,
    `--allow-env=${VARIABLES}`,
    `--allow-run=${executable}`,
  ];
}

/** The arguments for `program.executable`. A compiled binary takes no permission flags. */
export function launchArguments(program: Program, needs: Needs, words: string[]): string[] {
  if (!program.entry) return words;
  const entry = program.entry.startsWith("file:") ? fileURLToPath(program.entry) : program.entry;
  return ["run", ...permissionFlags(program, needs), entry, ...words];
}

/** Means the same from any folder. */
export function serveWords({ folder, file, database }: Overrides): string[] {
  return ["serve", ...file ? ["--config", file] : ["--dir", folder], ...database ? ["--db", database] : []];
}

export function shellLine(words: string[]): string {
  return words.map((word) => /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`).join(" ");
}

/** Throws, with the command that would work, if this process lacks any of `needs`. */
export function demand(program: Program, needs: Needs, words: string[]): void {
  const lacks = (descriptor: Deno.PermissionDescriptor): boolean =>
    Deno.permissions.querySync(descriptor).state !== "granted";
  const paths = (name: "read" | "write"): string[] =>
    needs[name] === true ? [] : needs[name].filter((path) => lacks({ name, path }));
  const [missing] = [...paths("read"), ...paths("write"), ...needs.net.filter((host) => lacks({ name: "net", host }))];
  if (missing === undefined) return;
  const command = shellLine([program.executable, ...launchArguments(program, needs, words)]);
  throw new Error(
    `${missing} is outside the permissions that this command was started with. Run this instead:\n${command}`,
  );
}
