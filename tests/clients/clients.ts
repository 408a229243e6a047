// `deno task clients [NAME...]` tries what `connect` prints with real MCP clients. It needs Linux, npm and Node 22 or later.
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { run } from "../support/process.ts";
import { World } from "../support/world.ts";
import { Desk, FOLDER } from "./desk.ts";
import { CLIENTS } from "./trials.ts";

const wanted = Deno.args.length > 0 ? Deno.args : Object.keys(CLIENTS);
if (wanted.some((name) => !Object.hasOwn(CLIENTS, name))) {
  console.error(`Usage: deno task clients [${Object.keys(CLIENTS).join(" | ")}]`);
  Deno.exit(1);
}

async function install() {
  const packages = Object.values(CLIENTS).map(({ npm }) => npm);
  const isThere = (spec) => {
    const [, name, version] = /^(.+)@(.+)$/.exec(spec);
    const file = `${FOLDER}/node_modules/${name}/package.json`;
    return existsSync(file) && JSON.parse(Deno.readTextFileSync(file)).version === version;
  };
  if (packages.every(isThere)) return;
  const { code, err } = await run("npm", ["install", "--ignore-scripts", "--prefix", FOLDER, ...packages]);
  if (code !== 0) throw new Error(err);
}

// These programs call their makers when they can, so they run only where there is no network but loopback.
if (Deno.networkInterfaces().some(({ name }) => name !== "lo")) {
  await install();
  const again = [Deno.execPath(), "run", "--allow-all", "--cached-only", fileURLToPath(import.meta.url), ...wanted];
  const args = ["--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", ...again];
  Deno.exit((await new Deno.Command("unshare", { args }).spawn().status).code);
}

for (const { npm, ...trials } of wanted.map((name) => CLIENTS[name])) {
  for (const [transport, trial] of Object.entries(trials)) {
    await using world = await World.create();
    try {
      console.log(`ok      ${npm}, ${transport}: ${await trial(await Desk.create(world, transport))}`);
    } catch (error) {
      console.log(`FAILED  ${npm}, ${transport}: ${error.message}`);
      Deno.exitCode = 1;
    }
  }
}
Deno.exit();
