/** Plays an agent against the real server, over stdio, on a throwaway database. You, or a simulation, are the human. */
import { setTimeout as sleep } from "node:timers/promises";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { Passkey } from "../tests/support/passkey.ts";
import { CHINOOK, SHOP } from "./scripts.ts";

const USAGE = `Usage: deno task demo [--unattended] [--db FILE] [--program FILE]
  --unattended    A simulation plays the human, as it does when there is no terminal
  --db FILE       Play on a copy of this Chinook sample database, and not on the demo shop
  --program FILE  Run this bundle, and not the source`;

function readFlags(): { unattended?: boolean; db?: string; program?: string } {
  const options = { unattended: { type: "boolean" }, db: { type: "string" }, program: { type: "string" } } as const;
  try {
    return parseArgs({ args: Deno.args.filter((word) => word !== "--"), options }).values;
  } catch {
    console.log(USAGE);
    Deno.exit(Deno.args.includes("--help") ? 0 : 1);
  }
}

const flags = readFlags();
const locate = (path: string): string => resolve(Deno.env.get("INIT_CWD") ?? ".", path);
const script = flags.db ? CHINOOK : SHOP;
const simulated = flags.unattended || !Deno.stdin.isTerminal() ? new Passkey() : undefined;

const folder = Deno.makeTempDirSync({ prefix: "demo-database-" });
addEventListener("unload", () => Deno.removeSync(folder, { recursive: true }));
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) Deno.addSignalListener(signal, () => Deno.exit(1));
// The person's own settings must not steer the demo to their database or their account.
const env = { ...Deno.env.toObject(), AGENTADMIT_CONFIG: "", AGENTADMIT_API_KEY: "", DEMO_DB_PATH: "" };
if (flags.db) Deno.writeFileSync(`${folder}/demo.db`, Deno.readFileSync(locate(flags.db)));
const main = flags.program ? locate(flags.program) : fileURLToPath(new URL("../main.ts", import.meta.url));
const command = (...args: string[]): string[] => ["run", "--allow-all", main, ...args, "--dir", folder];

const client = new Client({ name: "demo agent", version: "1" });
let token: string | undefined;
let step = 0;

const narrate = (text: string): void => console.log(`\n%c${++step}. ${text}`, "font-weight: bold");
const say = (who: string, text: string): void =>
  console.log("   %s %s", who.padEnd(7), text.trim().replaceAll("\n", "\n" + " ".repeat(11)));
const linkIn = (text: string): string => /http:\S+/.exec(text)![0];
const valueIn = (text: string, name: string): string | undefined => new RegExp(`${name}="(.+?)"`).exec(text)?.[1];

async function owner(...args: string[]): Promise<string> {
  const { success, stdout } = await new Deno.Command(Deno.execPath(), { args: command(...args), env }).output();
  if (success) return new TextDecoder().decode(stdout);
  throw new Error(`\`${args.join(" ")}\` failed.`);
}

async function send(name: string, args: object): Promise<string> {
  const { content } = await client.callTool({ name, arguments: { ...args, agentadmit_token: token } });
  return (content as [{ text: string }])[0].text;
}

/** A simulated run must go as it is told. A person may choose otherwise, and then sees what follows from that. */
async function call(name: string, args: object, expected: string): Promise<string> {
  say("agent", `${name} ${JSON.stringify(args)}`);
  const reply = await send(name, args);
  say("server", reply);
  if (simulated && !reply.startsWith(expected)) throw new Error(`The reply should have begun with ${expected}`);
  return reply;
}

async function human(what: string, link: string, simulate: (passkey: Passkey) => Promise<unknown>): Promise<void> {
  if (simulated) {
    say("human", `(simulated) ${what}`);
    return void await simulate(simulated);
  }
  say("you", `Open ${link}\n${what}`);
  while (/data-action="(approve|create)"/.test(await fetch(link).then((page) => page.text(), () => ""))) {
    await sleep(300);
  }
}

async function enrol(): Promise<void> {
  const child = new Deno.Command(Deno.execPath(), { args: command("enroll"), env, stdout: "piped", stderr: "null" })
    .spawn();
  const link = linkIn(new TextDecoder().decode((await child.stdout.getReader().read()).value));
  await human("Create a passkey.", link, (passkey) => passkey.enrol(link, "Demo passkey"));
  if (!(await child.status).success) throw new Error("No passkey was made.");
}

async function grant(scopes: string[]): Promise<void> {
  token = undefined;
  const reply = await call("list_tables", {}, "authorization_required");
  const link = linkIn(reply);
  token = valueIn(reply, "agentadmit_token");
  await human(`Allow ${scopes.join(" and ")}.`, link, (passkey) => passkey.approve(link, { scopes, duration: "1h" }));
}

async function ask(tool: string, args: object, decision: "approve" | "decline", expected: string): Promise<string> {
  const reply = await call(tool, args, "confirmation_required");
  const action_attestation_id = valueIn(reply, "action_attestation_id");
  if (!action_attestation_id) return reply;
  const link = linkIn(reply);
  await human(decision === "approve" ? "Approve it." : "Decline it.", link, (passkey) => passkey[decision](link, {}));
  return await call(tool, { ...args, action_attestation_id }, expected);
}

console.log(`A throwaway database and state are in ${folder}, and are deleted at the end.`);
if (simulated) console.log("This run is unattended: a simulated passkey plays the human.");

narrate("The human enrols a passkey, once.");
await enrol();
const [entry] = Object.values<{ command: string; args: string[] }>(
  JSON.parse(await owner("connect", "--json")).mcpServers,
);
await client.connect(new StdioClientTransport({ ...entry!, env }));

narrate("With no token, the agent gets a link and nothing else.");
await grant(["db:read", "db:delete"]);

narrate("Now it can read.");
await call("run_query", script.read, "{");

narrate("A scope that was not granted is refused by name.");
await call("insert_row", script.insert, "insufficient_scope");

narrate("A delete waits for the human, who sees its rows and declines. That is final.");
await ask("delete_rows", script.broadDelete, "decline", "confirmation_declined");

narrate("A narrower delete is confirmed, and runs once.");
await ask("delete_rows", script.narrowDelete, "approve", "{");

narrate("A task of several statements is one call and one touch. It needs a wider grant.");
await grant(["db:read", "db:write", "db:delete"]);
const merged = await ask("apply_changes", script.task, "approve", "{");
await call("run_query", script.check, "{");

narrate("One undo puts all of it back.");
const undo_id = /undo_[0-9a-f]+/.exec(merged)?.[0];
if (undo_id) await ask("undo", { undo_id }, "approve", "{");
await call("run_query", script.check, "{");

narrate("The owner revokes the grant, and the very next call is refused.");
const id = /grant_\w+/.exec(await owner("grants"))?.[0];
if (id) say("owner", await owner("revoke", id));
await call("list_tables", {}, "not_authorized");
await client.close();

narrate("All of it is on record, in a chain that can be checked offline.");
console.log("%s\n%s", await owner("audit"), await owner("audit", "verify"));
if (!simulated) console.log('The passkey "Demo Database MCP" that you just made is of no more use; you can delete it.');
