// The drill in docs/service.md: back up under load, lose the machine, and start from the backup in another folder.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { batch } from "../../support/changes.ts";
import { descendants, isAlive, PROGRAM, task, until } from "../../support/process.ts";
import { Service } from "../../support/service.ts";
import { contract, test } from "../../support/world.ts";

contract("passkeys, grants and undo work from a backup that was made under load", async (world) => {
  const service = await Service.start(world);
  const [tokens, revokedSince, refreshedSince] = [await service.grant(), await service.grant(), await service.grant()];
  const agent = await service.agent(tokens);
  const confirmed = async (tool, args) => {
    const asked = await agent.ask(tool, args);
    await (await service.signIn()).approve(asked);
    return (await asked.retry()).value;
  };
  const undoIds = [];
  for (const id of [10, 11]) {
    undoIds.push((await confirmed("delete_rows", { table: "o", where: `id = ${id}` })).undo_id);
  }

  const usedSince = await agent.ask("apply_changes", batch("INSERT INTO secret VALUES ('once')"));
  await (await service.signIn()).approve(usedSince);

  const backup = `${world.folder}/backup.db`;
  let [loaded, calls] = [true, 0];
  const load = Promise.all([1, 2, 3].map(async () => {
    for (; loaded; calls++) {
      await (calls % 2
        ? agent.rows("SELECT * FROM u")
        : agent.ok("insert_row", { table: "secret", data: { token: "x" } }));
    }
  }));
  await until(() => calls > 10);
  const told = await world.output("backup", backup).finally(() => loaded = false);
  await load;
  const last = Number(/record (\d+)/.exec(told)[1]);
  const head = world.records()[last - 1].hash;
  await world.output("revoke", revokedSince.id);
  const lostCopy = (await usedSince.retry()).value.undo_id;
  const [grantedSince, renewed] = [await service.grant(), (await service.refresh(refreshedSince)).body];

  const children = await descendants(service.child.pid);
  service.child.kill("SIGKILL");
  await service.exited;
  for (const { pid } of children) await until(async () => !await isAlive(pid));
  Deno.removeSync(world.stateDir, { recursive: true });
  const folder = `${world.folder}/new machine`;
  Deno.mkdirSync(`${folder}/state`, { recursive: true });
  Deno.renameSync(backup, `${folder}/state/state.db`);
  for (const { name, isFile } of [...Deno.readDirSync(world.folder)]) {
    if (isFile) Deno.renameSync(`${world.folder}/${name}`, `${folder}/${name}`);
  }
  world.engine.database = world.engine.database.replace(world.folder, folder);
  const lost = world.folder;
  Object.assign(world, { folder, stateDir: `${folder}/state`, configFile: `${folder}/agentadmit.yaml` });
  world.defer(() => world.folder = lost);
  await service.launch();

  assert.match(service.log, /Start from the backup of .*Revoke and remove again/);
  assert.equal(world.records()[last].event, "recovery");
  assert.ok(await confirmed("undo", { undo_id: undoIds[0] }));
  await world.output("restore", undoIds[1]);
  assert.deepEqual(await world.column("SELECT id FROM o ORDER BY id"), [10, 11, 12]);
  assert.equal((await service.refresh(tokens)).status, 200);
  assert.ok(await service.isLive(await service.grant()));
  assert.match(await world.output("audit", "verify", "--head", head), /intact/);
  assert.equal((await world.unchanged(() => usedSince.retry())).code, "confirmation_required");
  // As the guide warns.
  assert.match((await world.command("restore", lostCopy)).err, /no copy/);
  assert.ok(await service.isLive(revokedSince));
  assert.ok(!await service.isLive(grantedSince));
  assert.equal((await service.refresh({ ...refreshedSince, ...renewed })).status, 400);
  await service.stop();
  await service.launch();
  assert.equal(world.records().filter(({ event }) => event === "recovery").length, 1);
});

test("a server on stdio starts from a backup, one source at a time", async (world) => {
  const settings = { sources: { a: { database: "data.db" }, b: { database: "data.db" } } };
  world.configure(settings);
  const tokens = {};
  for (const source of ["a", "b"]) tokens[source] = (await world.grant(await world.connect({ source }))).token;
  const folder = `${world.folder}/new machine`;
  Deno.mkdirSync(`${folder}/state`, { recursive: true });
  await world.output("backup", `${folder}/state/state.db`);
  for (const name of ["agentadmit.yaml", "data.db"]) Deno.copyFileSync(`${world.folder}/${name}`, `${folder}/${name}`);
  for (const [source, token] of Object.entries(tokens)) {
    const args = ["run", "--allow-all", PROGRAM.entry, "serve", "--dir", folder, "--source", source];
    await Object.assign(await world.spawn({ command: PROGRAM.executable, args }), { token }).ok("list_tables");
  }
  assert.equal(world.log.match(/Start from the backup of .* in place of/g).length, 2);
});

test("`restore` from a backup writes the database beside it, and not the original", async (world) => {
  const { undo_id } = await world.confirmed(await world.agent(), "delete_rows", { table: "o", where: "id = 10" });
  const folder = `${world.folder}/new machine`;
  Deno.mkdirSync(`${folder}/state`, { recursive: true });
  await world.output("backup", `${folder}/state/state.db`);
  for (const name of ["agentadmit.yaml", "data.db"]) Deno.copyFileSync(`${world.folder}/${name}`, `${folder}/${name}`);
  assert.equal((await world.unchanged(() => task(["restore", undo_id, "--dir", folder]))).code, 0);
  world.engine.database = `${folder}/data.db`;
  assert.deepEqual(world.column("SELECT id FROM o"), [10, 11, 12]);
  assert.match((await world.command("backup", `${world.stateDir}/state.db-journal`)).err, /another name/);
});

test("`backup` makes one private file, overwrites none, and makes up no state", async (world) => {
  const file = `${world.folder}/backup.db`;
  const files = () => [...Deno.readDirSync(world.folder)].map(({ name }) => name).sort();
  await world.output("backup", file);
  assert.equal(Deno.statSync(file).mode & 0o077, 0);
  Deno.symlinkSync(`${world.folder}/nowhere`, `${world.folder}/link`);
  const bytes = Deno.readFileSync(file);
  for (const taken of [file, world.database, world.stateDir, `${world.folder}/link`]) {
    assert.match((await world.unchanged(() => world.command("backup", taken))).err, /exists already/);
  }
  assert.deepEqual([Deno.readFileSync(file), files()], [bytes, [
    "agentadmit.yaml",
    "backup.db",
    "data.db",
    "link",
    "state",
  ]]);
  assert.match((await world.command("backup")).err, /Name the new file/);
  Deno.removeSync(world.stateDir, { recursive: true });
  assert.match((await world.command("backup", `${file}2`)).err, /no audit trail/);
  assert.ok(!existsSync(world.stateDir));
});
