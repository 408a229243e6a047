// `forget` leaves no byte of a text in the state folder, and the chain still verifies.
import assert from "node:assert/strict";
import { Store } from "../../../auth/store/store.ts";
import { erased, linesOf, rechain, recordsOf, stateOf, verify } from "../../support/chain.ts";
import { ROOT } from "../../support/process.ts";
import { ALL, contract, test, WITH_SCHEMA } from "../../support/world.ts";

const ADDRESS = "maria.lopez@x.test";

/** Read by another process: closing the file here would drop the locks of this one's server. */
async function stored(world) {
  const files = [...Deno.readDirSync(world.stateDir)].map(({ name }) => `${world.stateDir}/${name}`);
  return new TextDecoder().decode((await new Deno.Command("cat", { args: files }).output()).stdout);
}

contract("`forget` erases a text wherever an agent or a change has put it", {
  sql: `INSERT INTO u VALUES (4, 'Maria', '${ADDRESS}'), (5, 'Eve', NULL); INSERT INTO o VALUES (13, 4, 'pen');`,
}, async (world) => {
  const agent = await world.agent(ALL, { agent: "analyst" });
  const named = await world.grant(await world.connect({ name: `bot of ${ADDRESS}` }));
  await named.ok("insert_row", { table: "o", data: { id: 14 } });
  await assert.rejects(agent.call(ADDRESS));
  await agent.rows(`SELECT id FROM u WHERE email = '${ADDRESS.toUpperCase()}'`);
  await agent.rows(`SELECT id /* ${"long ".repeat(60)} */ FROM u WHERE email = '${ADDRESS}'`);
  const unrelated = await world.confirmed(agent, "delete_rows", { table: "o", where: "id = 10" });
  const quoted = await world.confirmed(agent, "delete_rows", { table: "o", where: `id = 11 AND name <> '${ADDRESS}'` });
  // Its summary is cut in the middle of the address.
  const cut = await world.confirmed(agent, "delete_rows", {
    table: "o",
    where: `id = 12 AND name <> '${"x".repeat(117)}${ADDRESS}'`,
  });
  assert.match(cut.summary, /maria\.l\w*…$/);
  const declined = { table: "u", where: `id = 5 OR name = '${ADDRESS}'` };
  await world.decline(await agent.ask("delete_rows", declined));
  const held = await world.confirmed(agent, "delete_rows", { table: "u", where: "id = 4" });
  const waiting = await agent.ask("update_rows", { table: "u", set: { name: ADDRESS }, where: "id = 2" });
  const [before, key] = [world.records(), world.records()[0].passkey];

  assert.match(await world.output("forget", ADDRESS, "--dry-run"), new RegExp(`^Would erase.*${held.undo_id}`, "s"));
  assert.deepEqual(world.records(), before);
  assert.match(await stored(world), /maria\.l/);
  assert.match(
    await world.unchanged(() => world.output("forget", ADDRESS)),
    new RegExp(`^Erased.*${held.undo_id}`, "s"),
  );
  assert.doesNotMatch(await stored(world), /maria/i);

  const after = world.records();
  assert.deepEqual(rechain(after), after);
  assert.deepEqual(after.slice(before.length).map(({ event }) => event), ["purge", "forget", "forget"]);
  assert.match(
    await world.output("audit", "verify", "--head", before.at(-1).hash, "--key", key),
    /intact.*Text was erased/s,
  );
  assert.match(await world.output("audit", "--agent", "analyst"), /delete_rows.*\(erased\) +\[o: 1 row deleted/);
  const listed = after.findIndex((record) => record.erased && record.salts);
  assert.match((await verify(world, linesOf(after.with(listed, erased(after[listed]))))).err, /no `forget` record/);
  assert.match((await verify(world, linesOf(after.slice(0, -1)))).err, /no `forget` record/);

  await assert.rejects(world.approve(waiting), /409/);
  await world.unchanged(() => agent.refused("confirmation_declined", "delete_rows", { table: "u", where: "id = 5" }));
  assert.match((await world.command("restore", held.undo_id)).err, /no copy/);
  for (const { undo_id } of [unrelated, quoted, cut]) await world.output("restore", undo_id);
  assert.deepEqual(await world.column("SELECT id FROM o ORDER BY id"), [10, 11, 12, 14]);
  await named.ok("list_tables");
});

test("`forget` finds a text however it is spelt, and refuses one that is too short", async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const insert = async (token) => (await agent.ok("insert_row", { table: "secret", data: { token } })).undo_id;
  const change = async (sql) =>
    (await world.confirmed(agent, "apply_changes", { statements: [{ sql }], reason: "Tidy" })).undo_id;
  const kept = await insert("someone else");
  for (
    const [text, make] of [
      ["são paulo", () => insert("SA\u0303O\nPAULO")],
      ["Zoë Adler", () => insert('{"name":"Zo\\u00eb Adler"}')],
      ['"Slim" $HOME', () => insert('Jo "Slim" $HOME')],
      ["in a blob", () => insert({ blob: btoa("text in a blob") })],
      ["9007199254740993", () => insert({ integer: "9007199254740993" })],
      ["O'Brien", () => change("INSERT INTO secret VALUES ('O''Brien')")],
      ["lovelace", () => change("CREATE TABLE notes_on_lovelace AS SELECT 1 AS x")],
    ]
  ) {
    const id = await make();
    assert.match(await world.output("forget", text), new RegExp(`undone: ${id}\\.`), text);
  }
  assert.doesNotMatch(await stored(world), /paulo|adler|slim|brien|lovelace/i);
  const before = world.records();
  for (const words of [[], [""], ["ada"], [" e  "], ["...."]]) {
    assert.match((await world.command("forget", ...words)).err, /at least 4 letters/);
  }
  assert.deepEqual(world.records(), before);
  assert.match(await world.output("forget", "count"), /from 0 audit records, 0 copies/);
  await world.output("restore", kept);
  await world.output("audit", "verify");
});

test("`forget` leaves no old byte behind among thousands of records, and hides no edit", async (world) => {
  using store = new Store(world.stateDir);
  store.state.quickTransaction(() => {
    for (let i = 0; i < 5000; i++) {
      const sql = `SELECT '${i % 3 ? "other" : ADDRESS}' -- ${"x".repeat(i * 37 % 5000)}`;
      store.audit.append({ event: "call", summary: sql.slice(0, 200), sql });
    }
  });
  assert.match(await world.output("forget", ADDRESS), /from 1,667 audit records/);
  assert.doesNotMatch(await stored(world), /maria/);
  await world.output("audit", "verify");
  store.state.run("UPDATE audit SET record = replace(record, 'other', 'edited') WHERE seq = 3");
  assert.match(await world.output("forget", "edited"), /cannot be erased from 1 audit record.*: 3\./);
  assert.match((await world.command("audit", "verify")).err, /Record 3 is bad/);
});

for (const file of ["copies_1.sql", "state_2.sql"]) {
  test(
    `\`forget\` lists the records of ${file} that it cannot erase, and its way out works`,
    { prepared: false },
    async (world) => {
      Deno.mkdirSync(world.stateDir);
      using state = stateOf(world);
      state.exec(Deno.readTextFileSync(`${ROOT}tests/formats/${file}`) + "UPDATE copies SET expiresAt = 9e12");
      assert.match(await world.output("forget", "a@x.test"), /1 copy of rows/);
      const told = await world.output("forget", "Where id = 2");
      assert.match(told, /cannot be erased from 4 audit records without breaking the chain: 4 to 7\./);
      const archive = `${world.folder}/old.jsonl`;
      await world.output(.../`(audit archive .*) FILE`/.exec(told)[1].split(" "), archive);
      assert.doesNotMatch(await world.output("forget", "Where id = 2"), /cannot/);
      assert.doesNotMatch(await stored(world), /Where id = 2|a@x\.test/);
      assert.match(await world.output("audit", "verify"), /intact/);
      const [old, rest] = [Deno.readTextFileSync(archive), await world.output("audit", "export")];
      assert.equal(recordsOf(old).length, 7);
      assert.match((await verify(world, old + rest)).out, /intact/);
    },
  );
}
