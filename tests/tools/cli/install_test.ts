// The program outside its checkout: installed from git, installed from the bundle, and as a binary would run.
import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import { ROOT, run } from "../../support/process.ts";
import { test } from "../../support/world.ts";

const deno = Deno.execPath();
const env = { PATH: `${dirname(deno)}:${Deno.env.get("PATH")}` };

async function must(command, args, options) {
  const { code, out, err } = await run(command, args, options);
  assert.equal(code, 0, err);
  return out;
}

/** A clone of the work tree as it is now, committed or not. */
async function clone(world) {
  const [origin, checkout] = [`${world.folder}/origin`, `${world.folder}/checkout`];
  for (const name of ["main.ts", "config.ts", "deno.json", "deno.lock", "auth", "db", "tools"]) {
    cpSync(ROOT + name, `${origin}/${name}`, { recursive: true });
  }
  const git = (...args) =>
    must("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], { cwd: origin });
  await git("init");
  await git("add", ".");
  await git("commit", "--no-gpg-sign", "--message", "Snapshot");
  await git("clone", pathToFileURL(origin).href, checkout);
  Deno.removeSync(origin, { recursive: true });
  return checkout;
}

async function bundle(world) {
  const [checkout, file] = [await clone(world), `${world.folder}/package.js`];
  await must(deno, ["task", "bundle"], { cwd: checkout });
  Deno.renameSync(`${checkout}/dist/demo-database-mcp.js`, file);
  Deno.removeSync(checkout, { recursive: true });
  return file;
}

async function doesItsJob(world, command) {
  const direct = await world.grant(await world.spawn({ command, args: ["serve"], cwd: world.folder, env }));
  const { link } = await direct.ask("delete_rows", { table: "u", where: "id = 2" });
  assert.match(await (await fetch(new URL("/style.css", link))).text(), /color-scheme/);

  const { mcpServers } = JSON.parse(await must(command, ["connect", "--json"], { cwd: world.folder, env }));
  const agent = await world.grant(await world.spawn(mcpServers["demo-database"]));
  await world.unchanged(async () => {
    const { undo_id } = await world.confirmed(agent, "delete_rows", { table: "u", where: "id = 1" });
    await must(command, ["restore", undo_id, "--config", world.configFile], { cwd: "/", env });
  });
  return mcpServers["demo-database"];
}

test("installed from a git URL, it works with the clone deleted", async (world) => {
  const checkout = await clone(world);
  await must(deno, ["task", "install", "--root", world.folder], { cwd: checkout });
  Deno.removeSync(checkout, { recursive: true });
  await doesItsJob(world, `${world.folder}/bin/demo-database-mcp`);
});

test("installed from the bundle, it works with the download deleted", async (world) => {
  const file = await bundle(world);
  await must(deno, ["run", "--allow-all", file, "install", "--root", world.folder], { cwd: "/" });
  Deno.removeSync(file);
  await doesItsJob(world, `${world.folder}/bin/demo-database-mcp`);
});

test("the branch that a compiled binary takes works, with a script in the binary's place", async (world) => {
  const [file, binary] = [await bundle(world), `${world.folder}/binary`];
  const pretence = `Object.defineProperty(Deno, "build", { value: { ...Deno.build, standalone: true } });
    Deno.execPath = () => ${JSON.stringify(binary)};`;
  Deno.writeTextFileSync(file, pretence + Deno.readTextFileSync(file));
  const { compile } = JSON.parse(Deno.readTextFileSync(`${ROOT}deno.json`)).tasks;
  const [flags] = /--no-prompt.*(?= --output)/.exec(compile);
  Deno.writeTextFileSync(binary, `#!/bin/sh\nexec '${deno}' run ${flags} '${file}' "$@"\n`, { mode: 0o755 });

  assert.deepEqual(await doesItsJob(world, binary), { command: binary, args: ["serve", "--dir", world.folder] });
  assert.match(await must(binary, ["doctor"], { cwd: world.folder }), /engine +(?!.*(net|env|run))/);
  assert.match(
    await must(deno, ["run", "--allow-all", `${ROOT}tests/support/smoke.ts`, binary]),
    /answers as the MCP server/,
  );
});

test("`compile` fails when what it built is only a copy of Deno", async (world) => {
  const checkout = await clone(world);
  cpSync(`${ROOT}tests`, `${checkout}/tests`, { recursive: true, filter: (path) => !path.includes(".test") });
  const { code, err } = await run(deno, ["task", "compile"], { cwd: checkout, env: { DENORT_BIN: deno } });
  assert.equal(code, 1);
  assert.match(err, /is not a working server/);
});
