/** From the words on the command line to an exit code. */
import { dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import type { Config, Overrides } from "../../config.ts";
import { didYouMean } from "../../db/nearest.ts";
import { type Program, readVariable } from "../../db/runtime/program.ts";
import { whyNoPath, withoutPasswords } from "../config/database.ts";
import { NAME, VERSION } from "../mcp/identity.ts";
import type { Invocation } from "./invocation.ts";
import { NeedsPermission, WITHOUT_LOADER } from "../server/launch.ts";
import { type Command, COMMANDS, COMMON_FLAGS } from "./table.ts";
import { print, printTable, warn } from "./terminal.ts";

function printHelp(name?: string): void {
  if (!name) {
    print(`${NAME} ${VERSION}: an agent works on your database only as far as you allow.`, "");
    print(`Usage: ${NAME} COMMAND, or in a checkout: deno task COMMAND`, "");
    printTable(Object.entries(COMMANDS).map(([name, { about }]) => [`  ${name}`, about]));
    return print("", "COMMAND --help lists a command's flags. --version prints the version.");
  }
  const { about, operands, flags } = COMMANDS[name]!;
  print(`${about}.`, "", `Usage: ${NAME} ${name} ${operands ? `${operands[0]} ` : ""}[FLAGS]`, "");
  printTable(Object.entries({ ...flags, ...COMMON_FLAGS }).map(([flag, meaning]) => [`  --${flag}`, meaning]));
}

function parse(name: string, command: Command, args: string[]): Pick<Invocation, "operands" | "flags"> {
  const options = Object.fromEntries(
    Object.keys({ ...command.flags, ...COMMON_FLAGS, version: "" }).map((usage) => {
      const [flag, value] = usage.split(" ");
      return [flag!, { type: value ? "string" : "boolean", ...flag === "help" && { short: "h" } } as const];
    }),
  );
  const help = `\`${name} --help\` shows the usage.`;
  let parsed;
  try {
    parsed = parseArgs({ args, options, allowPositionals: true });
  } catch (error) {
    throw new Error(`${(error as Error).message.split(/\.\s/)[0]}. ${help}`);
  }
  const extra = parsed.positionals[command.operands?.[1] ?? 0];
  if (extra !== undefined) throw new Error(`${name} does not take ${JSON.stringify(extra)}. ${help}`);
  const flags = Object.entries(parsed.values).map(([flag, value]) => [flag, String(value)]);
  const empty = flags.find(([, value]) => value === "");
  if (empty) throw new Error(`--${empty[0]} is empty. ${help}`);
  return { operands: parsed.positionals, flags: Object.fromEntries(flags) };
}

/** `deno task` moves to the checkout, and says where it was typed. Anywhere else that variable is someone else's. */
function callersFolder({ entry }: Program): string {
  const inCheckout = entry?.startsWith("file:") && dirname(fileURLToPath(entry)) === Deno.cwd();
  return (inCheckout && Deno.env.get("INIT_CWD")) || Deno.cwd();
}

async function dispatch(program: Program, words: string[], load: (from: Overrides) => Promise<Config>): Promise<void> {
  const [name = "--help", ...args] = words;
  if (["--help", "-h", "help"].includes(name)) return printHelp();
  if (name === "--version") return print(`${NAME} ${VERSION}`);
  if (!Object.hasOwn(COMMANDS, name)) {
    throw new Error(
      `There is no command ${JSON.stringify(name)}.${didYouMean(name, Object.keys(COMMANDS))} See --help.`,
    );
  }
  const command = COMMANDS[name]!;
  const { operands, flags } = parse(name, command, args);
  if (flags.help) return printHelp(name);
  if (flags.version) return print(`${NAME} ${VERSION}`);

  const locate = (path: string): string => resolve(callersFolder(program), path);
  const variable = (name: string): string | undefined => readVariable(name)?.trim() || undefined;
  const [file, database] = [flags.config ?? variable("AGENTADMIT_CONFIG"), flags.db ?? variable("DEMO_DB_PATH")];
  const overrides = {
    folder: flags.dir ? locate(flags.dir) : Deno.cwd(),
    file: file && locate(file),
    database: database && (whyNoPath(database) ? database : locate(database)),
    source: flags.source,
    password: readVariable("PGPASSWORD"),
    apiKey: variable("AGENTADMIT_API_KEY"),
    user: variable("DEMO_USER_ID"),
  };
  const { run } = await command.load();
  await run({ program, words, operands, flags, overrides, locate, config: () => load(overrides) });
}

/** A task's permissions are fixed before the config is known. A process that may start Deno can make up for that. */
async function relaunch({ executable }: Program, args: string[]): Promise<number> {
  const child = new Deno.Command(executable, { args, env: WITHOUT_LOADER }).spawn();
  for (const signal of ["SIGINT", "SIGTERM"] as const) Deno.addSignalListener(signal, () => child.kill(signal));
  return (await child.status).code;
}

export async function runCommand(
  program: Program,
  args: string[],
  load: (from: Overrides) => Promise<Config>,
): Promise<number> {
  try {
    // `deno task` passes on the `--` that npm has taught people to type.
    await dispatch(program, args.filter((arg) => arg !== "--"), load);
    return 0;
  } catch (error) {
    // The reader has all that it wants, as with `| head`.
    if (error instanceof Deno.errors.BrokenPipe) return 0;
    const mayRun = Deno.permissions.querySync({ name: "run", command: program.executable }).state === "granted";
    if (error instanceof NeedsPermission && mayRun && program.entry) return await relaunch(program, error.args);
    warn(...withoutPasswords((error as Error).message).split("\n"));
    return 1;
  }
}
