// What users stored with any release still opens. The files under formats/ were written by those releases, and never change.
import assert from "node:assert/strict";
import { stateOf, verify } from "../../support/chain.ts";
import { Postgres } from "../../support/postgres.ts";
import { ROOT } from "../../support/process.ts";
import { Service } from "../../support/service.ts";
import { test, WITH_SCHEMA } from "../../support/world.ts";

const fixture = (name) => Deno.readTextFileSync(`${ROOT}tests/formats/${name}`);
const undoIds = async (world) => (await world.output("restore")).match(/^undo_\w+/gm);

/** Puts an old state file in place, as if it had been written today and about this world's database. */
function load(world, file) {
  Deno.mkdirSync(world.stateDir);
  const state = world.use(stateOf(world));
  state.exec(fixture(file));
  const name = world.database.replace(/:[^:/]*@/, "@");
  for (const table of ["grants", "copies"]) {
    state.prepare(`UPDATE ${table} SET database = ?, expiresAt = 9e12`).run(name);
  }
  return state;
}

/** Every row, but for the status of requests, which an upgrade names anew. */
function contents(state, columnsOf) {
  return Object.entries(columnsOf).map(([table, columns]) =>
    state.prepare(`SELECT ${columns} FROM ${table} ORDER BY rowid`).all()
  );
}

for (const [file, signatures] of [["audit_1.jsonl", 2], ["audit_2.jsonl", 7]]) {
  test(`${file} verifies`, async (world) => {
    const told = await world.output("audit", "verify", `${ROOT}tests/formats/${file}`);
    const records = fixture(file).trim().split("\n").length;
    assert.match(told, new RegExp(`intact: ${records} records, ${signatures} passkey signatures`));
  });
}

for (const file of ["state_1", "copies_1", "state_2", "state_2_postgres", "state_2_service"]) {
  test(`${file}.sql opens with every row that it had, and its chain goes on`, { prepared: false }, async (world) => {
    const state = load(world, `${file}.sql`);
    const columnsOf = Object.fromEntries(
      state.prepare(
        `SELECT t.name, group_concat('"' || c.name || '"') AS columns FROM sqlite_schema AS t, pragma_table_info(t.name) AS c
         WHERE t.name <> 'confirmations' OR c.name NOT IN ('status', 'outcome', 'preview') GROUP BY t.name`,
      ).all().map(({ name, columns }) => [name, columns]),
    );
    const before = contents(state, columnsOf);
    const records = state.prepare("SELECT record FROM audit ORDER BY seq").all().map(({ record }) => `${record}\n`);
    assert.equal(await world.output("audit", "export"), records.join(""));
    assert.equal(state.prepare("PRAGMA user_version").get().user_version, 3);
    assert.deepEqual(contents(state, columnsOf), before);
    assert.match(await world.output("grants", "--all"), /(analyst|test agent) .*db:read db:write db:delete/);
    assert.match(await world.output("passkeys"), /My passkey +owner/);
    await world.output("passkeys", "reset");
    assert.match(await world.output("audit", "verify", "--head", JSON.parse(records.at(-1)).hash), /intact/);
  });
}

test("the copy in state_1.sql restores", { prepared: false }, async (world) => {
  load(world, "state_1.sql");
  assert.equal(await world.output("audit", "export"), fixture("audit_1.jsonl"));
  await world.unchanged(async () => {
    world.exec("DELETE FROM u WHERE id = 1");
    await world.output("restore", ...await undoIds(world));
  });
});

/** What was done to formats/shop.sql to make each of its state files. */
const CHANGES =
  `UPDATE u SET id = 9 WHERE id = 2; DELETE FROM u WHERE id = 1; UPDATE k SET v = 5; UPDATE w SET v = 7 WHERE a = 1;
  DROP TABLE o;`;
const SHOP = { base: fixture("shop.sql") };

for (
  const [file, options, changes] of [
    ["copies_1.sql", SHOP, CHANGES],
    ["state_2.sql", SHOP, `${CHANGES} ALTER TABLE u DROP email; INSERT INTO u(name) VALUES ('Di')`],
    ["state_2_postgres.sql", { engine: Postgres, base: fixture("shop_postgres.sql") }, fixture("changes_postgres.sql")],
  ]
) {
  for (const by of ["the owner", "an agent"]) {
    test(`${by} undoes each kind of copy in ${file}, newest first`, { ...options, prepared: false }, async (world) => {
      const state = load(world, file);
      const { db } = world.engine;
      // The role that owned the tables then.
      if (db) state.prepare("UPDATE copies SET manifest = replace(manifest, 'gate1', ?)").run(db.role);
      const definitions = db?.schema();
      await world.unchanged(async () => {
        await world.exec(changes);
        const ids = await undoIds(world);
        assert.equal(ids.length, state.prepare("SELECT count(*) AS count FROM copies").get().count);
        if (by === "the owner") { for (const id of ids) await world.output("restore", id); }
        else {
          await world.output("passkeys", "reset");
          await world.enrol(world.passkey);
          const agent = await world.agent(WITH_SCHEMA);
          for (const undo_id of ids) await world.confirmed(agent, "undo", { undo_id });
        }
      });
      assert.deepEqual(db?.schema(), definitions);
      assert.match(await world.output("audit", "verify"), /intact/);
    });
  }
}

test(
  "the clients of state_2_service.sql stay signed in, and find their requests",
  { prepared: false },
  async (world) => {
    const state = load(world, "state_2_service.sql");
    state.exec("UPDATE oauth_secrets SET expiresAt = 9e12; UPDATE confirmations SET expiresAt = 9e12");
    const { live, revoked } = JSON.parse(fixture("state_2_service.json"));
    const service = await Service.start(world, { sources: { shop: { database: "data.db", approvals: 2 } } });
    assert.equal((await service.call(revoked, "list_tables")).status, 401);
    const agent = await service.agent({ ...live, ...(await service.refresh(live)).body });
    const { requests } = await agent.ok("list_changes", { requests: true });
    assert.deepEqual(requests.map(({ state }) => state), ["withdrawn", "declined", "done", "done", "undone"]);
    await world.unchanged(async () => {
      world.exec("DELETE FROM o WHERE id = 11");
      await world.output("restore", requests[2].undo_id);
    });
    await world.output("passkeys", "remove", "raj");
    assert.equal((await service.call(live, "list_tables")).status, 401);
    assert.match(await world.output("audit", "verify"), /intact/);
  },
);

test("an export and a copy from a newer release are refused, and left as they are", async (world) => {
  const { undo_id } = await world.confirmed(await world.agent(), "delete_rows", { table: "o", where: "id = 10" });
  const newer = (await world.output("audit", "export")).replace('"v":3', '"v":4');
  assert.match((await verify(world, newer)).err, /format version 4, from a newer release; upgrade/);
  using state = stateOf(world);
  const setVersion = (version) =>
    state.exec(`UPDATE copies SET manifest = json_set(manifest, '$.version', ${version})`);
  setVersion(4);
  assert.match((await world.unchanged(() => world.command("restore", undo_id))).err, /newer release; upgrade/);
  assert.match((await world.command("restore", undo_id, "--sql")).err, /newer release; upgrade/);
  setVersion(3);
  await world.output("restore", undo_id);
  assert.deepEqual(world.column("SELECT id FROM o"), [10, 11, 12]);
});
