/** The command line that starts this program with the permissions that one config needs, and no others. */
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { DEFAULT_API_URL, LOOPBACK_HOSTS } from "../../auth/hosted/url.ts";
import type { Config, Overrides } from "../../config.ts";
import { filesOfUrl, hostOfUrl, isPostgresUrl, socketOfUrl, withoutPassword } from "../../db/open.ts";
import { grantable, PASSED_ON, type Program } from "../../db/runtime/program.ts";
import { keepOnly } from "../../db/runtime/sandbox.ts";
import type { Invocation } from "../cli/invocation.ts";
import { withoutPasswords } from "../config/database.ts";

const VARIABLES = [
  "AGENTADMIT_CONFIG",
  "AGENTADMIT_API_KEY",
  "DEMO_DB_PATH",
  "DEMO_USER_ID",
  "PGPASSWORD",
  "INIT_CWD",
  ...PASSED_ON,
];

/** `true` is for any path. */
export interface Needs {
  read: string[] | true;
  write: string[] | true;
  net: string[];
}

export function hostOf(url: string): string {
  const { hostname, port, protocol } = new URL(url);
  return `${hostname}:${port || (protocol === "https:" ? 443 : 80)}`;
}

/** What the tasks and the installed command start with, before they know the config. */
export const USUAL_HOSTS = [hostOf(DEFAULT_API_URL), ...LOOPBACK_HOSTS];

export function hostsOf({ account, notify, sources }: Config): string[] {
  return [
    ...new Set([
      ...account ? [account.apiUrl, account.verifyUrl ?? account.apiUrl].map(hostOf) : ["127.0.0.1", "[::1]"],
      ...notify.url ? [hostOf(notify.url)] : [],
      ...sources.map(({ database }) => database).filter(isPostgresUrl).map(hostOfUrl),
    ]),
  ];
}

/** The files that each new connection to PostgreSQL opens: its socket, and a password that may have changed. */
function lastingFilesOf({ sources }: Config): { read: string[]; write: string[] } {
  const servers = sources.filter(({ database }) => isPostgresUrl(database));
  const sockets = servers.flatMap(({ database }) => socketOfUrl(database) ?? []);
  return { read: [...sockets, ...servers.flatMap(({ passwordFile }) => passwordFile ?? [])], write: sockets };
}

/** A SQLite file is not among these: the supervisor grants that one file to its workers. */
export function needsOf(config: Config): Needs & { read: string[]; write: string[] } {
  const { sources } = config;
  const own = [config.stateDir, ...sources.filter(({ isDemo }) => isDemo).map(({ database }) => database)];
  const certificates = sources.flatMap(({ database }) => isPostgresUrl(database) ? filesOfUrl(database) : []);
  const { read, write } = lastingFilesOf(config);
  return { read: [config.file, ...own, ...certificates, ...read], write: [...own, ...write], net: hostsOf(config) };
}

/** Giving up a path also gives up each folder that covers it. Deno cannot narrow a permission for every path. */
function keepPaths(name: "read" | "write", kept: string[], others: string[]): void {
  // Asking for what is granted already makes it a grant of its own, which outlasts the folder's.
  for (const path of kept) Deno.permissions.requestSync({ name, path });
  for (const path of [...others.filter((path) => !kept.includes(path)), ...kept.map(dirname)]) {
    Deno.permissions.revokeSync({ name, path });
  }
}

/** Gives up every permission but these hosts and, of the paths in `files`, those that connections need. */
export function confine(
  needed: string[],
  files?: { config: Config; needs: { read: string[]; write: string[] } },
): void {
  const lasting = files ? lastingFilesOf(files.config) : { read: [], write: [] };
  const kinds = (["read", "write"] as const).filter((name) => lasting[name].length > 0);
  keepOnly("net", ...kinds);
  for (const name of kinds) keepPaths(name, lasting[name], files!.needs[name]);
  for (const host of USUAL_HOSTS) {
    if (!needed.some((kept) => kept === host || kept.startsWith(`${host}:`))) {
      Deno.permissions.revokeSync({ name: "net", host });
    }
  }
}

/** What `serve --permissions` asks each process about. */
export function probesFor(
  { executable }: Program,
  config: Config,
  state: string,
  needs: Needs,
): Record<string, Deno.PermissionDescriptor> {
  const database = config.sources.map(({ database }) => database).find((database) => !isPostgresUrl(database));
  const files = { ...database && { database }, state, config: config.file };
  return Object.fromEntries([
    ...Object.entries(files).flatMap(([label, path]) =>
      ["read", "write"].map((name) => [`${name} ${label}`, { name, path }])
    ),
    ...[...USUAL_HOSTS, ...needs.net].map((host) => [`net ${host}`, { name: "net", host }]),
    ...["read", "write", "net", "env", "run", "sys", "ffi"].map((name) => [`${name} anything`, { name }]),
    ["env AGENTADMIT_API_KEY", { name: "env", variable: "AGENTADMIT_API_KEY" }],
    ["run deno", { name: "run", command: executable }],
  ]);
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
export function serveWords({ folder, file, database, source }: Overrides): string[] {
  // Anyone on the machine can read a command line.
  const shown = database && isPostgresUrl(database) ? withoutPassword(database) : database;
  return [
    "serve",
    ...file ? ["--config", file] : ["--dir", folder],
    ...shown ? ["--db", shown] : [],
    ...source ? ["--source", source] : [],
  ];
}

/** For a POSIX shell, or on Windows for cmd and PowerShell. */
export function shellLine(words: string[], os: string = Deno.build.os): string {
  if (os === "windows") {
    return words.map((word) => /^[\w+:./\\-]+$/.test(word) ? word : `"${word.replaceAll('"', '""')}"`).join(" ");
  }
  return words.map((word) => /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`).join(" ");
}

/** This process lacks a permission. `args` would start one that has it. */
export class NeedsPermission extends Error {
  constructor(message: string, readonly args: string[]) {
    super(message);
  }
}

/** With one of these set, Deno starts no child unless it may run anything. */
export const WITHOUT_LOADER = {
  LD_LIBRARY_PATH: "",
  LD_PRELOAD: "",
  LD_AUDIT: "",
  DYLD_LIBRARY_PATH: "",
  DYLD_FALLBACK_LIBRARY_PATH: "",
  DYLD_INSERT_LIBRARIES: "",
};

/** The config, for an owner's command that talks to whatever hosts it names. */
export async function connectedConfig({ program, words, config }: Invocation, more: string[] = []): Promise<Config> {
  const settings = await config();
  const hosts = [...hostsOf(settings), ...more, ...settings.http.url ? [hostOf(settings.http.url)] : []];
  demand(program, { read: true, write: true, net: [...new Set([...hosts, "127.0.0.1", "[::1]"])] }, words);
  return settings;
}

/** Throws, with the command that would work, if this process lacks any of `needs`. */
export function demand(program: Program, needs: Needs, words: string[]): void {
  const lacks = (descriptor: Deno.PermissionDescriptor): boolean =>
    Deno.permissions.querySync(descriptor).state !== "granted";
  const paths = (name: "read" | "write"): string[] =>
    needs[name] === true ? [] : needs[name].filter((path) => lacks({ name, path }));
  const [missing] = [...paths("read"), ...paths("write"), ...needs.net.filter((host) => lacks({ name: "net", host }))];
  if (missing === undefined) return;
  const args = launchArguments(program, needs, words);
  const command = shellLine([program.executable, ...args.map(withoutPasswords)]);
  throw new NeedsPermission(
    `${missing} is outside the permissions that this command was started with. Run this instead:\n${command}`,
    args,
  );
}

/** `words` are those with which to start again, if this process may not read the config. */
export async function readConfig({ program, overrides, config }: Invocation, words: string[]): Promise<Config> {
  const file = overrides.file ?? join(overrides.folder, "agentadmit.yaml");
  return await config().catch((error) => {
    // What the file would ask for is not known, so offer its folder, where the state is by default.
    const nearby = { read: [dirname(file)], write: [dirname(file)], net: USUAL_HOSTS };
    if (error.cause instanceof Deno.errors.NotCapable) demand(program, nearby, words);
    throw error;
  });
}
